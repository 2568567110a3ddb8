package pubsub_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/internal/testing/natstest"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/pubsub"
)

func TestMain(m *testing.M) {
	is.Patient(4)
	goleak.VerifyTestMain(m)
}

var ctx = context.Background()

const ticks = "(tick . *)"

type Tick struct {
	N   int
	Pad string `kqml:",omitempty"`
}

// A world is dispatchers and clients on an in-memory network, or else on NATS.
type world struct {
	*testing.T
	*objecttest.Network
	exes map[string]*object.Executable

	nats   string
	cables map[string]*natstest.Cable
}

// inWorld runs f with a line of dispatchers, one for each letter of names.
func inWorld(t *testing.T, names string, config pubsub.Config, f func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, Network: objecttest.NewNetwork(t, 1), exes: map[string]*object.Executable{}}
		for _, name := range strings.Split(names, "") {
			w.dispatcher(name, config)
			config.Neighbors = []string{at(name)}
		}
		synctest.Wait()
		f(w)
	})
}

// onBoth is inWorld, and then the same with JetStream behind the dispatchers.
func onBoth(t *testing.T, names string, config pubsub.Config, f func(*world)) {
	t.Parallel()
	t.Run("own", func(t *testing.T) { inWorld(t, names, config, f) })
	t.Run("nats", func(t *testing.T) {
		servers := natstest.Start(t, 1, natstest.MaxPayload(2<<20))
		w := &world{T: t, nats: servers.URL(), exes: map[string]*object.Executable{}, cables: map[string]*natstest.Cable{}}
		for _, name := range strings.Split(names, "") {
			exe, way := w.startReal(name)
			is.OK(t, is.Must(cluster.Join(ctx, exe, way)).HostDispatcher(config.Limits))
		}
		f(w)
	})
}

func at(name string) string { return "tcp://" + name + ":6200" }

func (w *world) at(name string) string {
	if w.nats != "" {
		return w.nats + "/" + name
	}
	return at(name)
}

func (w *world) startReal(name string) (*object.Executable, cluster.Config) {
	exe := is.Must(object.Start(object.Config{Name: name, Listen: []string{"127.0.0.1:0"}, Logger: slog.New(slog.DiscardHandler)}))
	w.Cleanup(func() { is.OK(w, exe.Close()) })
	w.exes[name], w.cables[name] = exe, new(natstest.Cable)
	return exe, w.cables[name].Config(w.nats)
}

func (w *world) agent(host, dispatcher string) *objecttest.Agent {
	if w.nats == "" {
		return w.Dial(host, at(dispatcher))
	}
	return objecttest.NewAgent(w, is.Must(net.Dial("tcp", strings.TrimPrefix(w.exes[dispatcher].URLs()[0], "tcp://"))))
}

// cutOff parts a host from all others, and returns what undoes that.
func (w *world) cutOff(host string) (heal func()) {
	if w.nats == "" {
		w.Partition(host)
		return w.Heal
	}
	w.cables[host].Pull()
	return func() {
		w.cables[host].Plug()
		is.Eventually(w, host+" is back", func() bool {
			l, err := w.exes[host].Dial(ctx, w.nats)
			if err == nil {
				l.Close()
			}
			return err == nil
		})
	}
}

// cut breaks what is between two hosts for a moment. On NATS, that is all that the first has.
func (w *world) cut(one, other string) {
	if w.nats == "" {
		w.Cut(one, other)
		return
	}
	w.cables[one].Pull()
	w.cables[one].Plug()
}

// insist is for a move that a cut may spoil on NATS, where an executable takes a moment to return.
func (w *world) insist(move func() error) {
	w.Helper()
	is.Eventually(w, "the move succeeds", func() bool {
		err := move()
		if w.nats == "" || !errors.Is(err, object.ErrUnreachable) {
			is.OK(w, err)
		}
		return err == nil
	})
}

// expectNoMore has pub send one last tick, which must be sub's next.
func expectNoMore(t testing.TB, pub, sub *pubsub.Client) {
	t.Helper()
	publish(t, pub, -1, -1, 0)
	expect(t, sub, -1, -1)
}

func (w *world) start(name string) *object.Executable {
	if w.nats != "" {
		is.OK(w, cluster.Connect(w.startReal(name)))
		return w.exes[name]
	}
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
	c, err := pubsub.Connect(ctx, w.start(host), w.at(dispatcher))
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
	if !ok || !errors.Is(err, object.ErrGap) || gap.Unknown {
		t.Fatalf("got %.80s and %v, want a gap", event, err)
	}
	return int(gap.Count)
}

func expectUnknownGap(t testing.TB, c *pubsub.Client) {
	t.Helper()
	event, err := next(c)
	if gap, ok := errors.AsType[*pubsub.Gap](err); !ok || *gap != (pubsub.Gap{Unknown: true}) {
		t.Fatalf("got %.80s and %v, want a gap whose count is unknown", event, err)
	}
}

// problems returns what a dispatcher's health checks say.
func (w *world) problems(name string) string {
	return strings.Join(problemsOf(w.exes[name]), "\n")
}

func problemsOf(exe *object.Executable) []string {
	return is.Must(object.AskStatus.Call(ctx, exe.Local("resident"), struct{}{})).Problems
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
