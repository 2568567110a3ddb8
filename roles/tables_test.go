package roles_test

import (
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

func (w *world) restartDispatcher(config pubsub.Config) {
	is.OK(w.t, w.hub.Close())
	w.hub = w.Start(object.Config{Name: "hub"})
	is.OK(w.t, pubsub.Host(w.hub, config))
}

func TestTablesOutliveTheDispatcher(t *testing.T) {
	inWorld(t, "tables", 1, func(t *testing.T, w *world) {
		a, b, _ := w.node("a", 0), w.node("b", 10), w.node("c", 10)
		w.start(a, near)
		w.after(time.Second)
		w.restartDispatcher(pubsub.Config{})
		is.OK(t, b.Unset("position"))
		is.Equal(t, w.after(time.Minute), []string{"b exits: left", "b left"})
		w.node("d", 1)
		w.after(time.Second)
		is.Equal(t, w.members(a, near), "c d")
	})
}

func TestTablesAfterAGap(t *testing.T) {
	inWorld(t, "tables", 1, func(t *testing.T, w *world) {
		w.restartDispatcher(pubsub.Config{Limits: pubsub.Limits{Backlog: 4000}})
		a, b, c, d := w.node("a", 0), w.node("b", 10), w.node("c", 10), w.node("d", 10)
		is.Equal(t, w.members(a, near), "b c d")
		w.Partition("a")
		w.Cut("a", "hub")
		is.OK(t, b.Unset("position"))
		is.OK(t, c.Close(t.Context()))
		for i := range 200 {
			is.OK(t, d.Set("position", i%10))
			is.OK(t, d.Flush(t.Context()))
		}
		w.Heal()
		w.after(time.Minute)
		s := w.start(a, near)
		w.after(time.Second)
		nodes, _ := s.Zone()
		is.Equal(t, strings.Join(nodes, " "), "d")
	})
}
