package pubsub_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

func TestASlowSubscriberHoldsUpNoOther(t *testing.T) {
	const count, pad = 2000, 10_000
	onBoth(t, "ab", pubsub.Config{Limits: pubsub.Limits{Backlog: 4 << 20}}, func(w *world) {
		quick, idle, pub := w.client("quick", "a", ticks), w.client("idle", "a", ticks), w.client("pub", "b")
		deaf := w.agent("deaf", "a")
		deaf.Send("(subscribe :receiver dispatcher :reply-with s :content (tick . *))")
		deaf.Receive()
		began := time.Now()
		for n := 0; n < count; n += 100 {
			publish(w, pub, n+1, n+100, pad)
			expect(w, quick, n+1, n+100)
		}
		is.Equal(w, w.nats != "" || time.Since(began) < time.Second, true) // only a simulated clock is to be trusted

		n := 0
		for ; n < count; n++ { // those that were on their way, a gap, and the newest
			event, err := next(idle)
			if gap, ok := errors.AsType[*pubsub.Gap](err); ok {
				n += int(gap.Count)
				break
			}
			is.Equal(w, event.Content.Get("n").String(), fmt.Sprint(n+1))
		}
		is.Equal(w, n > count/2 && n < count, true)
		expect(w, idle, n+1, count)
	})
}

func TestABacklogsLimitsGiveACountedGap(t *testing.T) {
	for name, limits := range map[string]pubsub.Limits{"size": {Backlog: 20_000}, "total size": {Backlogs: 20_000}, "age": {Age: time.Minute}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, "ab", pubsub.Config{Limits: limits}, func(w *world) {
				sub, pub := w.client("sub", "a", ticks), w.client("pub", "b")
				is.OK(w, sub.MoveOut(ctx))
				for n := 1; n <= 100; n++ {
					publish(w, pub, n, n, 1000)
					time.Sleep(time.Second)
				}
				away := w.overview("a").Waiting[0]
				is.OK(w, sub.MoveIn(ctx, at("b")))
				lost := expectGap(w, sub)
				expect(w, sub, lost+1, 100)
				is.Equal(w, []any{away.Present, int(away.Lost), int(away.Backlog)}, []any{false, lost, 100 - lost})
			})
		})
	}
}

func TestWhatIsTrimmedWhileAwayIsCounted(t *testing.T) {
	onBoth(t, "ab", pubsub.Config{Limits: pubsub.Limits{Backlog: 20_000}}, func(w *world) {
		sub, pub := w.client("sub", "a", ticks), w.client("pub", "b")
		publish(w, pub, 1, 2, 0)
		expect(w, sub, 1, 2)
		is.OK(w, sub.MoveOut(ctx))
		for n := 3; n <= 100; n++ {
			publish(w, pub, n, n, 1000)
		}
		is.OK(w, sub.MoveIn(ctx, w.at("b")))
		first := expectGap(w, sub) + 3
		expect(w, sub, first, first+1)
		is.OK(w, sub.MoveIn(ctx, w.at("a")))
		expect(w, sub, first+2, 100)
	})
}

func TestAnEndedOrLongAbsentClientHasExpired(t *testing.T) {
	onBoth(t, "ab", pubsub.Config{Limits: pubsub.Limits{Away: 3 * time.Second}}, func(w *world) {
		ended, left, stays := w.client("ended", "a", ticks), w.client("left", "a", ticks), w.client("stays", "a", ticks)
		is.OK(w, ended.Close(ctx))
		is.Failure(w, pubsub.NewClient(w.exes["ended"], pubsub.ClientConfig{Ticket: ended.Ticket()}).MoveIn(ctx, w.at("b")), pubsub.ErrExpired)
		is.OK(w, left.MoveOut(ctx))
		forged := left.Ticket() // which tells whether it is there, without moving it
		forged.Token = "guess"
		is.Eventually(w, "it expires", func() bool {
			return errors.Is(pubsub.NewClient(w.exes["left"], pubsub.ClientConfig{Ticket: forged}).MoveIn(ctx, w.at("a")), pubsub.ErrExpired)
		})
		is.Failure(w, left.MoveIn(ctx, w.at("b")), pubsub.ErrExpired, "3s")
		expectNoMore(w, stays, stays)
	})
}

func TestAClientThatStaysAwayExpires(t *testing.T) {
	inWorld(t, "ab", pubsub.Config{Limits: pubsub.Limits{Away: time.Minute, Clients: 2}}, func(w *world) {
		left, dropped := w.client("left", "a", ticks), w.client("dropped", "a", ticks)
		is.Failure(w, is.Err(pubsub.Connect(ctx, w.exes["left"], at("a"))), object.ErrLimit, "too many clients")
		is.OK(w, left.MoveOut(ctx))
		w.Partition("dropped")
		time.Sleep(2 * time.Minute)
		w.Heal()
		is.Failure(w, left.MoveIn(ctx, at("b")), pubsub.ErrExpired, "1m0s")
		is.Failure(w, is.Err(next(dropped)), pubsub.ErrExpired)
		is.Equal(w, w.overview("b").Groups, 0)
	})
}

func TestOnlyAnAbsentClientWithNothingToLoseMakesRoom(t *testing.T) {
	inWorld(t, "ab", pubsub.Config{Limits: pubsub.Limits{Clients: 2}}, func(w *world) {
		subscriber, idle := w.client("subscriber", "a", ticks), w.client("idle", "a")
		connect := func() error { return is.Err(pubsub.Connect(ctx, w.exes["idle"], at("a"))) }
		is.OK(w, subscriber.MoveOut(ctx))
		is.OK(w, idle.MoveOut(ctx))
		is.OK(w, idle.MoveIn(ctx, at("a")))
		is.Failure(w, connect(), object.ErrLimit, "too many clients")

		is.OK(w, idle.MoveOut(ctx))
		is.OK(w, connect())
		is.Failure(w, idle.MoveIn(ctx, at("b")), pubsub.ErrExpired)
		is.Failure(w, connect(), object.ErrLimit, "too many clients")

		is.OK(w, subscriber.MoveIn(ctx, at("b"))) // which leaves only its trail at a
		time.Sleep(time.Second)
		is.OK(w, connect())
	})
}

func TestAPartitionLongerThanTheLogGivesAGap(t *testing.T) {
	inWorld(t, "ab", pubsub.Config{Limits: pubsub.Limits{Log: 20_000}}, func(w *world) {
		sub, pub := w.client("sub", "a", ticks), w.client("pub", "b")
		w.Partition("b", "pub")
		time.Sleep(time.Minute)
		for n := 1; n <= 100; n++ {
			publish(w, pub, n, n, 1000)
		}
		w.Heal()
		expect(w, sub, expectGap(w, sub)+1, 100)
	})
}

func TestADispatchersSubscriptionsAreBoundedTogether(t *testing.T) {
	inWorld(t, "a", pubsub.Config{Limits: pubsub.Limits{Clients: 10}}, func(w *world) {
		hoard := func(c *pubsub.Client) (n int, err error) {
			for ; n < 900 && err == nil; n++ {
				err = c.Subscribe(ctx, fmt.Sprintf("(news%d . *)", n))
			}
			return n, err
		}
		first, second, third := w.client("first", "a"), w.client("second", "a"), w.client("third", "a")
		is.OK(w, errors.Join(is.Err(hoard(first)), is.Err(hoard(second))))
		tries, err := hoard(third)
		is.Failure(w, err, object.ErrLimit, "too many subscriptions", "raise clients")
		is.Equal(w, 2*900+tries-1, 1<<20/512)
		is.OK(w, first.Close(ctx))
		is.OK(w, is.Err(hoard(third)))
	})
}
