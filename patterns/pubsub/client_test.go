package pubsub_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/pubsub"
)

func TestStructsAndValuesMeetRulesAndPatterns(t *testing.T) {
	type StockQuote struct {
		Symbol string
		Price  float64
	}
	onBoth(t, "ab", pubsub.Config{}, func(w *world) {
		const cheap = "rule cheap onAgvent stock-quote where (price > 250 and price < 370)"
		sub, pub := w.client("sub", "a", cheap, `(stock-quote &key :symbol "X")`), w.client("pub", "b")
		for _, e := range []any{StockQuote{"A", 250}, &StockQuote{"X", 300}, event("(stock-quote)"), event("(STOCK-QUOTE :price 251)"), StockQuote{"X", 1}} {
			is.OK(w, pub.Publish(ctx, e))
		}
		first, quote := is.Must(next(sub)), StockQuote{}
		is.OK(w, first.Decode(&quote))
		is.Equal(w, []any{first.Type(), first.Publisher, quote}, []any{"stock-quote", pub.Ticket().Client, StockQuote{"X", 300}})
		is.Equal(w, is.Must(next(sub)).String(), "(STOCK-QUOTE :price 251)")
		is.Equal(w, is.Must(next(sub)).Content.Get("price").String(), "1")

		is.OK(w, sub.Unsubscribe(ctx, `(STOCK-QUOTE &key :symbol "X")`))
		is.Equal(w, sub.Subscriptions(), []string{cheap})
		is.OK(w, pub.Publish(ctx, StockQuote{"X", 2}))
		is.OK(w, pub.Publish(ctx, StockQuote{"X", 301}))
		is.Equal(w, is.Must(next(sub)).Content.Get("price").String(), "301")
	})
}

func TestANetworkIsWholeAsSoonAsItsLastDispatcherIsHosted(t *testing.T) {
	inWorld(t, "", pubsub.Config{}, func(w *world) {
		w.SetFaults(objecttest.Faults{MinDelay: 20 * time.Millisecond, MaxDelay: 40 * time.Millisecond})
		w.dispatcher("a", pubsub.Config{})
		w.dispatcher("b", pubsub.Config{Neighbors: []string{at("a")}})
		w.dispatcher("c", pubsub.Config{Neighbors: []string{at("b")}})
		sub, pub := is.Must(pubsub.Connect(ctx, w.exes["a"], "")), is.Must(pubsub.Connect(ctx, w.exes["c"], ""))
		is.OK(w, sub.Subscribe(ctx, ticks))
		publish(w, pub, 1, 1, 0)
		expect(w, sub, 1, 1)
	})
}

func TestWhatCannotBeSentIsExplained(t *testing.T) {
	onBoth(t, "a", pubsub.Config{}, func(w *world) {
		c := w.client("c", "a", "*")
		is.Failure(w, c.Subscribe(ctx, "rule r onEvent t where a >"), object.ErrBadArgument, "column 27")
		for _, bad := range []any{nil, 3, (*Tick)(nil), struct{ A int }{}, kqml.Value{}, event("()"), event("tick"), event("(tick 1 2)"), event("(tick :n)"), event(`("t" :n 1)`)} {
			is.Failure(w, c.Publish(ctx, bad), object.ErrBadArgument)
		}
		is.Failure(w, c.Publish(ctx, Tick{Pad: strings.Repeat("x", 1<<20)}), object.ErrLimit, "too large")
		is.Failure(w, c.Publish(ctx, event("(t :v %s%s)", strings.Repeat("(", 64), strings.Repeat(")", 64))), object.ErrLimit, "too deeply")
		publish(w, c, 1, 1, 0)
		expect(w, c, 1, 1)

		is.Failure(w, is.Err(pubsub.Connect(ctx, w.exes["c"], "")), object.ErrUnknownReceiver, "no dispatcher")
		is.Failure(w, pubsub.Host(w.exes["a"], pubsub.Config{}), object.ErrNameTaken)
		is.Mentions(w, pubsub.Host(w.exes["c"], pubsub.Config{Limits: pubsub.Limits{Age: -1}}).Error(), "negative")
	})
}

func TestTheLargestEventsCrossEveryPath(t *testing.T) {
	onBoth(t, "abc", pubsub.Config{}, func(w *world) {
		sub, pub := w.client("sub", "a", ticks), w.client("pub", "b")
		deep := event("(tick :n 13 :v %s%s)", strings.Repeat("(", 63), strings.Repeat(")", 63))
		simulated := w.nats == "" // where events also have to be fetched, and handed over
		if simulated {
			w.Partition("b", "pub")
		}
		publish(w, pub, 1, 12, 1<<20-30)
		is.OK(w, pub.Publish(ctx, deep))
		if simulated {
			time.Sleep(30 * time.Second)
			w.Heal()
		}
		expect(w, sub, 1, 1)
		if simulated {
			time.Sleep(5 * time.Second)
		}
		is.OK(w, sub.MoveIn(ctx, w.at("c")))
		expect(w, sub, 2, 12)
		is.Equal(w, is.Must(next(sub)).Content, deep)
	})
}

func TestAClientInTheDispatchersOwnExecutable(t *testing.T) {
	onBoth(t, "ab", pubsub.Config{}, func(w *world) {
		c := is.Must(pubsub.Connect(ctx, w.exes["a"], ""))
		is.OK(w, c.Subscribe(ctx, ticks))
		publish(w, c, 1, 5000, 1000)
		expect(w, c, 1, 4000)
		is.OK(w, c.MoveIn(ctx, w.at("b")))
		expect(w, c, 4001, 4500)
		is.OK(w, c.MoveIn(ctx, ""))
		expect(w, c, 4501, 5000)
		is.OK(w, c.Close(ctx))
		is.Eventually(w, "it has gone", func() bool { return w.overview("a").Clients == 0 })
	})
}

func TestClientsThatMoveAndDropGetEachEventOnce(t *testing.T) {
	count := is.Scaled(300, 600)
	onBoth(t, "abcd", pubsub.Config{}, func(w *world) {
		sub, pub := w.client("sub", "a", ticks, "rule some onEvent tick where n > 100"), w.client("pub", "d")
		if w.nats == "" {
			w.SetFaults(objecttest.Faults{MaxDelay: 20 * time.Millisecond})
		}
		// roam does one thing at each step, and sometimes moves, or has links cut.
		roam := func(host string, c *pubsub.Client, step func(n int)) {
			dice := rand.New(rand.NewPCG(uint64(host[0]), 0))
			somewhere := func() string { return string(rune('a' + dice.IntN(4))) }
			for n := 1; n <= count; n++ {
				step(n)
				time.Sleep(time.Duration(dice.IntN(10)) * time.Millisecond)
				switch dice.IntN(40) {
				case 0:
					is.OK(w, c.MoveOut(ctx))
					fallthrough
				case 1:
					url := w.at(somewhere())
					w.insist(func() error { return c.MoveIn(ctx, url) })
				case 2:
					w.cut(host, c.Ticket().Home)
				case 3:
					w.cut(somewhere(), somewhere())
				}
			}
		}
		var publishing sync.WaitGroup
		publishing.Go(func() {
			roam("pub", pub, func(n int) { is.OK(w, pub.Send(ctx, Tick{N: n})) })
			is.OK(w, pub.Close(ctx))
		})
		roam("sub", sub, func(n int) { expect(w, sub, n, n) })
		publishing.Wait()
		expectNoMore(w, sub, sub)
	})
}

func TestAnAnswerNeverOvertakesItsQuestion(t *testing.T) {
	inWorld(t, "abc", pubsub.Config{}, func(w *world) {
		asker, answerer, witness := w.client("asker", "a"), w.client("answerer", "b", "(question . *)"), w.client("witness", "c", "(question . *)", "(answer . *)")
		w.Partition("c", "witness")
		time.Sleep(30 * time.Second) // the links are given up
		is.OK(w, asker.Publish(ctx, event("(question)")))
		is.Must(next(answerer))
		is.OK(w, answerer.Publish(ctx, event("(answer)")))
		w.Partition("a", "asker")
		time.Sleep(20 * time.Second)
		is.Equal(w, w.overview("c").Waiting[0].Held > 0, true)
		w.Heal()
		is.Equal(w, []string{is.Must(next(witness)).Type(), is.Must(next(witness)).Type()}, []string{"question", "answer"})
	})
}

func TestAnswersFollowTheirQuestionsEverywhere(t *testing.T) {
	const count = 200
	onBoth(t, "abc", pubsub.Config{}, func(w *world) {
		asker, answerer, witness := w.client("asker", "a"), w.client("answerer", "b", "(question . *)"), w.client("witness", "c", "*")
		for n := range count {
			is.OK(w, asker.Send(ctx, event("(question :n %d)", n)))
			is.OK(w, answerer.Send(ctx, event("(answer :n %s)", is.Must(next(answerer)).Content.Get("n"))))
		}
		asked := map[string]bool{}
		for range 2 * count {
			e := is.Must(next(witness))
			n := e.Content.Get("n").String()
			is.Equal(w, asked[n], e.Type() == "answer")
			asked[n] = true
		}
	})
}

func TestOnlyTheLatestTrueTicketMovesIn(t *testing.T) {
	onBoth(t, "abc", pubsub.Config{}, func(w *world) {
		sub, other := w.client("sub", "a", ticks), w.start("other")
		try := func(ticket pubsub.Ticket, where string) error {
			return pubsub.NewClient(other, pubsub.ClientConfig{Ticket: ticket}).MoveIn(ctx, w.at(where))
		}
		stale := sub.Ticket()
		is.OK(w, sub.MoveIn(ctx, w.at("b")))
		publish(w, sub, 1, 3, 0)
		forged, early, greedy, nobody := sub.Ticket(), sub.Ticket(), sub.Ticket(), sub.Ticket()
		forged.Token, early.Move, greedy.Received, nobody.Client = "guess", early.Move+5, 4, "nobody"
		for _, where := range []string{"a", "b", "c"} {
			is.Failure(w, try(stale, where), pubsub.ErrStale)
			is.Failure(w, try(forged, where), object.ErrDenied, "token")
			is.Failure(w, try(early, where), object.ErrDenied, "has not made")
			is.Failure(w, try(greedy, where), object.ErrBadArgument)
			is.Failure(w, try(nobody, where), pubsub.ErrExpired)
		}
		expect(w, sub, 1, 1)

		heir := pubsub.NewClient(other, pubsub.ClientConfig{Ticket: sub.Ticket()})
		is.OK(w, heir.MoveIn(ctx, w.at("c")))
		is.Equal(w, heir.Subscriptions(), []string{ticks})
		expect(w, heir, 2, 3)
		is.Eventually(w, "the first is turned out", func() bool { return errors.Is(is.Err(next(sub)), pubsub.ErrStale) })
	})
}

func TestAMoveThatFailsLosesNothing(t *testing.T) {
	onBoth(t, "ab", pubsub.Config{}, func(w *world) {
		var saved pubsub.Ticket
		var full error
		sub := pubsub.NewClient(w.start("sub"), pubsub.ClientConfig{Save: func(ticket pubsub.Ticket) error {
			if full == nil {
				saved = ticket
			}
			return full
		}})
		is.OK(w, sub.MoveIn(ctx, w.at("a")))
		is.OK(w, sub.Subscribe(ctx, ticks))
		publish(w, w.client("pub", "b"), 1, 3, 0)
		expect(w, sub, 1, 1)
		is.OK(w, sub.MoveOut(ctx))
		is.Equal(w, saved.Received, 1)

		heal := w.cutOff("a")
		is.Failure(w, sub.MoveIn(ctx, w.at("a")), object.ErrUnreachable)
		if w.nats == "" { // JetStream has no need of the last dispatcher
			is.Failure(w, sub.MoveIn(ctx, at("b")), object.ErrUnreachable, "cannot reach a")
		}
		is.Failure(w, sub.Subscribe(ctx, "*"), object.ErrUnreachable, "moved out")
		heal()
		full = errors.New("the disk is full")
		is.Failure(w, sub.MoveIn(ctx, w.at("b")), full)

		heir := pubsub.NewClient(w.exes["sub"], pubsub.ClientConfig{Ticket: saved})
		w.insist(func() error { return heir.MoveIn(ctx, w.at("a")) })
		expect(w, heir, 2, 3)
	})
}

func TestEventsWaitInAPublisherThatIsCutOff(t *testing.T) {
	onBoth(t, "ab", pubsub.Config{}, func(w *world) {
		sub, pub := w.client("sub", "a", ticks), w.client("pub", "a")
		heal := w.cutOff("pub")
		short, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		is.Failure(w, pub.Publish(short, Tick{N: 1}), object.ErrTimeout)
		is.OK(w, pub.MoveOut(short))
		is.OK(w, pub.Send(ctx, Tick{N: 2}))
		heal()
		is.OK(w, pub.MoveIn(ctx, w.at("b")))
		is.OK(w, pub.Flush(ctx))
		expect(w, sub, 1, 2)
		expectNoMore(w, pub, sub)

		w.cutOff("pub")
		is.OK(w, pub.Send(ctx, Tick{N: 3}))
		is.Failure(w, pub.Close(short), object.ErrTimeout, "the last 1 events")
		is.Failure(w, pub.Send(ctx, Tick{N: 4}), object.ErrClosed)
	})
}

func TestCloseEndsTheClientAndItsGroups(t *testing.T) {
	inWorld(t, "ab", pubsub.Config{}, func(w *world) {
		sub := w.client("sub", "a", ticks)
		is.Equal(w, w.overview("b").Groups, 1)
		is.OK(w, sub.Close(ctx))
		is.OK(w, sub.Close(ctx))
		is.Failure(w, is.Err(next(sub)), object.ErrClosed)
		time.Sleep(time.Second)
		is.Equal(w, []int{w.overview("a").Clients, w.overview("b").Groups, len(inside.Executable(w.exes["sub"]).Links())}, []int{0, 0, 0})
	})
}

func TestCloseEndsAClientWhoseContextHasEnded(t *testing.T) {
	inWorld(t, "ab", pubsub.Config{}, func(w *world) {
		sub := w.client("sub", "a", ticks)
		ended, cancel := context.WithCancel(ctx)
		cancel()
		w.SetFaults(objecttest.Faults{MinDelay: 100 * time.Millisecond, MaxDelay: 100 * time.Millisecond})
		var moving sync.WaitGroup
		moving.Go(func() { is.OK(w, sub.MoveIn(ctx, at("b"))) })
		time.Sleep(time.Millisecond)
		is.Failure(w, sub.Close(ended), context.Canceled)
		moving.Wait()
		is.OK(w, sub.Close(ended))
		is.Equal(w, w.overview("b").Clients, 0)

		away := w.client("away", "a")
		is.OK(w, away.MoveOut(ctx))
		is.OK(w, away.Send(ctx, Tick{}))
		is.Failure(w, away.Close(ctx), object.ErrUnreachable, "the last 1 events")
	})
}

func TestLostDeliveryComesAgain(t *testing.T) {
	inWorld(t, "a", pubsub.Config{}, func(w *world) {
		subscriber, publisher := w.client("s", "a", ticks), is.Must(pubsub.Connect(ctx, w.exes["a"], ""))
		w.SetFaults(objecttest.Faults{Loss: 1})
		publish(w, publisher, 1, 1, 0)
		synctest.Wait()
		w.SetFaults(objecttest.Faults{})
		publish(w, publisher, 2, 2, 0)
		expect(w, subscriber, 1, 2)
	})
}

func TestAnUnreadEventComesAgain(t *testing.T) {
	onBoth(t, "ab", pubsub.Config{}, func(w *world) {
		c := w.client("c", "a", ticks)
		is.Equal(w, c.Unread(), false)
		publish(w, c, 1, 3, 0)
		expect(w, c, 1, 2)
		is.Equal(w, []bool{c.Unread(), c.Unread()}, []bool{true, false})
		expect(w, c, 2, 2)
		c.Unread()
		is.OK(w, c.MoveIn(ctx, w.at("b")))
		expect(w, c, 2, 3)
		is.OK(w, c.MoveOut(ctx))
		is.Equal(w, c.Unread(), false)
	})
}
