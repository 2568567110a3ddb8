package roles_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/bondkqml/bond/internal/monitorwire/roleview"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/roles"
)

const (
	timeout = 5 * time.Second // the default
	hubURL  = "tcp://hub:6200"
)

var (
	echo = roles.NewRole[string, string]("echo")
	near = roles.Where("distance(self.position, peer.position) < 20").Others()
)

type echoSession = roles.Session[string, string]

// A world has a hub, which is the location server, the dispatcher, or everyone's neighbour.
type world struct {
	*objecttest.Network
	t        *testing.T
	resolver string
	hub      *object.Executable
	nodes    map[string]*roles.Node

	mu  sync.Mutex
	log []string // of participants and initiators alike, in the order of time
}

func inWorld(t *testing.T, resolver string, seed uint64, f func(t *testing.T, w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{Network: objecttest.NewNetwork(t, seed), t: t, resolver: resolver, nodes: map[string]*roles.Node{}}
		w.hub = w.Start(object.Config{Name: "hub"})
		switch resolver {
		case "server":
			is.OK(t, roles.HostLocations(w.hub, roles.ServerConfig{Dir: t.TempDir()}))
		case "tables":
			is.OK(t, pubsub.Host(w.hub, pubsub.Config{}))
		case "ad hoc":
			is.Must(roles.Host(w.hub, roles.Config{}))
		}
		f(t, w)
	})
}

func withEachResolver(t *testing.T, f func(t *testing.T, w *world)) {
	for _, resolver := range []string{"server", "tables", "ad hoc"} {
		t.Run(resolver, func(t *testing.T) { inWorld(t, resolver, 1, f) })
	}
}

// bare starts a node that deploys nothing, and is nowhere.
func (w *world) bare(name string) *roles.Node {
	exe := w.Start(object.Config{Name: name})
	var config roles.Config
	switch w.resolver {
	case "server":
		config.Resolver = roles.Server(hubURL)
	case "tables":
		config.Resolver = roles.Tables(hubURL)
	case "ad hoc":
		is.Must(exe.Connect(w.t.Context(), hubURL))
	}
	w.nodes[name] = is.Must(roles.Host(exe, config))
	return w.nodes[name]
}

// node starts one that plays echo at a position.
func (w *world) node(name string, position float64) *roles.Node {
	n := w.bare(name)
	w.deploy(n)
	is.OK(w.t, n.Set("position", position))
	is.OK(w.t, n.Flush(w.t.Context()))
	return n
}

func (w *world) deploy(n *roles.Node) {
	is.OK(w.t, echo.Deploy(n, func(_ context.Context, initiator roles.Initiator[string]) (roles.Participant[string], error) {
		time.Sleep(10 * time.Millisecond) // an initiator that is told too early would be ahead
		w.note("%s made for %s", n.Name(), initiator.Node())
		return &echoer{w, n.Name(), initiator}, nil
	}))
}

type echoer struct {
	w         *world
	node      string
	initiator roles.Initiator[string]
}

func (e *echoer) Receive(ctx context.Context, m string) error {
	switch m {
	case "fail":
		return errors.New("told to fail")
	case "panic":
		panic("told to")
	case "hang":
		<-ctx.Done()
		return ctx.Err()
	}
	e.w.note("%s got %s", e.node, m)
	if m != "last" { // whose answer would race with the end of the session
		_ = e.initiator.Send(ctx, strings.ToUpper(m)) // it may be on its way out
	}
	return nil
}

func (e *echoer) Exit(why error) {
	time.Sleep(10 * time.Millisecond)
	code := object.ErrFailed
	errors.As(why, &code)
	e.w.note("%s exits: %s", e.node, code)
}

func (w *world) note(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.log = append(w.log, fmt.Sprintf(format, args...))
}

// start starts a session whose events go to the log.
func (w *world) start(n *roles.Node, zone roles.Zone, greetings ...string) *echoSession {
	s := is.Must(echo.Start(w.t.Context(), n, zone, greetings...))
	go func() {
		for {
			e, err := s.Next(context.Background())
			if err != nil {
				return
			}
			w.note("%v", e)
		}
	}()
	return s
}

// after returns what is logged by the time that d has passed.
func (w *world) after(d time.Duration) []string {
	time.Sleep(d)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	log := w.log
	w.log = nil
	return log
}

// expect checks the log of the next two seconds, and its order.
func (w *world) expect(want ...string) {
	w.t.Helper()
	is.Equal(w.t, strings.Join(w.after(2*time.Second), "; "), strings.Join(want, "; "))
}

func (w *world) expectInAnyOrder(want ...string) {
	w.t.Helper()
	is.Equal(w.t, slices.Sorted(slices.Values(w.after(2*time.Second))), slices.Sorted(slices.Values(want)))
}

func (w *world) overview(name string) roleview.Node {
	return is.Must(roleview.AskNode.Call(w.t.Context(), w.nodes[name].Executable().Local(roleview.NodeObject), struct{}{}))
}

// until returns the first event of a kind.
func until[Down, Up any](t *testing.T, s *roles.Session[Down, Up], kind roles.Kind) roles.Event[Up] {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for {
		e, err := s.Next(ctx)
		is.OK(t, err)
		if e.Kind == kind {
			return e
		}
	}
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }
