package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/scheduling"
)

const chains = 10 // of tasks that each use the answer to the one before

func serveBidders() string {
	exe := startBond(object.Config{Listen: []string{"tcp://127.0.0.1:0"}})
	must(directory.Host(exe, directory.Config{Central: true}))
	kind := must(object.NewKind("bidder", object.Extends(echoKind), object.HandleFunc(scheduling.Bid,
		func(context.Context, scheduling.Call) (scheduling.Offer, error) {
			return scheduling.Offer{Cost: 1}, nil
		})))
	for i := range 3 {
		must(exe.Add(fmt.Sprint("bidder-", i), kind, &echoer{}))
	}
	return exe.URLs()[0]
}

func chainedContract(tasks int) scheduling.Contract {
	c := scheduling.Contract{Name: "chains"}
	for i := range tasks {
		input := kqml.String(payload)
		if i >= chains {
			input = kqml.Word(fmt.Sprintf("$t%d.text", i-chains))
		}
		c.Tasks = append(c.Tasks, scheduling.Task{
			Name: kqml.Symbol(fmt.Sprint("t", i)), Needs: []kqml.Value{directory.Speaks(echoing)}, Do: kqml.List(kqml.Word("echo"), kqml.Word(":text"), input),
		})
	}
	return c
}

// taskTime is in microseconds, from the submission of a contract to the news of its end.
func taskTime(stored bool) func(string) float64 {
	return func(system string) float64 {
		address, stop := startServer("bidders")
		defer stop()
		var config scheduling.Config
		if stored {
			config.Dir = must(os.MkdirTemp("", "bench-scheduler-"))
			defer os.RemoveAll(config.Dir)
		}
		ctx := context.Background()
		exe := startBond(object.Config{})
		defer exe.Close()
		check(must(directory.Host(exe, directory.Config{URL: address})).Sync(ctx))
		scheduler := must(scheduling.Host(exe, config)).Shadow()
		contract := chainedContract(map[string]int{"bond": 1000, "hundred": 100}[system])
		return warmed(func(c scheduling.Contract, span time.Duration) float64 {
			return 1e6 / float64(len(c.Tasks)) / rate(1, span, func(int) {
				var last scheduling.Progress
				for p, err := range scheduling.Follow(ctx, scheduler, must(scheduling.Submit.Call(ctx, scheduler, c))) {
					last = must(p, err)
				}
				if last.State != scheduling.Done || last.Done != len(c.Tasks) {
					log.Fatalf("the contract ended as %+v", last)
				}
			})
		}, contract)
	}
}
