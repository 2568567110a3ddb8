//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A testimony is what a well-behaved client met, in a process of its own.
type testimony struct {
	Answered, Failed int
	Median, Worst    time.Duration
	FirstFailure     string
}

// witness asks a server for echoes of up to 8 KiB until its leash drops.
func witness() {
	url := enterRole[string]()
	exe := must(object.Start(object.Config{}))
	echo := must(exe.Connect(background, url)).Shadow("echo")
	ctx, stop := context.WithCancel(background)
	go func() {
		awaitLeash()
		stop()
	}()
	var t testimony
	var times []time.Duration
	for n := 0; n < 2 || pause(ctx, 10*time.Millisecond); n++ {
		began := time.Now()
		sent := kqml.String(strings.Repeat("x", 8<<(n%11)))
		got, err := demo.Echo.Call(background, echo, demo.EchoArgs{Value: sent})
		times = append(times, time.Since(began))
		if got == sent {
			t.Answered++
		} else {
			t.Failed++
			t.FirstFailure = cmp.Or(t.FirstFailure, fmt.Sprint(err))
		}
		if n == 0 {
			fmt.Println("ready")
		}
	}
	slices.Sort(times)
	t.Median, t.Worst = times[len(times)/2], times[len(times)-1]
	check(json.NewEncoder(os.Stdout).Encode(t))
}

// callWitness starts one, and returns a function that ends it.
func callWitness(s *server) func() testimony {
	p, _ := startProcess("witness", s.URL)
	return func() (t testimony) {
		check(p.leash.Close())
		check(json.Unmarshal([]byte(p.line()), &t))
		check(p.cmd.Wait())
		return t
	}
}
