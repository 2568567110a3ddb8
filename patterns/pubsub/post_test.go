package pubsub_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// A clock is a durable object that publishes numbered ticks.
type clock struct{ Ticks int }

type advance struct {
	By   int
	Fail bool
}

var (
	clocks     = object.NewSubprotocol("clocks")
	advanceOp  = object.Achieve[advance, int](clocks, "advance")
	announceOp = object.Achieve[struct{ Event kqml.Value }, struct{}](clocks, "announce")
	clockKind  = is.Must(object.NewKind("clock", object.Handle(advanceOp, (*clock).advance),
		object.HandleFunc(announceOp, func(ctx context.Context, a struct{ Event kqml.Value }) (struct{}, error) {
			return struct{}{}, checkpoint.Publish(ctx, a.Event)
		})))
)

func (c *clock) advance(ctx context.Context, a advance) (int, error) {
	for range a.By {
		c.Ticks++
		if err := checkpoint.Publish(ctx, event("(tick :n %d)", c.Ticks)); err != nil {
			return 0, err
		}
	}
	if a.Fail {
		return 0, fmt.Errorf("it broke at %d", c.Ticks)
	}
	return c.Ticks, nil
}

func (w *world) clockStore(name string) *checkpoint.Store {
	kinds := []checkpoint.Kind{checkpoint.Of[clock]{Kind: clockKind, Durable: true}}
	return is.Must(checkpoint.Open(w.exes[name], checkpoint.Config{Dir: w.TempDir(), Kinds: kinds, Accept: []string{"clock"}}))
}

func addClock(store *checkpoint.Store) *object.Shadow {
	return is.Must(store.Add(ctx, "clock", "clock", nil)).Shadow()
}

// post sends a tick as an outbox would, and waits until it is accepted.
func post(t testing.TB, a *objecttest.Agent, key string, n int) {
	t.Helper()
	a.Send(fmt.Sprintf(`(achieve :receiver dispatcher :reply-with r :idempotency-key %q :post-after 0 :content (publish :events ((tick :n %d))))`, key, n))
	if answer := a.Receive(); !answer.Is(kqml.Tell) {
		t.Fatalf("got %s", answer)
	}
}

func TestADurableObjectPublishesWhatItCommitsInOrder(t *testing.T) {
	onBoth(t, "ab", pubsub.Config{}, func(w *world) {
		sub := w.client("sub", "b", ticks)
		c := addClock(w.clockStore("a"))
		is.Must(advanceOp.Call(ctx, c, advance{By: 20}))
		is.Failure(w, is.Err(advanceOp.Call(ctx, c, advance{By: 3, Fail: true})), object.ErrFailed, "broke at 23")
		is.Failure(w, is.Err(announceOp.Call(ctx, c, struct{ Event kqml.Value }{kqml.Word("tick")})), object.ErrBadArgument, "an event is")
		is.Must(advanceOp.Call(ctx, c, advance{By: 1}))
		expect(w, sub, 1, 21)
		expectNoMore(w, sub, sub)
	})
}

func TestPublishingNeedsADispatcher(t *testing.T) {
	inWorld(t, "", pubsub.Config{}, func(w *world) {
		w.start("a")
		_, err := advanceOp.Call(ctx, addClock(w.clockStore("a")), advance{By: 1})
		is.Failure(w, err, object.ErrFailed, "a is no dispatcher", "--dispatcher")
	})
}

func TestAPostIsPublishedOnceAcrossRestarts(t *testing.T) {
	config := pubsub.Config{Dir: t.TempDir()}
	inWorld(t, "a", config, func(w *world) {
		agent := w.agent("agent", "a")
		post(w, agent, "unheard/1", 100) // Nobody wants it yet.
		sub := w.client("sub", "a", ticks)
		post(w, agent, "s/5", 1)
		post(w, agent, "s/9", 2)
		post(w, agent, "s/7", 100)
		expect(w, sub, 1, 2)
		is.OK(w, w.exes["a"].Close())
		w.dispatcher("a", config)

		agent = w.agent("agent", "a")
		post(w, agent, "unheard/1", 100)
		post(w, agent, "s/9", 2)
		post(w, agent, "s/10", 3)
		post(w, agent, "other/1", 4)
		expect(w, sub, 3, 4)
		expectNothing(w, sub)
	})
}

// The first dispatcher is refusing events when the object leaves it.
func TestEventsStayWithTheirDispatcherWhenTheirSenderMoves(t *testing.T) {
	inWorld(t, "", pubsub.Config{}, func(w *world) {
		w.dispatcher("a", pubsub.Config{Dir: w.TempDir(), MaxBytes: 1 << 20})
		w.dispatcher("b", pubsub.Config{Neighbors: []string{at("a")}})
		is.Must(directory.Host(w.exes["a"], directory.Config{Central: true}))
		is.OK(w, is.Must(directory.Host(w.exes["b"], directory.Config{URL: at("a")})).Sync(ctx))
		from := w.clockStore("a")
		w.clockStore("b")
		sub := w.client("sub", "b", ticks)
		idle := w.client("idle", "a", "(filler . *)")
		is.OK(w, idle.MoveOut(ctx))
		is.OK(w, w.client("pub", "a").Publish(ctx, event(`(filler :pad "%0500000d")`, 0)))

		is.Must(advanceOp.Call(ctx, addClock(from), advance{By: 2}))
		is.OK(w, from.Move(ctx, "clock", "b"))
		moved := w.exes["b"].Local("clock")
		is.Must(advanceOp.Call(ctx, moved, advance{By: 1}))
		time.Sleep(time.Minute)
		boxes := is.Must(checkpoint.AskPending.Call(ctx, moved, struct{}{})).Outboxes
		is.Equal(w, []any{len(boxes), boxes[0].Receiver, boxes[0].Posts}, []any{1, "dispatcher@a", 3})
		is.Mentions(w, boxes[0].Error, "full")

		is.OK(w, idle.MoveIn(ctx, at("a")))
		is.OK(w, idle.Close(ctx))
		time.Sleep(time.Hour)
		expect(w, sub, 1, 3)
		is.Must(advanceOp.Call(ctx, moved, advance{By: 1}))
		expect(w, sub, 4, 4)
		is.Equal(w, w.overview("b").Published, 1)
	})
}

// The fixture is of dispatcher a, which has had the post s/9. Never rewrite it.
func TestFormat3Opens(t *testing.T) {
	inWorld(t, "a", pubsub.Config{Dir: is.CopyOf(t, "testdata/format-3")}, func(w *world) {
		sub := w.client("sub", "a", ticks)
		agent := w.agent("agent", "a")
		post(w, agent, "s/9", 1)
		post(w, agent, "s/10", 2)
		expect(w, sub, 2, 2)
	})
}
