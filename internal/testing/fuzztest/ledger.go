package fuzztest

import (
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/bondkqml/bond/kqml"
)

// A ledger counts the answers to each question.
type ledger struct {
	mu   sync.Mutex
	owed map[question]int

	// excused has every label. It is true for one that was spoilt beyond its first link, as a
	// relay passes on however many answers it gets, or whose false :sender sends them in a circle.
	excused map[string]bool
}

type question struct{ from, to, label string }

func labelOf(m kqml.Value, key string) string { return strings.ToLower(m.Get(key).String()) }

// note takes a message and what is sent in its place. It returns false for one answer too many.
func (l *ledger) note(from, to string, m kqml.Message, sent []kqml.Value, lasting []string) (ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	answered := question{to, from, labelOf(m.Value(), kqml.InReplyTo)}
	owed, asked := l.owed[answered]
	asked = asked && isAnswer(m)
	if asked {
		l.owed[answered]--
	}
	ok = !asked || owed > 0 || l.excused[answered.label]
	for _, v := range sent {
		spoilt := len(sent) > 1 || v != m.Value()
		if spoilt {
			l.excused[labelOf(v, kqml.InReplyTo)] = true
		}
		if label := labelOf(v, kqml.ReplyWith); label != "" {
			excused, known := l.excused[label]
			l.excused[label] = excused || spoilt && (known || v.Get(kqml.Sender) != m.Get(kqml.Sender))
			l.owed[question{from, to, label}] += answersTo(v, lasting)
		}
	}
	return ok
}

func isOneOf(v kqml.Value, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(v.Text(), word) })
}

func isAnswer(m kqml.Message) bool {
	return isOneOf(m.Value().At(0), kqml.Tell, kqml.Reply, kqml.Error, kqml.Sorry, kqml.Deny)
}

func isQuestion(m kqml.Value) bool {
	return isOneOf(m.At(0), "ask", kqml.AskOne, kqml.AskAll, kqml.AskIf, kqml.Achieve, kqml.Request, kqml.Insert, kqml.DeleteOne, kqml.DeleteAll)
}

// answersTo says how many a message may have. One without a receiver goes to every subscriber, and
// request may stand for stream-all.
func answersTo(m kqml.Value, lasting []string) int {
	receiver := m.Get(kqml.Receiver)
	if !isQuestion(m) || m.At(0).Is(kqml.Request) || receiver.IsZero() || receiver.Is("nil") || isOneOf(receiver, lasting...) || isOneOf(m.Get(kqml.Content).At(0), lasting...) {
		return math.MaxInt16
	}
	return 1
}
