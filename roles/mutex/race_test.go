package mutex_test

import (
	"context"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/roles"
	"github.com/bondkqml/bond/roles/mutex"
)

// Each of these races gives two nodes the same ground, if voting is done naively.

var ground, nextDoor, everywhere = span{10, 20}, span{20, 30}, span{0, 100}

func TestRaceAllowThenLockAnyway(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		fleet := byFleet("a", "b", "c")
		a, b, c := w.vehicle("a", fleet), w.vehicle("b", fleet), w.puppet("c", everywhere)
		first := a.try(1, ground)
		slow := c.asked() // b has allowed a
		second := b.try(2, ground)
		c.asked() <- "allow"
		is.OK(t, <-second)
		slow <- "allow"
		is.Failure(t, <-first, mutex.ErrTaken, "given way")
	})
}

func TestRaceBetweenLastVoteAndLock(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		var a, b vehicle
		config := byFleet("a", "b")
		b = w.vehicle("b", config)
		config.OnVote = func(string, bool) {
			is.Equal(t, a.tuples(), "[(requested :mutex road :node a :attempt 1 :priority 1 :resources ((:from 10 :to 20)))]")
			is.OK(t, b.TryLock(t.Context(), 2, ground))
		}
		a = w.vehicle("a", config)
		is.Failure(t, a.TryLock(t.Context(), 1, ground), mutex.ErrTaken, "given way")
		is.Equal(t, a.tuples(), "[]")
	})
}

func TestRacePriorityBeatsALock(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		fleet := byFleet("a", "b", "c")
		holding := fleet
		holding.Recovered = []span{ground}
		a, b, c := w.vehicle("a", holding), w.vehicle("b", fleet), w.puppet("c", everywhere)
		modest := a.try(1, nextDoor)
		slow := c.asked()
		urgent := b.try(99, span{15, 25})
		if urgent.isPending() {
			c.asked() <- "allow"
		}
		is.Failure(t, <-urgent, mutex.ErrTaken, "a has a claim")
		slow <- "allow"
		is.OK(t, <-modest)
	})
}

func TestRaceOldVotes(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		a, b, c := w.vehicle("a", byFleet("a", "b", "c")), w.puppet("b", everywhere), w.puppet("c", everywhere)
		first := a.try(1, ground)
		b.asked() <- "allow"
		c.asked() <- "deny"
		is.Failure(t, <-first, mutex.ErrTaken)

		second := a.try(1, ground) // b may have locked the ground meanwhile
		slow := b.asked()
		c.asked() <- "allow"
		is.Equal(t, second.isPending(), true)
		slow <- "deny"
		is.Failure(t, <-second, mutex.ErrTaken, "b has a claim")
	})
}

func TestRaceEqualPriorities(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		a, b := w.vehicle("a", byFleet("a", "b")), w.vehicle("b", byFleet("a", "b"))
		w.SetFaults(objecttest.Faults{MinDelay: 20 * time.Millisecond, MaxDelay: 20 * time.Millisecond})
		ofA, ofB := a.try(1, ground), b.try(1, ground)
		is.OK(t, <-ofA)
		is.Failure(t, <-ofB, mutex.ErrTaken)
	})
}

func TestRaceCountingVotes(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		a, b, c := w.vehicle("a", byCover), w.puppet("b", everywhere), w.puppet("c", everywhere)
		try := a.try(1, ground)
		b.asked() <- "allow"
		slow := c.asked()
		is.OK(t, b.node.Set("road", span{90, 100}))
		is.Equal(t, try.isPending(), true)

		late := w.puppet("d", everywhere).asked()
		slow <- "allow"
		is.Equal(t, try.isPending(), true)
		late <- "allow"
		is.OK(t, <-try)
	})
}

func TestRaceSilenceTakenAsDeparture(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		a, b := w.vehicle("a", byCover), w.vehicle("b", byCover)
		is.OK(t, b.TryLock(t.Context(), 1, ground))
		w.Partition("b")
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		is.Failure(t, a.Lock(ctx, 1, ground), roles.ErrSilent, "b has not been heard")
		is.OK(t, a.TryLock(t.Context(), 1, nextDoor)) // b blocks only its own cover

		mute := w.node("mute")
		is.OK(t, mute.Set("road", span{50, 60}))
		is.OK(t, mute.Flush(t.Context()))
		is.Failure(t, a.TryLock(t.Context(), 1, span{50, 51}), roles.ErrNoRole, "mute")

		is.OK(t, a.node.Forget(t.Context(), "b"))
		is.OK(t, a.TryLock(t.Context(), 1, ground))
	})
}

func TestRaceStaleZones(t *testing.T) {
	meet := func(w *world) (a, b vehicle, ofA, ofB attempt) {
		left, right := byCover, byCover
		left.Recovered, right.Recovered = []span{{0, 10}}, []span{{20, 30}}
		a, b = w.vehicle("a", left), w.vehicle("b", right)
		w.SetFaults(objecttest.Faults{MinDelay: 30 * time.Millisecond, MaxDelay: 30 * time.Millisecond})
		return a, b, a.try(2, ground), b.try(1, ground)
	}
	inWorld(t, 1, func(t *testing.T, w *world) {
		_, _, ofA, ofB := meet(w)
		if errA, errB := <-ofA, <-ofB; (errA == nil) == (errB == nil) {
			t.Fatalf("one should have the lock: a has %v, and b %v", errA, errB)
		}
		is.Failure(t, w.vehicle("latecomer", byCover).TryLock(t.Context(), 99, span{14, 16}), mutex.ErrTaken)
	})
	inWorld(t, 1, func(t *testing.T, w *world) {
		w.resolver = roles.Tables(hubURL) // which may always be stale
		a, _, ofA, ofB := meet(w)
		is.Equal(t, <-ofA != nil && <-ofB != nil, true)
		is.Failure(t, a.TryLock(t.Context(), 1, span{-10, 0}), object.ErrUnreachable, "not exact")
	})
}
