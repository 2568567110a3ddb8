package pubsub_test

import (
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// backUp stops a dispatcher, copies its folder and starts it again. It returns what puts the copy back.
func (w *world) backUp(name string, config pubsub.Config) (restore func()) {
	is.OK(w, w.exes[name].Close())
	backup := is.CopyOf(w.T, config.Dir)
	w.dispatcher(name, config)
	time.Sleep(3 * time.Second)
	return func() {
		is.OK(w, w.exes[name].Close())
		config.Dir = is.CopyOf(w.T, backup)
		w.dispatcher(name, config)
		time.Sleep(3 * time.Second)
	}
}

// inBackedUpWorld runs f with the dispatchers a and b, of which b has data.
func inBackedUpWorld(t *testing.T, f func(*world, pubsub.Config)) {
	inWorld(t, "a", pubsub.Config{}, func(w *world) {
		config := pubsub.Config{Neighbors: []string{at("a")}, Dir: w.TempDir()}
		w.dispatcher("b", config)
		f(w, config)
	})
}

func TestEventsAfterARestoreDoNotLookOld(t *testing.T) {
	inBackedUpWorld(t, func(w *world, config pubsub.Config) {
		sub, pub := w.client("sub", "a", ticks), w.client("pub", "b")
		publish(w, pub, 1, 1, 0)
		restore := w.backUp("b", config)
		for n := 2; n <= 20; n++ {
			publish(w, pub, n, n, 0)
		}
		expect(w, sub, 1, 20)
		restore()
		publish(w, pub, 21, 25, 0)
		expectUnknownGap(w, sub)
		expect(w, sub, 21, 25)
	})
}

func TestATicketNewerThanTheBackupCarriesOn(t *testing.T) {
	inBackedUpWorld(t, func(w *world, config pubsub.Config) {
		sub, pub := w.client("sub", "b", "(old . *)"), w.client("pub", "a")
		restore := w.backUp("b", config)
		is.OK(w, sub.Subscribe(ctx, ticks))
		is.OK(w, sub.Unsubscribe(ctx, "(old . *)"))
		newer := w.client("newer", "b", ticks)
		publish(w, pub, 1, 5, 0)
		expect(w, sub, 1, 5)
		expect(w, newer, 1, 5)
		restore()
		is.OK(w, pub.Publish(ctx, event("(old)")))
		publish(w, pub, 6, 8, 0)
		for _, c := range []*pubsub.Client{sub, newer} {
			expectUnknownGap(w, c)
			expect(w, c, 6, 8)
			is.Equal(w, c.Subscriptions(), []string{ticks})
		}
	})
}

func TestARestoreRepeatsNothingAndKeepsWhatItHas(t *testing.T) {
	for _, taken := range []int{3, 12} { // within the backup, and beyond it
		inBackedUpWorld(t, func(w *world, config pubsub.Config) {
			sub, pub := w.client("sub", "b", ticks), w.client("pub", "a")
			is.OK(w, sub.MoveOut(ctx))
			publish(w, pub, 1, 10, 0)
			time.Sleep(time.Second)
			restore := w.backUp("b", config)
			publish(w, pub, 11, 12, 0)
			is.OK(w, sub.MoveIn(ctx, at("b")))
			expect(w, sub, 1, taken)
			is.OK(w, sub.MoveOut(ctx))
			restore()
			publish(w, pub, 13, 15, 0)
			is.OK(w, sub.MoveIn(ctx, at("a")))
			expectUnknownGap(w, sub)
			expect(w, sub, taken+1, 15)
		})
	}
}

func TestAnAbsentSubscriberIsToldOfARestoreThatNobodySaw(t *testing.T) {
	config := pubsub.Config{Dir: t.TempDir()}
	inWorld(t, "a", config, func(w *world) {
		sub := w.client("sub", "a", ticks)
		is.OK(w, sub.MoveOut(ctx))
		restore := w.backUp("a", config)
		pub := w.client("pub", "a")
		publish(w, pub, 1, 5, 0)
		is.OK(w, pub.Close(ctx))
		restore()
		is.OK(w, sub.MoveIn(ctx, at("a")))
		expectUnknownGap(w, sub)
		expectNoMore(w, sub, sub)
	})
}

func TestASavedTicketThatTheBackupLacksNeedsItsSubscriptions(t *testing.T) {
	inBackedUpWorld(t, func(w *world, config pubsub.Config) {
		restore := w.backUp("b", config)
		first := w.client("sub", "b", ticks)
		is.OK(w, first.MoveOut(ctx))
		restore()
		saved := pubsub.ClientConfig{Ticket: first.Ticket()}
		is.Failure(w, pubsub.NewClient(w.exes["sub"], saved).MoveIn(ctx, at("a")), pubsub.ErrExpired, "backup")
		saved.Subscriptions = []string{ticks}
		sub := pubsub.NewClient(w.exes["sub"], saved)
		is.OK(w, sub.MoveIn(ctx, at("a")))
		expectUnknownGap(w, sub)
		expectNoMore(w, sub, sub)
	})
}
