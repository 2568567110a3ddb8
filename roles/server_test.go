package roles_test

import (
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/roles"
)

func (w *world) restartServer(config roles.ServerConfig) {
	is.OK(w.t, w.hub.Close())
	w.hub = w.Start(object.Config{Name: "hub"})
	is.OK(w.t, roles.HostLocations(w.hub, config))
}

func isExact(s *echoSession) bool {
	_, exact := s.Zone()
	return exact
}

func TestServerRestarts(t *testing.T) {
	inWorld(t, "server", 1, func(t *testing.T, w *world) {
		a, b := w.node("a", 0), w.node("b", 10)
		s := w.start(a, near)
		w.after(time.Second)
		is.Equal(t, isExact(s), true)

		w.restartServer(roles.ServerConfig{})
		w.after(time.Minute)
		is.Equal(t, s.Participants(), []string{"b"})
		is.Equal(t, isExact(s), false)

		w.Partition("b")
		w.restartServer(roles.ServerConfig{Fleet: []string{"A", "b", "scrapped"}})
		w.after(time.Minute)
		w.Heal()
		w.after(time.Minute)
		is.Equal(t, isExact(s), false)
		is.OK(t, b.Forget(t.Context(), "scrapped"))
		w.expect()
		is.Equal(t, isExact(s), true)
		is.Equal(t, s.Participants(), []string{"b"})
	})
}

func TestSessionsOutliveTheServer(t *testing.T) {
	inWorld(t, "server", 1, func(t *testing.T, w *world) {
		a, _ := w.node("a", 0), w.node("b", 10)
		s := w.start(a, near)
		w.after(time.Second)
		is.OK(t, w.hub.Close())
		is.Equal(t, w.after(time.Minute), nil)
		is.OK(t, s.SendAll(t.Context(), "on"))
		w.expect("b got on", "b said ON")
	})
}

func TestNodeWhoseClockWasAhead(t *testing.T) {
	inWorld(t, "server", 1, func(t *testing.T, w *world) {
		w.node("b", 10)
		earlier := w.Dial("a", hubURL)
		earlier.Send("(tell :receiver locations :reply-with p :content (place :node a :version 9223372036854775807))")
		is.Failure(t, object.ErrorOf(earlier.Receive()), object.ErrBadArgument, "version")
		earlier.Send("(tell :receiver locations :content (place :node a :version 9000000000000000 :locations (:position 500)))")
		earlier.Receive()
		is.OK(t, earlier.Close())
		a := w.bare("a")
		is.OK(t, a.Set("position", 0))
		is.Equal(t, w.members(a, near), "b")
	})
}

func TestNodesWithoutListenersAndTheServersOwn(t *testing.T) {
	inWorld(t, "server", 1, func(t *testing.T, w *world) {
		config := w.Config(object.Config{Name: "quiet"})
		config.Listen = nil
		exe := is.Must(object.Start(config))
		defer exe.Close()
		quiet, own := is.Must(roles.Host(exe, roles.Config{Resolver: roles.Server(hubURL)})), is.Must(roles.Host(w.hub, roles.Config{Resolver: roles.Server("")}))
		for _, n := range []*roles.Node{quiet, own} {
			w.deploy(n)
			is.OK(t, n.Flush(t.Context()))
		}
		for _, n := range []*roles.Node{w.node("a", 0), own, quiet} {
			is.Equal(t, w.members(n, roles.Zone{}), "a hub quiet")
		}
	})
}
