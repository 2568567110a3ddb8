// Package envelope reads and writes the parts of a message that say where it goes and what it
// answers. It has no state.
package envelope

import (
	"cmp"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/kqml"
)

// PropertyAccess names the subprotocol of get and set, which every object speaks.
const PropertyAccess = "property-access"

// KeyParam gives a message's idempotency key. Package once reads it.
const KeyParam = ":idempotency-key"

// An Envelope is a message with the parts that routing needs picked out.
type Envelope struct {
	Message                                     kqml.Message
	Sender, Label, InReplyTo, Ontology, Content kqml.Value
	Timeout                                     time.Duration // This is 0 unless the sender has said how long it will wait.
	Verb                                        Verb
	NoReply                                     bool // It says :reply-with nil.
	Addressed                                   bool // It has a :receiver.
	Keyed                                       bool // It has an idempotency key.
	Trace                                       Trace
	Unsigned                                    bool // The sender is its link's name, and has yet to be written into the message.
	Delegated                                   bool // A relay has named the identity that it is from.
	Falsified                                   bool // Its link may not speak for its sender.
}

// A Trace says whether a message seems to have a trace context. That may yet prove malformed.
type Trace uint8

// These are all that is needed to serve a message which nobody records.
const (
	Untraced Trace = iota
	Traced
	Unsampled
)

// HasTrace reports whether it is worth looking for the message's trace context.
func (e *Envelope) HasTrace() bool { return e.Trace != Untraced }

// Open fills the envelope from m in one pass, and returns the :receiver.
func (e *Envelope) Open(m kqml.Message) (receiver kqml.Value) {
	for key, value := range m.Params() {
		e.set(key, value, &receiver)
	}
	e.finish(m, receiver)
	return receiver
}

// OpenRead is Open for the message that r has just read, whose parameters r has found already.
func (e *Envelope) OpenRead(m kqml.Message, r *kqml.Reader) (receiver kqml.Value) {
	for key, value := range r.Params() {
		e.set(key, value, &receiver)
	}
	e.finish(m, receiver)
	return receiver
}

// set takes one parameter. The first of two with one key counts.
func (e *Envelope) set(key string, value kqml.Value, receiver *kqml.Value) {
	field := e.field(key, receiver)
	if field == nil {
		key = fold.Case(key)
		field = e.field(key, receiver)
	}
	if field == nil && key == TimeoutKey && e.Timeout == 0 {
		e.Timeout = ReadMilliseconds(value)
	}
	if field == nil && key == KeyParam {
		e.Keyed = true
	}
	if field == nil && key == tracing.ParentParam && tracing.IsUnsampled(strings.Trim(value.String(), `"`)) {
		e.Trace = Unsampled
	} else if field == nil && (key == tracing.ParentParam || key == tracing.CauseParam) {
		e.Trace = max(e.Trace, Traced)
	}
	if field != nil && field.IsZero() {
		*field = value
	}
}

func (e *Envelope) field(key string, receiver *kqml.Value) *kqml.Value {
	switch key {
	case kqml.Receiver:
		return receiver
	case kqml.Content:
		return &e.Content
	case kqml.Sender:
		return &e.Sender
	case kqml.ReplyWith:
		return &e.Label
	case kqml.InReplyTo:
		return &e.InReplyTo
	case kqml.Ontology:
		return &e.Ontology
	}
	return nil
}

func (e *Envelope) finish(m kqml.Message, receiver kqml.Value) {
	e.Verb = VerbOf(m.Verb())
	if e.Verb == Other {
		m = m.WithoutPackage()
		e.Verb = VerbOf(m.Verb())
	}
	e.Message = m
	e.Addressed = !receiver.IsZero()
	e.NoReply = isNil(e.Label)
	if e.NoReply {
		e.Label = kqml.Value{}
	}
	if isNil(e.InReplyTo) {
		e.InReplyTo = kqml.Value{}
	}
}

func isNil(v kqml.Value) bool { return len(v.String()) == len("nil") && v.Is("nil") }

// Signed returns the message with its :sender.
func (e *Envelope) Signed() kqml.Message {
	if e.Unsigned {
		return e.Message.With(kqml.Sender, e.Sender)
	}
	return e.Message
}

// Unwrap makes a standby stand for the query inside it.
func (e *Envelope) Unwrap() {
	if query, err := e.Content.Message(); err == nil && e.Verb == Standby && query.Is(kqml.StreamAll) {
		e.Content = query.Content()
		e.Ontology = cmp.Or(query.Get(kqml.Ontology), e.Ontology)
		e.Label = cmp.Or(e.Label, query.Get(kqml.ReplyWith))
	}
}

// IsReply reports whether the message continues a conversation rather than starts one. Such a
// message is never answered with an error.
func (e *Envelope) IsReply() bool {
	return e.Verb.IsFailure() || e.Verb == Discard || !e.InReplyTo.IsZero() && !e.Verb.IsDemand()
}

// WantsReply reports whether the sender expects an answer.
func (e *Envelope) WantsReply() bool { return !e.Label.IsZero() || e.Verb.IsQuestion() && !e.NoReply }

// Within reports whether :ontology, if there is one, names the subprotocol.
func (e *Envelope) Within(subprotocol string) bool {
	name := e.Ontology.Text()
	return name == subprotocol || e.Ontology.IsZero() || strings.EqualFold(name, subprotocol)
}

// ClaimedOperation says what the message looks like it asks for, which is all that can be known of
// one for an agent or another executable.
func (e *Envelope) ClaimedOperation() (subprotocol, operation string) {
	head := e.Content.At(0)
	holdsQuestion := (e.Verb == Subscribe || e.Verb.IsStream()) && VerbOf(head.String()).IsQuestion()
	if holdsQuestion {
		head = e.Content.Get(kqml.Content).At(0)
	}
	switch {
	case head.Kind() != kqml.KindWord:
		return e.Ontology.Text(), e.Message.Verb()
	case e.Ontology.IsZero() && (head.Is("get") || head.Is("set")):
		return PropertyAccess, head.Text()
	}
	return e.Ontology.Text(), head.Text()
}

// ForPlainAgent returns the message without what only another Bond executable should get.
func (e *Envelope) ForPlainAgent() kqml.Message {
	m := e.Message
	if e.Timeout != 0 {
		m = m.With(TimeoutKey, kqml.Value{})
	}
	if e.Verb.IsFailure() {
		m = m.With(failure.NotRunKey, kqml.Value{})
	}
	return m
}

// Outline returns a message's verb and operation, as in "achieve add".
func Outline(verb string, content kqml.Value) string {
	if head := content.At(0); head.Kind() == kqml.KindWord {
		return verb + " " + head.String()
	}
	return verb
}
