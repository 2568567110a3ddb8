package dispatch_test

import (
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

// restart has a client come back to a dispatcher that has crashed and started again.
func (s *scene) restart(m *machine, whileDown func(), c *client) {
	m.crash()
	whileDown()
	s.run(time.Second)
	m.start()
	s.run(3 * time.Second)
	c.moveIn(m)
	s.run(time.Second)
}

// A snapshot of a whole machine keeps the seal, and may bring back an earlier time too.
func TestASnapshotIsFoundOutByAPeer(t *testing.T) {
	for _, clockGoesBack := range []time.Duration{0, time.Hour} {
		s := newScene(t, 2, dispatch.Limits{})
		a := s.byName["a"]
		sub, pub := s.client("b", ticks), s.client("a")
		s.tick(pub, 2)
		var backup disk
		s.restart(a, func() { backup = a.backUp() }, pub)
		s.tick(pub, 5)
		is.Equal(t, sub.unknown, 0)

		s.restart(a, func() {
			a.disk = backup
			a.skew -= clockGoesBack
		}, pub)
		s.tick(pub, 3)
		s.expect(sub, 1, 10)
		is.Equal(t, sub.unknown > 0, true)
		s.run(5 * time.Second)
		s.checkQuiet(t)
	}
}

func TestAPartitionLongerThanAwayGivesGaps(t *testing.T) {
	s := newScene(t, 2, dispatch.Limits{Age: time.Minute, Away: 2 * time.Minute})
	sub, pub := s.client("a", ticks), s.client("b")
	s.tick(pub, 1)
	s.partition(s.byName["b"])
	s.run(3 * time.Minute)
	is.Equal(t, sub.unknown, 1)

	s.tick(pub, 4)
	s.run(2 * time.Minute)
	s.partition()
	s.byName["b"].do(func() { s.byName["b"].Neighbor("a", "a") })
	s.run(5 * time.Second)
	s.expect(sub, 1, 1)
	is.Equal(t, sub.unknown > 1, true)
	sub.got = nil
	s.tick(pub, 1)
	s.expect(sub, 6, 6)
}

func TestASessionInTransitHearsOfALoss(t *testing.T) {
	s := newScene(t, 3, dispatch.Limits{})
	sub, b := s.client("a", ticks), s.byName["b"]
	sub.moveOut()
	s.partition(s.byName["a"])
	s.run(5 * time.Second)
	b.do(func() { b.TurnAway(dispatch.Identity{Name: "c", Instance: "twin", Accepted: 1}) })
	s.partition()
	sub.moveIn(b)
	s.run(5 * time.Second)
	is.Equal(t, sub.unknown > 0, true)
}

// The keywords are those that version 2 has added.
func TestAPeerOfVersion1IsSentNothingNewer(t *testing.T) {
	s := newScene(t, 3, dispatch.Limits{})
	var newer, older strings.Builder
	s.sent = func(_, _ string, m dispatch.Message) {
		newer.WriteString(is.Must(kqml.Marshal(m)).String())
		if m, known := m.ForVersion1(); known {
			older.WriteString(is.Must(kqml.Marshal(m)).String())
		}
	}
	a := s.byName["a"]
	sub, pub := s.client("a", ticks), s.client("c")
	var backup disk
	s.restart(a, func() { backup = a.backUp() }, sub)
	forgotten := s.client("a", ticks)
	s.restart(a, func() { a.restore(backup) }, pub)
	sub.moveIn(s.byName["b"])
	forgotten.moveIn(s.byName["b"])
	s.run(3 * time.Second)
	s.partition(a)
	s.run(5 * time.Second)
	s.client("b", "(tick :n * . *)")
	s.tick(pub, 1)
	s.partition()
	s.run(5 * time.Second)
	for _, keyword := range strings.Fields(":loss :copies :runs :since :unknown :told :restored :fence :forgotten :late :start :head") {
		is.Mentions(t, newer.String(), keyword+" ")
		if strings.Contains(older.String(), keyword+" ") {
			t.Errorf("a peer of version 1 is sent %s", keyword)
		}
	}
}
