package main

import (
	"slices"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A pendingAnswers holds the answers that send is still owed, by folded label and
// oldest first.
type pendingAnswers map[string][]answerKind

type answerKind uint8

const (
	oneAnswer answerKind = iota
	stream
	subscription
)

func labelOf(v kqml.Value) string {
	if v.Is("nil") {
		return ""
	}
	return fold.Case(v.String())
}

func isAny(m kqml.Message, verbs ...string) bool { return slices.ContainsFunc(verbs, m.Is) }

func (l pendingAnswers) sent(m kqml.Message) {
	replyWith := m.Get(kqml.ReplyWith)
	label := labelOf(replyWith)
	switch {
	case m.Is(kqml.Discard):
		label = labelOf(m.Get(kqml.InReplyTo))
		if len(l[label]) > 0 && l[label][0] != oneAnswer {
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

func (l pendingAnswers) received(m kqml.Message) {
	label := labelOf(m.Get(kqml.InReplyTo))
	if len(l[label]) == 0 {
		return
	}
	isLast := l[label][0] == oneAnswer || m.Is(kqml.EOS) || object.ErrorOf(m) != nil
	if isLast {
		l.settle(label)
	}
}

func (l pendingAnswers) settle(label string) {
	l[label] = l[label][1:]
	if len(l[label]) == 0 {
		delete(l, label)
	}
}

func (l pendingAnswers) subscribed() bool {
	for _, kinds := range l {
		if slices.Contains(kinds, subscription) {
			return true
		}
	}
	return false
}
