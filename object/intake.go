package object

import (
	"context"

	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/kqml"
)

// This file hands messages to slots and to objects' queues, and refuses those
// that neither takes.

// takeReply gives a reply to the slot that waits for it on l. It reports
// whether the message needs nothing more.
func (e *Executable) takeReply(l *Link, env *envelope) bool {
	id, ours := parseLabel(env.inReplyTo)
	if !ours || env.verb.steers() {
		return false
	}
	a := answer{message: env.signed(), content: env.content, verb: env.verb}
	if env.verb.isFailure() {
		a.err = ErrorOf(env.message)
	}
	if e.waiting.deliver(l, id, a) {
		return true
	}
	if env.isReply() && e.waiting.issued(id) {
		e.deadLetter(env.message.Get(kqml.Receiver).String(), env.message, errLateReply)
		return true
	}
	return false
}

var errLateReply = Code("late-reply").errorf("no slot waits for this reply on this link")

// receiverOf returns the local object that a message is for, or nil. One with
// no :receiver is for the executable itself.
func (e *Executable) receiverOf(receiver kqml.Value) *Object {
	if receiver.IsZero() {
		return e.procedures
	}
	return e.lookup(receiver.String())
}

func newRequest(o *Object, l *Link, env *envelope) *Request {
	r := new(Request)
	r.init(o, l, env)
	return r
}

func (r *Request) init(o *Object, l *Link, env *envelope) {
	r.envelope, r.link = *env, l
	r.job.init(o, r, len(env.message.String()))
}

// refuse answers a message from l that reaches no object.
func (e *Executable) refuse(l *Link, env *envelope, receiver kqml.Value, reason *Error) {
	e.deadLetter(receiver.String(), env.message, reason)
	newRequest(e.spokesman(), l, env).fail(reason)
}

func (e *Executable) unknownReceiver(name string) *Error {
	return ErrUnknownReceiver.errorf("unknown receiver: %s (%s has no object or agent of that name)", clip(name, 80), e.name)
}

// unclaimed deals with a request that its object has no handler for.
func (e *Executable) unclaimed(r *Request, reason *Error) {
	if r.verb == verbTell && r.label.IsZero() && r.content.Is(":ok") {
		return // a Companions agent acknowledges every tell so, answers too
	}
	if r.verb == verbDiscard {
		return // it has crossed with the last answer
	}
	if r.verb.isFailure() {
		e.warn("a one-way message failed", "receiver", brief(r.sender), "error", ErrorOf(r.message))
	}
	e.deadLetter(r.job.object.name, r.message, reason)
	r.fail(reason)
}

// bounce returns the failure of a local one-way call to the object that sent it.
func (e *Executable) bounce(failed, sender *Object, reason *Error) {
	var env envelope
	env.open(reason.Message().With(kqml.Sender, kqml.Word(failed.name)).With(kqml.Receiver, kqml.Word(sender.name)))
	e.trace(observe.Local, nil, env.message)
	e.offerLocally(sender, &env)
}

// offerLocally queues a reply, without waiting.
func (e *Executable) offerLocally(o *Object, env *envelope) {
	e.scheduler.offer([]*job{&newRequest(o, nil, env).job}, 0)
}

// replyLocally delivers a reply to a local asker. It never blocks.
func (e *Executable) replyLocally(text []byte) error {
	m, err := kqml.ParseMessage(string(text))
	if err != nil {
		return ErrLimit.errorf("%v", err)
	}
	e.trace(observe.Local, nil, m)
	var env envelope
	receiver := env.open(m)
	if e.takeReply(nil, &env) {
		return nil
	}
	o := e.receiverOf(receiver)
	if o == nil {
		e.deadLetter(receiver.String(), m, e.unknownReceiver(receiver.String()))
		return ErrUnreachable.errorf("the asker, %s, is gone", brief(receiver))
	}
	e.offerLocally(o, &env)
	return nil
}

// localRequest turns composed text into a job for o. It returns nil if the text
// was a reply that a slot has taken.
func (e *Executable) localRequest(o *Object, text []byte) (*job, error) {
	m, err := kqml.ParseMessage(string(text))
	if err != nil {
		return nil, ErrLimit.errorf("%v", err)
	}
	e.trace(observe.Local, nil, m)
	var env envelope
	if env.open(m); e.takeReply(nil, &env) {
		return nil, nil
	}
	return &newRequest(o, nil, &env).job, nil
}

// enqueue queues a local job, letting replies past the queue's limit.
func (e *Executable) enqueue(ctx context.Context, j *job) error {
	if r, ok := j.work.(*Request); ok && r.isReply() {
		e.offerLocally(j.object, &r.envelope)
		return nil
	}
	return e.scheduler.post(ctx, j)
}
