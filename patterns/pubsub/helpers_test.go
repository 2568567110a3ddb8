package pubsub_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/pubsub"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var ctx = context.Background()

const ticks = "(tick . *)"

type Tick struct {
	N   int
	Pad string `kqml:",omitempty"`
}

// A world is dispatchers and clients on an in-memory network.
type world struct {
	*testing.T
	*objecttest.Network
	exes map[string]*object.Executable
}

// inWorld runs f with a line of dispatchers, one for each letter of names.
func inWorld(t *testing.T, names string, config pubsub.Config, f func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t, objecttest.NewNetwork(t, 1), map[string]*object.Executable{}}
		for _, name := range strings.Split(names, "") {
			w.dispatcher(name, config)
			config.Neighbors = []string{at(name)}
		}
		synctest.Wait()
		f(w)
	})
}

func at(name string) string { return "tcp://" + name + ":6200" }

func (w *world) start(name string) *object.Executable {
	w.exes[name] = w.Start(object.Config{Name: name, Logger: slog.New(slog.DiscardHandler)})
	return w.exes[name]
}

func (w *world) dispatcher(name string, config pubsub.Config) {
	w.Helper()
	is.OK(w, pubsub.Host(w.start(name), config))
}

// client starts one on a host of its own.
func (w *world) client(host, dispatcher string, filters ...string) *pubsub.Client {
	w.Helper()
	c, err := pubsub.Connect(ctx, w.start(host), at(dispatcher))
	is.OK(w, err)
	for _, filter := range filters {
		is.OK(w, c.Subscribe(ctx, filter))
	}
	return c
}

func (w *world) overview(name string) dispatch.Overview {
	return is.Must(dispatch.AskOverview.Call(ctx, w.exes[name].Local(dispatch.Name), struct{}{}))
}

// publish sends ticks, each padded by so many bytes, and waits until they are accepted.
func publish(t testing.TB, c *pubsub.Client, first, last, pad int) {
	t.Helper()
	for n := first; n <= last; n++ {
		is.OK(t, c.Send(ctx, Tick{n, strings.Repeat("x", pad)}))
	}
	is.OK(t, c.Flush(ctx))
}

func next(c *pubsub.Client) (pubsub.Event, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	return c.Next(ctx)
}

// expect takes exactly those ticks.
func expect(t testing.TB, c *pubsub.Client, first, last int) {
	t.Helper()
	for n := first; n <= last; n++ {
		event, err := next(c)
		is.OK(t, err)
		var tick Tick
		is.OK(t, event.Decode(&tick))
		if tick.N != n {
			t.Fatalf("got tick %d, want %d", tick.N, n)
		}
	}
}

func expectGap(t testing.TB, c *pubsub.Client) (count int) {
	t.Helper()
	event, err := next(c)
	gap, ok := errors.AsType[*pubsub.Gap](err)
	if !ok || !errors.Is(err, object.ErrGap) {
		t.Fatalf("got %.80s and %v, want a gap", event, err)
	}
	return int(gap.Count)
}

func expectNothing(t testing.TB, c *pubsub.Client) {
	t.Helper()
	if event, err := next(c); !errors.Is(err, object.ErrTimeout) {
		t.Fatalf("got %.80s and %v, want nothing", event, err)
	}
}

func event(format string, args ...any) kqml.Value {
	return kqml.MustParse(fmt.Sprintf(format, args...))
}
