package object_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const errOverflow object.Code = "overflow"

type amount struct{ N int }

var (
	counting = object.NewSubprotocol("counting")
	add      = object.Achieve[amount, int](counting, "add")
	bump     = object.Tell[amount](counting, "bump")
	passed   = object.Emits[amount](counting, "passed")

	counterKind = must(object.NewKind("counter", object.Handle(add, (*counter).add), object.HandleNotice(bump, (*counter).bump)))
)

type counter struct {
	Value int    `kqml:"value"`
	Unit  string `kqml:"unit,readonly"`
	Plain int
}

func (c *counter) add(ctx context.Context, a amount) (int, error) {
	if a.N > 1000 {
		return 0, fmt.Errorf("%w: %d is too much", errOverflow, a.N)
	}
	c.Value += a.N
	if c.Value > 100 {
		return c.Value, passed.Emit(ctx, amount{c.Value})
	}
	return c.Value, nil
}

func (c *counter) bump(ctx context.Context, a amount) error {
	_, err := c.add(ctx, a)
	return err
}

// A puppet does whatever a test tells it to.
type (
	puppet struct {
		act   func(ctx context.Context, c cue) (string, error)
		other func(ctx context.Context, r *object.Request) error
	}
	cue struct {
		Text string
		N    int
	}
)

var (
	acting     = object.NewSubprotocol("acting")
	act        = object.Achieve[cue, string](acting, "act")
	puppetKind = must(object.NewKind("puppet",
		object.Handle(act, func(p *puppet, ctx context.Context, c cue) (string, error) { return p.act(ctx, c) }),
		object.Default(func(p *puppet, ctx context.Context, r *object.Request) error {
			if p.other == nil {
				return object.ErrSorry
			}
			return p.other(ctx, r)
		})))
)

func addPuppet(exe *object.Executable, name string, f func(context.Context, cue) (string, error)) *object.Object {
	return must(exe.Add(name, puppetKind, &puppet{act: f}))
}

func addListener(exe *object.Executable, name string, f func(context.Context, *object.Request) error) *object.Object {
	return must(exe.Add(name, puppetKind, &puppet{other: f}))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// fails checks that err matches want and mentions each of the texts.
func fails(t *testing.T, err, want error, texts ...string) {
	t.Helper()
	if err == nil || want != nil && !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("the error %q does not mention %q", err, text)
		}
	}
}

func second[T any](_ T, err error) error { return err }

func message(text string) kqml.Message { return kqml.MustParseMessage(text) }

var quiet = slog.New(slog.DiscardHandler)

// A world is alpha, which hosts a counter, and beta, which is connected to it.
type world struct {
	*objecttest.Network
	ctx         context.Context
	alpha, beta *object.Executable
	counter     *object.Object
	state       *counter
}

func inWorld(t *testing.T, limits object.Limits, test func(*testing.T, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{Network: objecttest.NewNetwork(t, 1), ctx: context.Background(), state: &counter{Unit: "pens"}}
		w.alpha = w.Start(object.Config{Name: "alpha", Limits: limits})
		w.counter = must(w.alpha.Add("counter", counterKind, w.state))
		w.beta = w.Start(object.Config{Name: "beta", Connect: w.alpha.URLs(), Limits: limits})
		synctest.Wait()
		test(t, w)
	})
}

// nearAndFar runs a test with the caller in alpha, and again with it in beta.
func nearAndFar(t *testing.T, test func(t *testing.T, w *world, caller *object.Executable)) {
	t.Helper()
	t.Run("local", func(t *testing.T) {
		inWorld(t, object.Limits{}, func(t *testing.T, w *world) { test(t, w, w.alpha) })
	})
	t.Run("remote", func(t *testing.T) {
		inWorld(t, object.Limits{}, func(t *testing.T, w *world) { test(t, w, w.beta) })
	})
}

func find(exe *object.Executable, name string) *object.Shadow {
	return must(exe.Find(context.Background(), name))
}

func status(exe *object.Executable) object.Status {
	return must(object.AskStatus.Call(context.Background(), find(exe, "resident"), struct{}{}))
}
