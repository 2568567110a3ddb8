package pubsub_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/pubsub"
)

func TestPlainAgents(t *testing.T) {
	const script = "testdata/agents.txt"
	onBoth(t, "ab", pubsub.Config{}, func(w *world) {
		if w.nats == "" {
			w.Play(script, at("a"))
			return
		}
		agents := map[string]*objecttest.Agent{"ann": w.agent("ann", "a"), "bob": w.agent("bob", "b"), "cat": w.agent("cat", "a")}
		var expected []string // by one agent after one step, in any order: each subscription has its own pace
		lines := strings.Split(string(is.Must(os.ReadFile(script))), "\n")
		for i, line := range lines {
			switch {
			case line == "" || line[0] == ';' || strings.Contains(line, "dispatcher.peers"):
			case line[3:] == "> close":
				is.OK(w, agents[line[:3]].Close())
			case line[3] == '>':
				agents[line[:3]].Send(line[5:])
			case strings.HasPrefix(lines[i+1], line[:4]):
				expected = append(expected, line[5:])
			default:
				receive(w, agents[line[:3]], strings.NewReplacer(), append(expected, line[5:]))
				expected = nil
			}
		}
	})
}

// receive takes the messages in order, except on NATS.
func receive(w *world, a *objecttest.Agent, hide *strings.Replacer, want []string) {
	w.Helper()
	var got []string
	for range want {
		got = append(got, hide.Replace(a.Receive().String()))
	}
	if w.nats != "" {
		slices.Sort(got)
		slices.Sort(want)
	}
	is.Equal(w, got, want)
}

func TestPlainAgentsMeetClientsAtOtherDispatchers(t *testing.T) {
	onBoth(t, "ab", pubsub.Config{Limits: pubsub.Limits{Backlog: 1 << 20}}, func(w *world) {
		agent, c := w.agent("agent", "a"), w.client("c", "b", "(tock . *)")
		agent.Send("(subscribe :receiver dispatcher :reply-with s :content (tick . *))")
		agent.Receive()
		agent.Send("(tell :receiver dispatcher :content (tock :n 1))")
		expect(w, c, 1, 1)
		// A cluster counts all that it has trimmed, so the agent must first be past the tock.
		publish(w, c, 0, 0, 0)
		agent.Receive()

		const count = 2000
		publish(w, c, 1, count, 10_000)
		if w.nats == "" {
			synctest.Wait()
		}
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
		is.Eventually(w, "it has gone", func() bool { return w.overview("a").Clients == 0 })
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
	receive(t.world, t.Agent, t.hide, answers)
}

func TestAnyAgentCanMove(t *testing.T) {
	onBoth(t, "ab", pubsub.Config{}, func(w *world) {
		first := w.agent("agent", "a")
		first.Send("(achieve :receiver dispatcher :reply-with in :content (move-in))")
		welcome := first.Receive()
		client, token := welcome.Content().Get("client").String(), welcome.Content().Get("token").String()
		hide, me := strings.NewReplacer(client, "C", token, "T"), ":client "+client
		is.Equal(w, hide.Replace(welcome.String()),
			`(ready :sender dispatcher :in-reply-to in :content (:client C :token T :home "a" :move 1 :received 0 :published 0 :subscriptions ()))`)

		const done = "(tell :sender dispatcher :in-reply-to q :content ())"
		a, b := talker{w, first, hide}, talker{w, w.agent("agent", "b"), hide}
		a.says("q", "(subscribe "+me+" :move 1 :filter (tick . *))", done)
		a.says("q", "(publish "+me+" :move 1 :first 1 :events ((tick :n 1) (tick :n 2)))",
			"(tell :sender dispatcher :in-reply-to in :content (events :first 1 :publisher C :events ((tick :n 1) (tick :n 2))))", done)
		a.says("q", "(move-out "+me+" :move 1 :received 1)", done, "(eos :sender dispatcher :in-reply-to in)")
		a.says("q", "(publish :events ((tick :n 3)))", done)

		move := " :move 3" // a hand-over takes a number too
		if w.nats != "" {
			move = " :move 2"
		}
		b.says("in", "(move-in "+me+" :token "+token+" :home a :move 1 :received 1)",
			`(ready :sender dispatcher :in-reply-to in :content (:client C :token T :home "b"`+move+` :received 1 :published 2 :subscriptions ("(tick . *)")))`,
			"(tell :sender dispatcher :in-reply-to in :content (events :first 2 :publisher C :events ((tick :n 2))))",
			`(tell :sender dispatcher :in-reply-to in :content (events :first 3 :publisher "" :events ((tick :n 3))))`)
		b.says("q", "(publish "+me+move+" :first 2 :events ((tick :n 2)))", done)
		b.says("empty", "(publish "+me+move+" :first 9 :events ())")
		is.Equal(w, b.Receive().Get(kqml.InReplyTo).String(), "empty")
		b.says("q", "(acknowledge "+me+move+" :received 3)", done)
		thief := talker{w, w.agent("thief", "b"), hide}
		thief.says("q", "(end "+me+move+")")
		is.Equal(w, thief.Receive().Get("code").String(), "moved")
		b.says("q", "(unsubscribe "+me+move+" :filter (tick . *))", done)
		b.says("q", "(end "+me+move+")", done, "(eos :sender dispatcher :in-reply-to in)")
	})
}
