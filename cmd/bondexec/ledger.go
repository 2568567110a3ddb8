package main

import (
	"slices"
	"strings"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A ledger holds the answers that send is still owed, by folded label and
// oldest first.
type ledger map[string][]debt

type debt uint8

const (
	oneAnswer debt = iota
	stream
	subscription
)

func labelOf(v kqml.Value) string {
	if v.Is("nil") {
		return ""
	}
	return strings.ToLower(v.String())
}

func isAny(m kqml.Message, verbs ...string) bool { return slices.ContainsFunc(verbs, m.Is) }

func (l ledger) sent(m kqml.Message) {
	replyWith := m.Get(kqml.ReplyWith)
	label := labelOf(replyWith)
	switch {
	case m.Is(kqml.Discard):
		if label = labelOf(m.Get(kqml.InReplyTo)); len(l[label]) > 0 && l[label][0] != oneAnswer {
			l.settle(label)
		}
	case isAny(m, kqml.Register, kqml.Unregister) || replyWith.Is("nil"):
	case m.Is(kqml.Subscribe):
		l[label] = append(l[label], subscription)
	case m.Is(kqml.StreamAll):
		l[label] = append(l[label], stream)
	case label != "" || isAny(m, "ask", kqml.AskOne, kqml.AskAll, kqml.AskIf):
		l[label] = append(l[label], oneAnswer)
	}
}

func (l ledger) received(m kqml.Message) {
	label := labelOf(m.Get(kqml.InReplyTo))
	if len(l[label]) > 0 && (l[label][0] == oneAnswer || m.Is(kqml.EOS) || object.ErrorOf(m) != nil) {
		l.settle(label)
	}
}

func (l ledger) settle(label string) {
	if l[label] = l[label][1:]; len(l[label]) == 0 {
		delete(l, label)
	}
}

func (l ledger) subscribed() bool {
	for _, debts := range l {
		if slices.Contains(debts, subscription) {
			return true
		}
	}
	return false
}
