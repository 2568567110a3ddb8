package mutex_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/tuplespace"
	"github.com/bondkqml/bond/roles"
	"github.com/bondkqml/bond/roles/mutex"
)

func TestNamedLocks(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		w.node("bystander")
		a, b := is.Must(mutex.New(w.node("a"), mutex.Config[string]{})), is.Must(mutex.New(w.node("b"), mutex.Config[string]{}))
		is.OK(t, a.Lock(t.Context(), 0, "north", "south"))
		is.OK(t, b.Lock(t.Context(), 0, "*", "North"))
		is.Failure(t, a.TryLock(t.Context(), 9, "north"), mutex.ErrTaken, "a itself")
		is.Failure(t, b.Lock(t.Context(), 9, "east", "south"), mutex.ErrTaken, "deadline", "a has a claim")
		is.OK(t, a.TryLock(t.Context(), 0, "east"))

		is.Failure(t, a.Unlock("south", "west"), object.ErrBadArgument, `"west" is not locked`)
		time.AfterFunc(time.Second, func() { is.OK(t, a.Unlock("south")) })
		start := time.Now()
		is.OK(t, b.Lock(t.Context(), 0, "south"))
		is.Equal(t, time.Since(start).Truncate(time.Second), time.Second)
	})
}

func TestMutexesThatShareASpace(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		a := w.node("a")
		space := is.Must(tuplespace.Host(a.Executable(), "shared", tuplespace.Limits{}))
		doors := is.Must(mutex.New(a, mutex.Config[string]{Name: "doors", Space: space}))
		lifts := is.Must(mutex.New(a, mutex.Config[string]{Name: "nil", Space: space}))
		is.OK(t, doors.TryLock(t.Context(), 0, "north"))
		is.OK(t, lifts.TryLock(t.Context(), 0, "north"))
		is.OK(t, lifts.Unlock("north"))
		is.Equal(t, fmt.Sprint(space.All(kqml.MustPattern("*"))), `[(locked :mutex doors :id 2 :resource "north")]`)
	})
}

func TestPriorityGrowsWithWaiting(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		a, b := w.vehicle("a", byFleet("a", "b")), w.puppet("b", everywhere)
		done := make(chan error)
		go func() { done <- a.Lock(t.Context(), 5, ground) }()
		for i, vote := range []kqml.Symbol{"deny", "maybe", "allow"} {
			ballot := b.asked()
			is.Mentions(t, a.tuples(), fmt.Sprintf(":attempt %d :priority %d ", 1+i, 5+i))
			ballot <- vote
		}
		is.OK(t, <-done)
		is.Equal(t, a.tuples(), "[(locked :mutex road :id 4 :resource (:from 10 :to 20))]")
	})
}

func TestLocksHoldAcrossARestart(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		a, b := w.vehicle("a", byCover), w.vehicle("b", byCover)
		is.OK(t, b.TryLock(t.Context(), 0, ground))
		is.OK(t, b.node.Executable().Close())
		is.Failure(t, b.Lock(t.Context(), 0, nextDoor), object.ErrClosed)

		again := w.node("b")
		time.Sleep(time.Minute) // it is reading its disk
		is.Failure(t, a.TryLock(t.Context(), 0, ground), roles.ErrNoRole)
		config := byCover
		config.Recovered = []span{ground}
		recovered := is.Must(mutex.New(again, config))
		is.Failure(t, a.TryLock(t.Context(), 0, ground), mutex.ErrTaken)
		is.OK(t, recovered.Unlock(ground))
		is.OK(t, a.Lock(t.Context(), 0, ground))
	})
}

func TestMistakes(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		a := w.vehicle("a", byFleet("A", "absent"))
		is.Failure(t, a.TryLock(t.Context(), 0, ground), object.ErrUnreachable, "absent, of the fleet")
		is.OK(t, tuplespace.Named(a.node.Executable(), "road").Put(kqml.MustParse("(locked :mutex road :id x)")))
		is.Failure(t, a.Lock(t.Context(), 0, ground), nil, "no claim")

		for want, config := range map[string]mutex.Config[span]{
			"needs a cover":         {Zone: byCover.Zone},
			"not both":              {Cover: around, Fleet: []string{"b"}},
			"a is not in the fleet": {Fleet: []string{"b"}},
			"cannot name":           {Name: "a.b"},
			"negative":              {BackOff: -1},
		} {
			is.Failure(t, is.Err(mutex.New(a.node, config)), object.ErrBadArgument, want)
		}
	})
}

func TestNoTwoLocksOverlap(t *testing.T) {
	names := []string{"a", "b", "c", "d", "e"}
	for seed := range is.Scaled[uint64](4, 8) {
		inWorld(t, seed, func(t *testing.T, w *world) {
			config, faults := byFleet(names...), objecttest.Faults{MaxDelay: 40 * time.Millisecond, Loss: 0.2}
			switch seed % 4 {
			case 0:
				w.resolver = roles.AdHoc()
			case 1:
				w.resolver, faults.Loss = roles.Tables(hubURL), 0.02
			case 2:
				config = byCover
			case 3:
				config.Fleet = nil
			}
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			var mu sync.Mutex
			var drivers sync.WaitGroup
			held, locks := map[string]span{}, 0
			for i, name := range names {
				v, random := w.vehicle(name, config), rand.New(rand.NewPCG(seed, uint64(i)))
				drivers.Go(func() {
					for ctx.Err() == nil {
						from := random.IntN(20)
						want := span{from, from + 5}
						if v.Lock(ctx, random.IntN(3), want) != nil {
							continue
						}
						mu.Lock()
						for other, s := range held {
							if overlap(s, want) {
								t.Errorf("seed %d: %s has %v while %s has %v", seed, name, want, other, s)
							}
						}
						held[name], locks = want, locks+1
						mu.Unlock()
						time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
						mu.Lock()
						delete(held, name)
						mu.Unlock()
						is.OK(t, v.Unlock(want))
					}
				})
			}
			w.SetFaults(faults)
			time.Sleep(10 * time.Second)
			w.Partition(names[:1+seed%3]...)
			time.Sleep(7 * time.Second)
			w.Heal()
			drivers.Wait()
			if locks < 3 {
				t.Errorf("seed %d: only %d locks", seed, locks)
			}
		})
	}
}
