// Package demo holds the objects that bondexec serve --demo hosts.
package demo

import (
	"context"
	"errors"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// The subprotocols of counter, echo and sleeper.
var (
	counting = object.NewSubprotocol("counting", object.Doc("A number that can be added to."))
	Add      = object.Achieve[AddArgs, int64](counting, "add", object.Doc("Adds to the value, and answers with the sum."))

	echoing = object.NewSubprotocol("echoing")
	Echo    = object.Ask[EchoArgs, kqml.Value](echoing, "echo", object.Doc("Answers with the value."))

	sleeping = object.NewSubprotocol("sleeping")
	Sleep    = object.Achieve[SleepArgs, kqml.Symbol](sleeping, "sleep", object.Doc("Blocks its handler, and then answers."))
)

// AddArgs is (add :n 2).
type AddArgs struct {
	N int64 `kqml:",required" doc:"What to add; it may be negative."`
}

// EchoArgs is (echo :value X).
type EchoArgs struct {
	Value kqml.Value `kqml:",required"`
}

// SleepArgs is (sleep :ms 500).
type SleepArgs struct {
	MS uint32 `kqml:",required" doc:"For how many milliseconds."`
}

type counter struct {
	Value int64 `kqml:"value"`
}

func (c *counter) add(_ context.Context, a AddArgs) (int64, error) {
	sum := c.Value + a.N
	if (sum > c.Value) != (a.N > 0) {
		return 0, object.ErrBadArgument.Errorf("%d + %d does not fit in 64 bits", c.Value, a.N)
	}
	c.Value = sum
	return sum, nil
}

func echo(_ context.Context, a EchoArgs) (kqml.Value, error) { return a.Value, nil }

// sleep blocks on purpose, and heeds no context, to show that it holds up
// nobody else.
func sleep(_ context.Context, a SleepArgs) (kqml.Symbol, error) {
	time.Sleep(time.Duration(a.MS) * time.Millisecond)
	return "awake", nil
}

// By these names a monitor knows a demo server, and its stored object.
const (
	StoredName  = "counter"
	SleeperName = "sleeper"
)

// These kinds are sound.
var (
	counterKind, _ = object.NewKind("counter", object.Handle(Add, (*counter).add))
	echoKind, _    = object.NewKind("echo", object.HandleFunc(Echo, echo))
	sleeperKind, _ = object.NewKind(SleeperName, object.HandleFunc(Sleep, sleep))

	// StoredCounter is the counter's kind, for a store.
	StoredCounter checkpoint.Kind = checkpoint.Of[counter]{Kind: counterKind}
)

// Host adds counter, echo and sleeper to exe.
func Host(exe *object.Executable) error {
	_, err := exe.Add("counter", counterKind, &counter{})
	return errors.Join(err, hostStateless(exe))
}

// HostStored is Host with the counter in a store, which must have StoredCounter.
func HostStored(exe *object.Executable, store *checkpoint.Store) error {
	_, err := store.Ensure(context.Background(), StoredName, "counter", nil)
	return errors.Join(err, hostStateless(exe))
}

func hostStateless(exe *object.Executable) error {
	_, errEcho := exe.Add("echo", echoKind, nil)
	_, errSleeper := exe.Add(SleeperName, sleeperKind, nil)
	return errors.Join(errEcho, errSleeper)
}
