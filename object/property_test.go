package object_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

func TestProperties(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world, caller *object.Executable) {
		c := find(caller, "counter")
		tags, serial := []string{"a"}, 7
		check(t, w.counter.AddProperty(w.ctx, "tags", &tags, object.Writable))
		check(t, w.counter.AddProperty(w.ctx, "serial", &serial, object.ReadOnly))
		fails(t, w.counter.AddProperty(w.ctx, "VALUE", &serial, object.ReadOnly), object.ErrNameTaken)

		check(t, object.Set(w.ctx, c, "tags", []string{"b", "c)"}))
		fails(t, object.Set(w.ctx, c, "tags", kqml.MustParse("(d (e))")), object.ErrBadArgument, "tags", "[1]")
		equal(t, must(object.Get[kqml.Value](w.ctx, c, "Tags")).String(), `("b" "c)")`)
		fails(t, object.Set(w.ctx, c, "serial", 1), object.ErrReadOnly)
		fails(t, object.Set(w.ctx, c, "unit", "x"), object.ErrReadOnly)
		fails(t, second(object.Get[int](w.ctx, c, "plain")), object.ErrUnknownProperty, "value, unit, tags")
		fails(t, second(object.Get[int](w.ctx, c, "unit")), object.ErrFailed, "expected an integer")
		fails(t, second(object.Watch[int](w.ctx, c, "nothing")), object.ErrUnknownProperty)
	})
}

func TestWatchSeesEveryKindOfChange(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world, caller *object.Executable) {
		c := find(caller, "counter")
		ctx, cancel := context.WithCancel(w.ctx)
		watch := must(object.Watch[int](ctx, c, "value"))
		check(t, object.Set(w.ctx, c, "value", 1))
		must(add.Call(w.ctx, c, amount{0}))
		must(add.Call(w.ctx, c, amount{1}))
		check(t, w.counter.Do(w.ctx, func(context.Context) error { w.state.Value++; return nil }))
		for want := range 4 {
			equal(t, must(watch.Next(w.ctx)), want)
		}
		time.Sleep(time.Hour) // a quiet subscription does not time out
		must(add.Call(w.ctx, c, amount{1}))
		equal(t, must(watch.Next(w.ctx)), 4)
		cancel()
		fails(t, second(watch.Next(w.ctx)), context.Canceled)
	})
}

func TestEventsReachEachSubscriber(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world, caller *object.Executable) {
		c, sum := find(caller, "counter"), 0
		polled := must(passed.Subscribe(w.ctx, c))
		must(passed.Subscribe(w.ctx, c)).Then(func(_ context.Context, a amount, _ error) { sum += a.N })
		must(add.Call(w.ctx, c, amount{101}))
		equal(t, must(polled.Next(w.ctx)), amount{101})
		polled.Close()
		check(t, passed.Emit(w.counter.Context(), amount{1}))
		synctest.Wait()
		equal(t, sum, 102)
		fails(t, second(polled.Next(w.ctx)), object.ErrClosed)
		fails(t, passed.Emit(w.ctx, amount{}), nil, "belongs to no object")
	})
}

func TestRemovalEndsSubscriptionsBothWays(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world, caller *object.Executable) {
		var kept context.Context
		addListener(w.alpha, "news", func(_ context.Context, r *object.Request) (err error) {
			kept, err = r.Keep()
			return err
		})
		reader := addPuppet(caller, "reader", nil)
		must(find(caller, "news").Subscribe(reader.Context(), kqml.Word("all")))
		synctest.Wait()
		check(t, kept.Err())
		reader.Remove()
		<-kept.Done()

		events := must(passed.Subscribe(w.ctx, find(caller, "counter")))
		w.counter.Remove()
		fails(t, second(events.Next(w.ctx)), object.ErrUnknownReceiver)
	})
}

func TestSlowSubscriberIsToldOfTheGap(t *testing.T) {
	inWorld(t, object.Limits{Queue: 4 << 10}, func(t *testing.T, w *world) {
		for _, c := range []*object.Shadow{w.counter.Shadow(), find(w.beta, "counter")} {
			watch := must(object.Watch[int](w.ctx, c, "value"))
			last := 0
			for range 200 {
				last = must(add.Call(w.ctx, c, amount{-1}))
			}
			taken := 0
			for ; !errors.Is(second(watch.Next(w.ctx)), object.ErrGap); taken++ {
				if taken > 100 {
					t.Fatal("the slot kept more than its limit, or never said so")
				}
			}
			equal(t, must(watch.Next(w.ctx)), last)
			watch.Close()
		}
	})
}

func TestDoThatGivesUpNeverRuns(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		p := addPuppet(w.alpha, "p", sleeps)
		nap := must(act.Start(w.ctx, p.Shadow(), cue{N: 2000}))
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		fails(t, p.Do(ctx, func(context.Context) error { t.Error("it ran"); return nil }), object.ErrTimeout)
		must(nap.Next(w.ctx))
		fails(t, p.Do(w.ctx, func(ctx context.Context) error {
			return p.Do(ctx, func(context.Context) error { return errOverflow })
		}), errOverflow)
	})
}
