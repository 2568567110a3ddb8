package object

import (
	"context"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/kqml"
)

// An Operation is a question with arguments A and result R. A is a struct: the
// content is (name :key value ...), as [kqml.Marshal] writes A's fields. The
// content of the answer is R.
type Operation[A, R any] struct{ member *member }

// Ask declares an operation that only reads. It is sent as ask-one.
func Ask[A, R any](s *Subprotocol, name string, traits ...Trait) Operation[A, R] {
	return Operation[A, R]{declare[A, R](s, name, envelope.AskOne, traits)}
}

// Achieve declares an operation that changes something. It is sent as achieve.
func Achieve[A, R any](s *Subprotocol, name string, traits ...Trait) Operation[A, R] {
	return Operation[A, R]{declare[A, R](s, name, envelope.Achieve, traits)}
}

// StreamAll declares an operation whose results come one by one. It is the raw
// material of package patterns' streams: serve it with [HandleRequest].
func StreamAll[A, R any](s *Subprotocol, name string, traits ...Trait) Operation[A, R] {
	return Operation[A, R]{declare[A, R](s, name, envelope.StreamAll, traits)}
}

// Message returns the question as a plain message, without addresses or label.
func (op Operation[A, R]) Message(args A) (kqml.Message, error) {
	content, err := op.member.content(&args)
	if err != nil {
		return kqml.Message{}, err
	}
	return kqml.NewMessage(op.member.verb.String(), content).With(kqml.Ontology, kqml.Word(op.member.subprotocol.name)), nil
}

// Call asks the object and waits for its answer.
func (op Operation[A, R]) Call(ctx context.Context, to *Shadow, args A) (result R, err error) {
	if op.member.err != nil {
		return result, unsent(op.member.err)
	}
	c := op.newCall(to, args)
	defer c.recycle()
	reply, err := to.core().Call(ctx, c)
	switch {
	case err != nil:
		return result, public(err)
	case reply.Content.IsZero() && reply.Message.IsZero():
		return c.result, nil
	}
	err = op.member.readResult(reply, &c.result)
	return c.result, err
}

// Start asks the object and returns a slot for the answer. The slot fails if
// ctx ends first.
func (op Operation[A, R]) Start(ctx context.Context, to *Shadow, args A) (*Slot[R], error) {
	question, err := op.Message(args)
	if err != nil {
		return nil, unsent(err)
	}
	return openSlot(ctx, to, question, slots.OneReply, func(a slots.Answer) (result R, err error) {
		err = op.member.readResult(a, &result)
		return result, err
	})
}

// Send asks for the operation to be done, and wants no answer. It returns once
// the message is queued.
func (op Operation[A, R]) Send(ctx context.Context, to *Shadow, args A) error {
	if op.member.err != nil {
		return unsent(op.member.err)
	}
	c := op.newCall(to, args)
	err := to.core().SendCall(ctx, c)
	c.recycle()
	return public(err)
}

func (m *member) readResult(a slots.Answer, result any) error {
	if a.Kind != slots.Result {
		return ErrFailed.errorf("%s was answered with %s", m.name, failure.Brief(a.Message.Value()))
	}
	if m.result.Size() == 0 {
		return nil
	}
	if err := kqml.Unmarshal(a.Content, result); err != nil {
		return ErrFailed.errorf("the answer to %s: %v", m.name, err)
	}
	return nil
}

// A Notice is a one-way message with arguments A, as for an [Operation].
type Notice[A any] struct{ op Operation[A, struct{}] }

// Tell declares a notice. It is sent as tell.
func Tell[A any](s *Subprotocol, name string, traits ...Trait) Notice[A] {
	return Notice[A]{Operation[A, struct{}]{declare[A, struct{}](s, name, envelope.Tell, traits)}}
}

// Message returns the notice as a plain message, without addresses.
func (n Notice[A]) Message(args A) (kqml.Message, error) { return n.op.Message(args) }

// Send returns once the message is queued, and waits while the queue is full.
// If a remote object cannot take it, the error comes back later: to the
// sender's [Default] handler if it has one, and otherwise to the log.
func (n Notice[A]) Send(ctx context.Context, to *Shadow, args A) error {
	return n.op.Send(ctx, to, args)
}

// TrySend is Send that never waits, for a protocol that repeats what is lost. If
// the queue is full it fails with [ErrBusy], and if the shadow would have to look
// for its object, with [ErrUnreachable].
func (n Notice[A]) TrySend(ctx context.Context, to *Shadow, args A) error {
	return n.op.Send(core.Impatient(ctx), to, args)
}
