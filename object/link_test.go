package object_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

func TestBrokenLinkFailsSlotsAndHeals(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		addPuppet(w.alpha, "slow", sleeps)
		c := find(w.beta, "counter")
		watch := must(object.Watch[int](w.ctx, c, "value"))
		must(watch.Next(w.ctx))
		future := must(act.Start(w.ctx, find(w.beta, "slow"), cue{N: 1000}))
		synctest.Wait()

		w.Cut("alpha", "beta")
		within(t, 0, func() { fails(t, second(future.Next(w.ctx)), object.ErrUnreachable, "alpha") })
		check(t, object.Set(w.ctx, w.counter.Shadow(), "value", 5))
		equal(t, must(add.Call(w.ctx, c, amount{0})), 5)
		fails(t, second(watch.Next(w.ctx)), object.ErrGap)
		equal(t, must(watch.Next(w.ctx)), 5)
	})
}

func TestRestartedExecutableIsFoundAgain(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		c := find(w.beta, "counter")
		watch := must(object.Watch[int](w.ctx, c, "value"))
		must(watch.Next(w.ctx))
		check(t, w.alpha.Close())
		within(t, 50*time.Millisecond, func() {
			fails(t, second(add.Call(w.ctx, c, amount{1})), object.ErrUnreachable, "connection refused")
		})
		time.Sleep(5 * time.Minute)
		again := w.Start(object.Config{Name: "alpha"})
		time.Sleep(10 * time.Second) // it listens before it has its objects
		must(again.Add("counter", counterKind, &counter{Value: 9}))
		fails(t, second(watch.Next(w.ctx)), object.ErrGap)
		equal(t, must(watch.Next(w.ctx)), 9)
		equal(t, must(add.Call(w.ctx, c, amount{1})), 10)
	})
}

func TestShadowFollowsAName(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		near, far := find(w.alpha, "counter"), find(w.beta, "counter")
		w.counter.Remove()
		must(w.beta.Add("counter", counterKind, &counter{Value: 50}))
		equal(t, must(add.Call(w.ctx, far, amount{1})), 51)
		equal(t, must(add.Call(w.ctx, near, amount{1})), 52)
	})
}

func TestHeartbeatsNoticeSilence(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		c, agent := find(w.beta, "counter"), w.Dial("ann", w.alpha.URLs()[0])
		watch := must(object.Watch[int](w.ctx, c, "value"))
		must(watch.Next(w.ctx))
		if got, open := agent.Drain(time.Hour); len(got) > 0 || !open {
			t.Fatalf("an idle agent got %v, open %v", got, open)
		}
		must(add.Call(w.ctx, c, amount{1}))
		equal(t, must(watch.Next(w.ctx)), 1) // no gap: the idle link lived

		w.Partition("beta")
		within(t, 12*time.Second, func() { fails(t, second(add.Call(w.ctx, c, amount{1})), object.ErrUnreachable, "heartbeat") })
		w.Heal()
		must(add.Call(w.ctx, c, amount{1}))
	})
}

// foreignServer returns an agent that is not Bond, and beta's connection to it.
func foreignServer(t *testing.T, w *world, host string) (agent *objecttest.Agent, c *object.Connection) {
	l := must(w.Host(host).Listen(host + ":1"))
	defer l.Close()
	go func() { agent = objecttest.NewAgent(t, must(l.Accept())) }()
	c = must(w.beta.Connect(w.ctx, host+":1"))
	synctest.Wait()
	equal(t, agent.Receive().Verb(), kqml.Register)
	return agent, c
}

func TestSlotsWorkWithForeignAgents(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		lisp, connection := foreignServer(t, w, "lisp")
		impostor, _ := foreignServer(t, w, "impostor")
		reasoner := connection.Shadow("reasoner")

		future := must(add.Start(w.ctx, reasoner, amount{2}))
		label := lisp.Receive().Get(kqml.ReplyWith).String()
		impostor.Send("(tell :sender reasoner :in-reply-to " + label + " :content 666)")
		synctest.Wait()
		lisp.Send("(REPLY :IN-REPLY-TO Q" + label[1:] + " :CONTENT 4)")
		equal(t, must(future.Next(w.ctx)), 4)
		equal(t, status(w.beta).DeadLetters, 1)

		events := must(reasoner.Subscribe(w.ctx, kqml.MustParse("(ask-all :content (sq 4 ?y))")))
		question := lisp.Receive()
		label = question.Get(kqml.ReplyWith).String()
		equal(t, question.Get(kqml.Sender).String(), "beta")
		time.Sleep(time.Hour)
		lisp.Send("(tell :in-reply-to " + label + " :content (sq 4 16))")
		equal(t, must(events.Next(w.ctx)).Content().String(), "(sq 4 16)")
		events.Close()
		equal(t, lisp.Receive().String(), "(discard :sender beta :receiver reasoner :in-reply-to "+label+")")

		future = must(add.Start(w.ctx, reasoner, amount{2}))
		lisp.Send("(tell :in-reply-to " + lisp.Receive().Get(kqml.ReplyWith).String() + " :content don't)")
		fails(t, second(future.Next(w.ctx)), object.ErrMalformed)

		fails(t, second(w.beta.Find(w.ctx, "nobody")), object.ErrUnknownReceiver)
		connection.Close()
		if _, open := lisp.Drain(time.Second); open {
			t.Fatal("the link outlived its Connection")
		}
		fails(t, reasoner.Send(w.ctx, message("(ping)")), object.ErrClosed)
	})
}

func TestEveryAskEndsUnderFaults(t *testing.T) {
	inWorld(t, object.Limits{Wait: time.Second}, func(t *testing.T, w *world) {
		addPuppet(w.alpha, "p", sleeps)
		p, outcomes := find(w.beta, "p"), map[bool]int{}
		w.SetFaults(objecttest.Faults{MaxDelay: 600 * time.Millisecond, Loss: 0.2})
		for i := range 300 {
			if i%50 == 49 {
				w.Cut("alpha", "beta")
			}
			got, err := act.Call(w.ctx, p, cue{Text: fmt.Sprint(i)})
			outcomes[err == nil]++
			if err == nil {
				equal(t, got, fmt.Sprint(i))
			}
		}
		if outcomes[true] < 50 || outcomes[false] < 50 {
			t.Fatalf("%d answers and %d errors", outcomes[true], outcomes[false])
		}
		equal(t, status(w.beta).Slots, 1)
	})
}

func TestKeptRequestEndsWithItsLink(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		kept := make(chan context.Context, 1)
		addListener(w.alpha, "news", func(_ context.Context, r *object.Request) error {
			kept <- must(r.Keep())
			return r.Reply(message("(ready)"))
		})
		agent := w.Dial("ann", w.alpha.URLs()[0])
		agent.Send("(subscribe :receiver news :reply-with n :content all)")
		agent.Receive()
		check(t, agent.Close())
		within(t, 0, func() { <-(<-kept).Done() })
	})
}
