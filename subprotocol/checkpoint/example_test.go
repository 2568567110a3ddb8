package checkpoint_test

import (
	"context"
	"fmt"
	"os"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// A durable object outlives its executable.
func Example() {
	type tally struct {
		Visits int `kqml:"visits"`
	}
	ctx, dir := context.Background(), is.Must(os.MkdirTemp("", "store"))
	defer os.RemoveAll(dir)
	config := checkpoint.Config{Dir: dir, Kinds: []checkpoint.Kind{
		checkpoint.Of[tally]{Kind: is.Must(object.NewKind("tally")), Durable: true},
	}}

	for range 2 { // as two runs of a program
		exe := is.Must(object.Start(object.Config{}))
		store := is.Must(checkpoint.Open(exe, config))
		door := is.Must(store.Ensure(ctx, "door", "tally", &tally{Visits: 1})).Shadow()
		visits := is.Must(object.Get[int](ctx, door, "visits"))
		fmt.Println("visit", visits)
		_ = object.Set(ctx, door, "visits", visits+1)
		_ = exe.Close()
	}
	// Output:
	// visit 1
	// visit 2
}
