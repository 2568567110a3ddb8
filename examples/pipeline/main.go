// Pipeline finds the repeated words in three texts with tr, sort and uniq, which are wrapped on
// three executables, and stores them in a database. One executable is killed in mid-task.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	_ "modernc.org/sqlite"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/database"
	"github.com/bondkqml/bond/subprotocol/scheduling"
)

var texts = map[string]string{
	"cats":  "one cat sat and one cat stood",
	"rain":  "rain on the roof and rain on the road",
	"tides": "the tide comes in as the tide goes out",
}

// tasksFor is the chain for one text. The three chains run side by side.
func tasksFor(name, text string) []scheduling.Task {
	run := func(program string, input kqml.Value) scheduling.Task {
		return scheduling.Task{
			Name: kqml.Symbol(program + "-" + name), Needs: []kqml.Value{directory.Where("program", "=", program)},
			Do: kqml.List(kqml.Word("run"), kqml.Word(":input"), input),
		}
	}
	outputOf := func(program string) kqml.Value { return kqml.Word("$" + program + "-" + name + ".output") }
	return []scheduling.Task{
		run("split", kqml.String(text)), run("sort", outputOf("split")), run("repeats", outputOf("sort")),
		{Name: kqml.Symbol("store-" + name), Provider: "db", Do: kqml.MustParse(fmt.Sprintf("(insert (report :id %s :words %s))", name, outputOf("repeats")))},
	}
}

func main() {
	if serveIfWorker() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	dir := must(os.MkdirTemp("", "pipeline-"))
	defer os.RemoveAll(dir)
	hub := must(bond.Start(bond.Config{
		Config:    object.Config{Name: "hub", Listen: []string{"tcp://127.0.0.1:0"}, Logger: slog.New(slog.DiscardHandler)},
		Directory: directory.Config{Central: true},
		Databases: []database.Config{{Name: "db", Objects: []string{"report"}}},
		Scheduler: &scheduling.Config{},
	}))
	defer hub.Close()
	workers := startWorkers(dir, hub.URLs()[0], "alpha", "beta", "gamma")
	defer workers.stop()
	for len(must(directory.Executables.Call(ctx, hub.Local(directory.Name), struct{}{}))) <= len(workers) {
		time.Sleep(10 * time.Millisecond)
	}

	contract := scheduling.Contract{Name: "repeats"}
	for name, text := range texts {
		contract.Tasks = append(contract.Tasks, tasksFor(name, text)...)
	}
	scheduler := hub.Local(scheduling.Name)
	sorting := map[kqml.Symbol]bool{}
	for p, err := range scheduling.Follow(ctx, scheduler, must(scheduling.Submit.Call(ctx, scheduler, contract))) {
		must(p, err)
		switch {
		case p.Task == "":
			fmt.Printf("the contract is %s: %d of %d tasks\n", p.State, p.Done, p.Total)
		case p.State == scheduling.Waiting:
			fmt.Println(p.Provider, "is lost, so its task goes to another")
		case p.State == scheduling.Running && strings.HasPrefix(string(p.Task), "sort") && len(sorting) < len(workers):
			sorting[p.Provider] = true
			if len(sorting) == len(workers) {
				fmt.Println("all three workers are sorting; killing beta")
				workers.kill("beta")
				must(0, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
			}
		}
	}

	type report struct{ ID, Words string }
	for _, r := range must(database.NewTable[report](hub.Local("db"), "report").All(ctx)) {
		fmt.Println(r.ID+":", strings.Fields(r.Words))
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
