// Package demo holds the objects that bondexec serve --demo hosts.
package demo

import (
	"context"
	"errors"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// The subprotocols of counter, echo and sleeper.
var (
	counting = object.NewSubprotocol("counting")
	Add      = object.Achieve[AddArgs, int64](counting, "add")

	echoing = object.NewSubprotocol("echoing")
	Echo    = object.Ask[EchoArgs, kqml.Value](echoing, "echo")

	sleeping = object.NewSubprotocol("sleeping")
	Sleep    = object.Achieve[SleepArgs, kqml.Symbol](sleeping, "sleep")
)

// AddArgs is (add :n 2).
type AddArgs struct {
	N int64 `kqml:",required"`
}

// EchoArgs is (echo :value X).
type EchoArgs struct {
	Value kqml.Value `kqml:",required"`
}

// SleepArgs is (sleep :ms 500).
type SleepArgs struct {
	MS uint32 `kqml:",required"`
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

// Host adds counter, echo and sleeper to exe.
func Host(exe *object.Executable) error {
	add := func(name string, state any, handler object.Option) error {
		kind, err := object.NewKind(name, handler)
		if err == nil {
			_, err = exe.Add(name, kind, state)
		}
		return err
	}
	return errors.Join(
		add("counter", &counter{}, object.Handle(Add, (*counter).add)),
		add("echo", nil, object.HandleFunc(Echo, echo)),
		add("sleeper", nil, object.HandleFunc(Sleep, sleep)))
}
