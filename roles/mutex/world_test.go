package mutex_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/patterns/tuplespace"
	"github.com/bondkqml/bond/roles"
	"github.com/bondkqml/bond/roles/mutex"
)

const hubURL = "tcp://hub:6200"

// A span is a stretch of one long road.
type span struct{ From, To int }

func overlap(a, b span) bool { return a.From < b.To && b.From < a.To }

func around(spans []span) any {
	cover := spans[0]
	for _, s := range spans {
		cover = span{min(cover.From, s.From), max(cover.To, s.To)}
	}
	return cover
}

var byCover = mutex.Config[span]{
	Name: "road", Conflict: overlap, Cover: around,
	Zone: roles.Where("self.road.from < peer.road.to and peer.road.from < self.road.to"),
}

func byFleet(names ...string) mutex.Config[span] {
	return mutex.Config[span]{Name: "road", Conflict: overlap, Fleet: names}
}

type world struct {
	*objecttest.Network
	t        *testing.T
	resolver roles.Resolver
	hub      *object.Executable
}

func inWorld(t *testing.T, seed uint64, f func(t *testing.T, w *world)) {
	synctest.Test(t, func(t *testing.T) {
		network := objecttest.NewNetwork(t, seed)
		hub := network.Start(object.Config{Name: "hub"})
		w := &world{network, t, roles.Server(hubURL), hub}
		is.OK(t, roles.HostLocations(hub, roles.ServerConfig{Dir: t.TempDir()}))
		is.OK(t, pubsub.Host(hub, pubsub.Config{}))
		is.Must(roles.Host(hub, roles.Config{}))
		f(t, w)
	})
}

func (w *world) node(name string) *roles.Node {
	exe := w.Start(object.Config{Name: name})
	is.Must(exe.Connect(w.t.Context(), hubURL))
	return is.Must(roles.Host(exe, roles.Config{Resolver: w.resolver}))
}

type vehicle struct {
	*mutex.Mutex[span]
	w    *world
	node *roles.Node
}

func (w *world) vehicle(name string, config mutex.Config[span]) vehicle {
	node := w.node(name)
	v := vehicle{is.Must(mutex.New(node, config)), w, node}
	is.OK(w.t, node.Flush(w.t.Context()))
	return v
}

func (v vehicle) tuples() string {
	return fmt.Sprint(tuplespace.Named(v.node.Executable(), "road").All(kqml.MustPattern("*")))
}

// An attempt yields its outcome.
type attempt chan error

func (v vehicle) try(priority int, spans ...span) attempt {
	a := make(attempt, 1)
	go func() { a <- v.TryLock(v.w.t.Context(), priority, spans...) }()
	return a
}

func (a attempt) isPending() bool {
	time.Sleep(time.Second)
	return len(a) == 0
}

// A puppet is a voter that votes when, and as, the test says.
type puppet struct {
	node    *roles.Node
	ballots chan ballot
}

type ballot chan<- kqml.Symbol

func (w *world) puppet(name string, cover span) puppet {
	p := puppet{w.node(name), make(chan ballot)}
	is.OK(w.t, p.node.Set("road", cover))
	is.OK(w.t, roles.NewRole[kqml.Value, kqml.Symbol]("road").Serve(p.node, func(ctx context.Context, _ kqml.Value) (kqml.Symbol, error) {
		vote := make(chan kqml.Symbol, 1)
		select {
		case p.ballots <- vote:
		case <-ctx.Done():
		}
		select {
		case v := <-vote:
			return v, nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}))
	is.OK(w.t, p.node.Flush(w.t.Context()))
	return p
}

// asked returns the puppet's next ballot, once the others have voted.
func (p puppet) asked() ballot {
	select {
	case b := <-p.ballots:
		time.Sleep(100 * time.Millisecond)
		return b
	case <-time.After(time.Minute):
		panic(p.node.Name() + " was not asked")
	}
}
