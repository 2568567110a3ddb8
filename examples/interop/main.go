// Interop has a Go object and a Python agent call each other through the
// facilitator. It needs python3.
package main

import (
	"context"
	_ "embed"
	"fmt"
	"log"
	"net/url"
	"os"
	"os/exec"
	"time"
	"unicode/utf8"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

//go:embed agent.py
var agent string

var (
	tallying = object.NewSubprotocol("tallying")
	hello    = object.Tell[struct{}](tallying, "hello")
	count    = object.Achieve[text, int](tallying, "count")
)

type text struct{ Text string }

type tally struct {
	Letters int `kqml:"letters"`
	greeted chan struct{}
}

func (t *tally) hello(context.Context, struct{}) error {
	close(t.greeted)
	return nil
}

func (t *tally) count(ctx context.Context, a text) (int, error) {
	fmt.Printf("Go: %s asks me to count %q\n", object.Caller(ctx).Name(), a.Text)
	t.Letters += utf8.RuneCountInString(a.Text)
	return t.Letters, nil
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	server := must(bond.Start(bond.Config{Config: object.Config{Listen: []string{"tcp://127.0.0.1:0"}}}))
	kind := must(object.NewKind("tally", object.HandleNotice(hello, (*tally).hello), object.Handle(count, (*tally).count)))
	greeted := make(chan struct{})
	must(server.Add("tally", kind, &tally{greeted: greeted}))

	python := exec.CommandContext(ctx, "python3", "-c", agent, must(url.Parse(server.URLs()[0])).Port())
	python.Stderr = os.Stderr
	check(python.Start())
	select {
	case <-greeted:
	case <-ctx.Done():
		check(fmt.Errorf("the agent never said hello: %w", ctx.Err()))
	}

	// The agent is reached by its name, or by the pattern that it subscribed to.
	for _, to := range []*object.Shadow{must(server.Find(ctx, "shouter")), server.Facilitator.Subscribers()} {
		reply := must(to.Ask(ctx, kqml.MustParseMessage(`(request :content (shout :text "olá"))`)))
		fmt.Println("Python:", reply.Content())
	}
	check(server.Close())
	check(python.Wait())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
