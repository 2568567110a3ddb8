package main

import (
	"cmp"
	"crypto/rand"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/security"
)

// A returnAddress lets agents answer send. An object answers down the connection
// that asked. An agent answers to the :sender, which reaches only a connection
// that has registered that name.
type returnAddress struct {
	label kqml.Value // label marks the registrations that send adds.
	name  kqml.Value // name is for questions that have no :sender.

	// Only the goroutine that writes uses these.
	registered map[string]bool // registered is keyed by folded name.
	chosen     kqml.Value      // chosen is the name that the input itself has registered.
}

func newReturnAddress(c *cli.Context) (*returnAddress, error) {
	unique := kqml.Word("send-" + strings.ToLower(rand.Text()[:10]))
	a := &returnAddress{label: unique, name: unique, registered: map[string]bool{}}
	if path := c.String("identity"); path != "" {
		key, err := security.LoadKey(path)
		if err != nil {
			return nil, err
		}
		if key.Name() != security.Anonymous {
			a.name = kqml.Word(key.Name()) // This is the one name that an identity may always take.
		}
	}
	return a, nil
}

// prepare returns the messages to write for m: m itself, after a registration if
// it needs one.
func (a *returnAddress) prepare(m kqml.Message) []kqml.Message {
	sender := m.Get(kqml.Sender)
	switch {
	case m.Is(kqml.Register):
		a.chosen = cmp.Or(a.chosen, m.Get(kqml.Name))
	case m.Is(kqml.Unregister):
		if a.chosen.Is(m.Get(kqml.Name).Text()) {
			a.chosen = kqml.Value{}
		}
	case !a.chosen.IsZero():
		if sender.IsZero() && len(a.registered) > 0 {
			m = m.With(kqml.Sender, a.chosen) // Otherwise the facilitator would fill in the older name.
		}
	case expectsAnswer(m):
		name := cmp.Or(sender, a.name)
		folded := fold.Case(name.String())
		if !a.registered[folded] && !strings.Contains(folded, "@") {
			a.registered[folded] = true
			register := kqml.NewMessage(kqml.Register, kqml.Value{}).With(kqml.Name, name).With(kqml.ReplyWith, a.label)
			return []kqml.Message{register, m}
		}
	}
	return []kqml.Message{m}
}

func expectsAnswer(m kqml.Message) bool {
	owed := pendingAnswers{}
	owed.sent(m)
	return len(owed) > 0
}

// refusal returns the error in m, if that answers one of the added registrations.
func (a *returnAddress) refusal(m kqml.Message) error {
	if !m.Get(kqml.InReplyTo).Is(a.label.Text()) {
		return nil
	}
	return object.ErrorOf(m)
}

// hide takes out of a reply the name that the user did not give.
func (a *returnAddress) hide(m kqml.Message) kqml.Message {
	if m.Get(kqml.Receiver).Is(a.name.Text()) {
		return m.With(kqml.Receiver, kqml.Value{})
	}
	return m
}
