package agvent_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/monitorwire/agventview"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var ctx = context.Background()

const lots = "rule all onAgvent lot"

type Lot struct{ Price int }

var lotType = agvent.Type{Name: "lot", Attributes: []string{"price"}}

// A world is servers and clients on an in-memory network. Its workers are real processes,
// during whose work its clock stands still.
type world struct {
	*testing.T
	*objecttest.Network
	limits agvent.Limits
	dir    func(server string) string
	exes   map[string]*object.Executable

	mu      sync.Mutex
	traffic []sent
}

type sent struct {
	at   time.Time
	from string
	link *core.Link
	kqml.Message
}

// inWorld runs f with servers that are named by letters. "abca" is a ring.
func inWorld(t *testing.T, way string, limits agvent.Limits, f func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, Network: objecttest.NewNetwork(t, 1), limits: limits, exes: map[string]*object.Executable{}, dir: func(string) string { return "" }}
		names := strings.Split(way, "")
		for i, name := range names {
			var neighbors []string
			if i > 0 {
				neighbors = append(neighbors, at(names[i-1]))
			}
			if i == len(names)-2 && len(names) > 3 && names[i+1] == names[0] {
				neighbors = append(neighbors, at(names[0]))
			}
			if w.exes[name] == nil {
				w.server(name, neighbors...)
			}
		}
		time.Sleep(time.Second)
		f(w)
	})
}

func at(name string) string { return "tcp://" + name + ":6200" }

func (w *world) start(name string) *object.Executable {
	exe := w.Start(object.Config{Name: name, Logger: slog.New(slog.DiscardHandler)})
	inside.Executable(exe).Monitor().Tap(func(t core.Traffic) {
		if t.Kind == core.Sent {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.traffic = append(w.traffic, sent{time.Now(), name, t.Link, t.Message})
		}
	})
	w.exes[name] = exe
	return exe
}

// sent returns the traffic since the last call.
func (w *world) sent() (all []sent) {
	w.mu.Lock()
	defer w.mu.Unlock()
	all, w.traffic = w.traffic, nil
	return all
}

func (w *world) server(name string, neighbors ...string) {
	w.Helper()
	is.OK(w, pubsub.Host(w.start(name), pubsub.Config{Neighbors: neighbors, Dir: w.dir(name)}))
	is.OK(w, agvent.Host(w.exes[name], w.limits))
}

func (w *world) overview(name string) agventview.Overview {
	return is.Must(agventview.AskOverview.Call(ctx, w.exes[name].Local(agventview.Name), struct{}{}))
}

func (w *world) publisher(host, server string, types ...agvent.Type) *agvent.Client {
	w.Helper()
	c, err := agvent.Connect(ctx, w.start(host), at(server), agvent.Config{})
	is.OK(w, err)
	for _, t := range types {
		is.OK(w, c.Advertise(ctx, t))
	}
	return c
}

var (
	trading = object.NewSubprotocol("trading")
	bid     = object.Ask[struct{ Asking int }, int](trading, "bid")
	note    = object.Achieve[struct{ Text string }, struct{}](trading, "note")
	wipe    = object.Achieve[struct{}, struct{}](trading, "wipe")
)

// A subscriber keeps taking agvents, and logs all that happens to it. It bids half.
type subscriber struct {
	*agvent.Client
	mu       sync.Mutex
	log      []string
	arrivals []agvent.Arrival
}

func (s *subscriber) say(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.log = append(s.log, fmt.Sprintf(format, args...))
}

// heard returns the log since the last call, once all is quiet.
func (s *subscriber) heard() string {
	time.Sleep(3 * time.Second)
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() { s.log = nil }()
	return strings.Join(s.log, "; ")
}

func (w *world) subscriber(host, server string, rules ...string) *subscriber {
	return w.subscriberWith(agvent.Config{}, host, server, rules...)
}

func (w *world) subscriberWith(config agvent.Config, host, server string, rules ...string) *subscriber {
	w.Helper()
	s, exe := &subscriber{}, w.start(host)
	kind := is.Must(object.NewKind("trader",
		object.HandleFunc(bid, func(_ context.Context, a struct{ Asking int }) (int, error) {
			s.say("bid %d", a.Asking)
			if a.Asking < 0 {
				return 0, object.ErrSorry
			}
			return a.Asking / 2, nil
		}),
		object.HandleFunc(note, func(_ context.Context, a struct{ Text string }) (none struct{}, _ error) {
			s.say("note %s", a.Text)
			return none, nil
		}),
		object.HandleFunc(wipe, func(context.Context, struct{}) (none struct{}, _ error) {
			s.say("wiped")
			return none, nil
		})))
	config.Object, config.Open = is.Must(exe.Add("trader", kind, nil)).Shadow(), []string{"bid", "Note"}
	config.Alert = func(a agvent.Alert) { s.say("%s advertised: %v", a.Type, a.Advertised) }
	s.Client = is.Must(agvent.Connect(ctx, exe, at(server), config))
	for _, rule := range rules {
		is.OK(w, s.Subscribe(ctx, rule))
	}
	exe.Go(func(ctx context.Context) {
		for {
			a, err := s.Next(ctx)
			if err != nil && !errors.Is(err, object.ErrGap) {
				return
			}
			s.say("%s", a)
			s.mu.Lock()
			s.arrivals = append(s.arrivals, a)
			s.mu.Unlock()
		}
	})
	return s
}

func (s *subscriber) last() agvent.Arrival {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.arrivals[len(s.arrivals)-1]
}

func behavior(source string) *agvent.Behavior { return is.Must(agvent.Compile("test.star", source)) }

// launch publishes a lot, and returns its reports in one line.
func launch(c *agvent.Client, price int, source string) (string, error) {
	reports, err := c.Publish(ctx, agvent.Agvent{Content: Lot{price}, Behavior: behavior(source)})
	return textOf(reports), err
}

func textOf(reports []agvent.Report) string {
	var texts []string
	for _, r := range reports {
		texts = append(texts, r.Content.String())
	}
	slices.Sort(texts)
	return strings.Join(texts, " ")
}

// hopByHop is the behaviour of the paper: it runs on each server that it passes.
const hopByHop = `
def on_server(agvent, server):
    onward = {}
    for s in agvent.beliefs.get("for") or server.matching():
        if s["server"] == server.name:
            agvent.beliefs.pop("for", None)
            agvent.clone(s)
        else:
            onward.setdefault(server.routes()[s["server"]], []).append({"client": s["client"], "server": s["server"]})
    for neighbor, theirs in onward.items():
        agvent.beliefs["for"] = theirs
        agvent.clone(neighbor)
`

const haggling = `
def on_subscriber(agvent, subscriber):
    price = agvent.attributes["price"]
    for _ in range(2):
        price = subscriber.ask("bid", asking = price)
    subscriber.achieve("note", text = "agreed")
    subscriber.deliver()
    agvent.report("sold", price = price)
`
