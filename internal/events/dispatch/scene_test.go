package dispatch_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

const ticks = "(tick . *)"

// A scene is a world that a test drives by hand: a line of dispatchers, whose
// messages go through KQML.
type scene struct {
	*world
	t     *testing.T
	ticks int // published so far
	pad   int
}

func newScene(t *testing.T, size int, limits dispatch.Limits) *scene {
	s := &scene{world: newWorld(1, size, limits), t: t}
	s.asText = true
	for i, m := range s.machines {
		if i > 0 {
			m.neighbors = []string{s.machines[i-1].name}
		}
		m.start()
		s.run(200 * time.Millisecond)
	}
	return s
}

func (s *scene) client(at string, filters ...string) *client {
	s.t.Helper()
	c, made := &client{world: s.world, name: "at-" + at}, 0
	c.moveIn(s.byName[at])
	for _, filter := range filters {
		c.wish(filter, true, func() { made++ })
	}
	s.run(2 * time.Second)
	is.Equal(s.t, made, len(filters))
	return c
}

// tick publishes the next ticks, and lets them spread.
func (s *scene) tick(from *client, count int) {
	for range count {
		s.ticks++
		from.publish(kqml.MustParse(fmt.Sprintf("(tick :n %d :pad %q)", s.ticks, strings.Repeat("x", s.pad))))
	}
	s.run(time.Second)
}

// expect checks all that a client has got.
func (s *scene) expect(c *client, first, last int) {
	s.t.Helper()
	var got, want []string
	for _, event := range c.got {
		got = append(got, event.Get("n").String())
	}
	for n := first; n <= last; n++ {
		want = append(want, fmt.Sprint(n))
	}
	is.Equal(s.t, got, want)
}

// checkQuiet finds dispatchers that go on answering each other with nothing to say.
func (w *world) checkQuiet(t *testing.T) {
	t.Helper()
	w.sent = func(from, to string, m dispatch.Message) {
		t.Fatalf("%s still tells %s %s", from, to, is.Must(kqml.Marshal(m)))
	}
	w.run(5 * time.Second)
}
