package pubsub_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/pubsub"
)

func TestPlainAgents(t *testing.T) {
	inWorld(t, "ab", pubsub.Config{}, func(w *world) { w.Play("testdata/agents.txt", at("a")) })
}

func TestPlainAgentsMeetClientsAtOtherDispatchers(t *testing.T) {
	inWorld(t, "ab", pubsub.Config{Limits: pubsub.Limits{Backlog: 1 << 20}}, func(w *world) {
		agent, c := w.Dial("agent", at("a")), w.client("c", "b", "(tock . *)")
		agent.Send("(subscribe :receiver dispatcher :reply-with s :content (tick . *))")
		agent.Receive()
		agent.Send("(tell :receiver dispatcher :content (tock :n 1))")
		expect(w, c, 1, 1)

		const count = 1000
		publish(w, c, 1, count, 10_000)
		time.Sleep(time.Second)
		gaps := 0
		for n := int64(0); n < count; {
			if m := agent.Receive(); m.Get(kqml.Ontology).Is("pubsub") {
				lost, _ := m.Content().Get("count").Int()
				n, gaps = n+lost, gaps+1
			} else {
				n++
				is.Equal(w, m.Content().Get("n").String(), fmt.Sprint(n))
			}
		}
		is.Equal(w, gaps > 0, true)
		is.OK(w, agent.Close())
		time.Sleep(time.Minute)
		is.Equal(w, w.overview("a").Clients, 0)
	})
}

// A talker is an agent that moves, in the words that docs/pubsub.md gives.
type talker struct {
	*world
	*objecttest.Agent
	hide *strings.Replacer // the random words
}

func (t talker) says(label, content string, answers ...string) {
	t.Helper()
	t.Send("(achieve :receiver dispatcher :reply-with " + label + " :content " + content + ")")
	for _, want := range answers {
		is.Equal(t.T, t.hide.Replace(t.Receive().String()), want)
	}
}

func TestAnyAgentCanMove(t *testing.T) {
	inWorld(t, "ab", pubsub.Config{}, func(w *world) {
		first := w.Dial("agent", at("a"))
		first.Send("(achieve :receiver dispatcher :reply-with in :content (move-in))")
		welcome := first.Receive()
		client, token := welcome.Content().Get("client").String(), welcome.Content().Get("token").String()
		hide, me := strings.NewReplacer(client, "C", token, "T"), ":client "+client
		is.Equal(w, hide.Replace(welcome.String()),
			`(ready :sender dispatcher :in-reply-to in :content (:client C :token T :home "a" :move 1 :received 0 :published 0 :subscriptions ()))`)

		const done = "(tell :sender dispatcher :in-reply-to q :content ())"
		a, b := talker{w, first, hide}, talker{w, w.Dial("agent", at("b")), hide}
		a.says("q", "(subscribe "+me+" :move 1 :filter (tick . *))", done)
		a.says("q", "(publish "+me+" :move 1 :first 1 :events ((tick :n 1) (tick :n 2)))",
			"(tell :sender dispatcher :in-reply-to in :content (events :first 1 :publisher C :events ((tick :n 1) (tick :n 2))))", done)
		a.says("q", "(move-out "+me+" :move 1 :received 1)", done, "(eos :sender dispatcher :in-reply-to in)")
		a.says("q", "(publish :events ((tick :n 3)))", done)

		b.says("in", "(move-in "+me+" :token "+token+" :home a :move 1 :received 1)",
			`(ready :sender dispatcher :in-reply-to in :content (:client C :token T :home "b" :move 3 :received 1 :published 2 :subscriptions ("(tick . *)")))`,
			"(tell :sender dispatcher :in-reply-to in :content (events :first 2 :publisher C :events ((tick :n 2))))",
			`(tell :sender dispatcher :in-reply-to in :content (events :first 3 :publisher "" :events ((tick :n 3))))`)
		b.says("q", "(publish "+me+" :move 3 :first 2 :events ((tick :n 2)))", done)
		b.says("q", "(acknowledge "+me+" :move 3 :received 3)", done)
		thief := talker{w, w.Dial("thief", at("b")), hide}
		thief.says("q", "(end "+me+" :move 3)")
		is.Equal(w, thief.Receive().Get("code").String(), "moved")
		b.says("q", "(unsubscribe "+me+" :move 3 :filter (tick . *))", done)
		b.says("q", "(end "+me+" :move 3)", done, "(eos :sender dispatcher :in-reply-to in)")
	})
}
