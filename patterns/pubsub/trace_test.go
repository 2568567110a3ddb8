package pubsub_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/telemetry"
)

func parentOf(n int) string { return fmt.Sprintf("00-%032x-00f067aa0ba902b7-01", n) }

// contextOfTick gives two ticks in three a trace of their own.
func contextOfTick(n int) context.Context {
	if n%3 == 0 {
		return ctx
	}
	return object.WithTrace(ctx, parentOf(n), fmt.Sprintf(`tick="%d"`, n))
}

func traceText(ctx context.Context) string { return fmt.Sprintln(object.TraceOf(ctx)) }

func publishTraced(t testing.TB, c *pubsub.Client, first, last int) {
	t.Helper()
	for n := first; n <= last; n++ {
		is.OK(t, c.Send(contextOfTick(n), Tick{N: n}))
	}
	is.OK(t, c.Flush(ctx))
}

func expectTraced(t testing.TB, c *pubsub.Client, first, last int) {
	t.Helper()
	for n := first; n <= last; n++ {
		event := is.Must(next(c))
		is.Equal(t, event.String(), fmt.Sprintf("(tick :n %d)", n))
		is.Equal(t, traceText(event.Context(ctx)), traceText(contextOfTick(n)))
	}
}

func TestEachEventKeepsItsOwnTrace(t *testing.T) {
	onBoth(t, "abc", pubsub.Config{}, func(w *world) {
		sub := w.client("sub", "c", ticks)
		picky := w.client("picky", "b", "rule some onEvent tick where n > 100 and n < 200")
		publishTraced(w, w.client("pub", "a"), 1, 700)
		expectTraced(w, picky, 101, 199)
		expectTraced(w, sub, 1, 4)
		is.Equal(w, sub.Unread(), true)
		expectTraced(w, sub, 4, 7)

		// The backlog moves, and is taken up in the middle of a batch.
		is.OK(w, sub.MoveOut(ctx))
		is.OK(w, sub.MoveIn(ctx, w.at("b")))
		expectTraced(w, sub, 8, 700)
	})
}

func TestLongTracesDoNotOverrunASubscriber(t *testing.T) {
	onBoth(t, "a", pubsub.Config{}, func(w *world) {
		const count = 5000 // Their traces fill more than two windows.
		sub := w.client("sub", "a", ticks)
		pub := w.client("pub", "a")
		traced := object.WithTrace(ctx, parentOf(1), "a="+strings.Repeat("x", 500))
		for n := range count {
			is.OK(w, pub.Send(traced, Tick{N: n}))
		}
		is.OK(w, pub.Flush(ctx))
		for range count {
			is.Equal(w, traceText(is.Must(next(sub)).Context(ctx)), traceText(traced))
		}
	})
}

func TestADurableObjectsEventHasItsHandlersTrace(t *testing.T) {
	onBoth(t, "ab", pubsub.Config{}, func(w *world) {
		sub := w.client("sub", "b", ticks)
		c := addClock(w.clockStore("a"))
		for n := 1; n <= 4; n++ {
			is.Must(advanceOp.Call(contextOfTick(n), c, advance{By: 1}))
		}
		expectTraced(w, sub, 1, 4)
	})
}

func TestPlainAgentsGetTracesOnlyOnceTheyHaveSentOne(t *testing.T) {
	onBoth(t, "a", pubsub.Config{}, func(w *world) {
		sub := w.client("sub", "a", ticks)
		ignorant := w.agent("ignorant", "a")
		ignorant.Send("(subscribe :receiver dispatcher :reply-with s :content (tick . *))")
		ignorant.Receive()
		aware := w.agent("aware", "a")
		aware.Send(fmt.Sprintf("(subscribe :receiver dispatcher :reply-with s :traceparent %q :content (tick . *))", parentOf(99)))
		aware.Receive()
		ticketed := w.agent("ticketed", "a")
		ticketed.Send(fmt.Sprintf("(achieve :receiver dispatcher :reply-with m :traceparent %q :content (move-in))", parentOf(99)))
		var ticket pubsub.Ticket
		is.OK(w, kqml.Unmarshal(ticketed.Receive().Content(), &ticket))
		ticketed.Send(fmt.Sprintf("(achieve :receiver dispatcher :reply-with s :content (subscribe :client %q :move %d :filter (tick . *)))", ticket.Client, ticket.Move))
		ticketed.Receive()

		const cause = ` :bond-cause "0123456789abcdef-0123456789abcdef"`
		pub := w.agent("pub", "a")
		for text, want := range map[string]string{
			`tell :traceparent "P"` + cause + ` :content (tick :n 1)`:                                           parentOf(1),
			`tell :traceparent "bad" :content (tick :n 1)`:                                                      "",
			`achieve :traceparent "P" :content (publish :events ((tick :n 1)))`:                                 parentOf(1),
			`achieve :content (publish :events ((tick :n 1)) :traces ((:index 0 :traceparent "P")))`:            parentOf(1),
			`achieve :content (publish :events ((tick :n 1)) :traces ((:traceparent "bad") (:index -1)))`:       "",
			`achieve :content (publish :events ((tick :n 1)) :traces ((:index 7 :traceparent "P") (:index 0)))`: "",
		} {
			pub.Send("(" + strings.ReplaceAll(text, `"P"`, `"`+parentOf(1)+`"`) + " :receiver dispatcher :reply-with p)")
			is.Equal(w, pub.Receive().Verb(), kqml.Tell)
			parent, _ := object.TraceOf(is.Must(next(sub)).Context(ctx))
			is.Equal(w, parent, want)
			is.Equal(w, tracing.Of(aware.Receive()), tracing.Context{Parent: want})
			// The second has not asked for traces in its deliveries, and might not understand them.
			for _, m := range []kqml.Message{ignorant.Receive(), ticketed.Receive()} {
				if strings.Contains(m.String(), ":trace") || strings.Contains(m.String(), tracing.CauseParam) {
					w.Errorf("an agent was sent %s", m)
				}
			}
		}
	})
}

func TestPublishingAndReceivingHaveSpans(t *testing.T) {
	inWorld(t, "ab", pubsub.Config{}, func(w *world) {
		spans := tracetest.NewSpanRecorder()
		tracer := telemetry.With(trace.NewTracerProvider(trace.WithSpanProcessor(spans)))
		pub := is.Must(pubsub.Connect(ctx, w.Start(object.Config{Name: "pub", Tracing: tracer}), at("a")))
		sub := is.Must(pubsub.Connect(ctx, w.Start(object.Config{Name: "sub", Tracing: tracer}), at("b")))
		is.OK(w, sub.Subscribe(ctx, ticks))
		is.OK(w, pub.Publish(contextOfTick(1), Tick{N: 1}))
		parent, _ := object.TraceOf(is.Must(next(sub)).Context(ctx))
		synctest.Wait()

		var got []string
		last := parentOf(1)
		for _, s := range spans.Ended() {
			got = append(got, s.SpanKind().String()+" "+s.Name())
			is.Equal(w, fmt.Sprintf("00-%s-%s-01", s.Parent().TraceID(), s.Parent().SpanID()), last)
			last = fmt.Sprintf("00-%s-%s-01", s.SpanContext().TraceID(), s.SpanContext().SpanID())
		}
		is.Equal(w, got, []string{"producer send pubsub/publish", "consumer process pubsub/receive"})
		is.Equal(w, parent, last)
	})
}

// The fixture is of dispatcher a. Its client has ticks 1 to 4 waiting, with their traces. Never rewrite it.
func TestFormat4Opens(t *testing.T) {
	dir, ticket := copyOfFixture(t, "testdata/format-4")
	inWorld(t, "a", pubsub.Config{Dir: dir}, func(w *world) {
		sub := pubsub.NewClient(w.start("sub"), pubsub.ClientConfig{Ticket: ticket})
		is.OK(w, sub.MoveIn(ctx, at("a")))
		expectTraced(w, sub, 1, 4)
	})
}

func TestTracesOutliveARestart(t *testing.T) {
	config := pubsub.Config{Dir: t.TempDir()}
	inWorld(t, "a", config, func(w *world) {
		sub := w.client("sub", "a", ticks)
		is.OK(w, sub.MoveOut(ctx))
		publishTraced(w, w.client("pub", "a"), 1, 4)
		is.OK(w, w.exes["a"].Close())
		w.dispatcher("a", config)
		is.OK(w, sub.MoveIn(ctx, at("a")))
		expectTraced(w, sub, 1, 4)
	})
}
