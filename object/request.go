package object

import (
	"context"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/kqml"
)

// A Request is a message that an object has received, and the way back to its
// sender. Its methods may be called from any goroutine, after the handler has
// returned too.
type Request core.Request

func (r *Request) core() *core.Request { return (*core.Request)(r) }

// Message returns what was received.
func (r *Request) Message() kqml.Message { return r.core().Envelope().Signed() }

// Verb returns the message's performative, as it was spelled.
func (r *Request) Verb() string { return r.core().Envelope().Message.Verb() }

// Content returns the message's :content, without looking for it again.
func (r *Request) Content() kqml.Value { return r.core().Envelope().Content }

// Addressed reports whether the message has a :receiver.
func (r *Request) Addressed() bool { return r.core().Envelope().Addressed }

// Label returns the :reply-with that replies will quote, if any.
func (r *Request) Label() kqml.Value { return r.core().Envelope().Label }

// Sender returns the :sender that the request claims, if any.
func (r *Request) Sender() kqml.Value { return r.core().Envelope().Sender }

// Reply sends m back the way that the request came. It sets :sender, :receiver
// and, if m has none, :in-reply-to. It does not wait for a slow asker: if the link's
// queue stays full, the asker and the caller both get [ErrBusy].
func (r *Request) Reply(m kqml.Message) error { return public(r.core().Reply(m)) }

// Fail answers with err, as if the handler had returned it. A request that is
// itself a reply or a failure is not answered.
func (r *Request) Fail(err error) { r.core().Fail(err) }

// Keep holds the request open for any number of replies, as a subscription or a
// stream needs, and counts it toward [Limits].Subscriptions. The context ends
// when the asker sends discard or goes away, when the object is removed, or
// once the request has been answered with eos or a failure.
//
// Call it before the handler returns, and before the first reply.
func (r *Request) Keep() (context.Context, error) {
	ctx, err := r.core().Keep()
	return ctx, public(err)
}

// KeepEndless is [Request.Keep] for a stream that has no last answer, so that
// [Executable.Close] does not wait for one on behalf of another executable.
func (r *Request) KeepEndless() (context.Context, error) {
	ctx, err := r.core().KeepEndless()
	return ctx, public(err)
}

// Stream is [Request.Reply] for a goroutine that has many replies to send: it
// first waits, until ctx ends, while the asker's link is behind.
func (r *Request) Stream(ctx context.Context, m kqml.Message) error {
	return public(r.core().Stream(ctx, m))
}

// Release ends a kept request without another reply.
func (r *Request) Release() { r.core().Release() }

// OnEnd has f called once a kept request has ended, for whatever reason. f runs
// as a handler of the object, so not if that has been removed. Unlike
// [context.AfterFunc] it starts no goroutine, which matters when thousands end at
// once. A request has one such function.
func (r *Request) OnEnd(f func()) { r.core().OnEnd(f) }

// Forward passes m on in the name of the request's sender, so that replies go
// there. Its labels are kept, and so is its :sender if it has one. The zero
// Message stands for the request's own. Forward waits while the queue of the
// receiver's link is full. With a [Guard], m has the sender's rights.
//
// From a durable object, m leaves once the state is stored, as a one-way send does.
func (r *Request) Forward(to *Shadow, m kqml.Message) error {
	return public(r.core().Forward(to.core(), m))
}

// OnBehalf is for an object that asks in its own name what the request's sender
// has chosen. With a [Guard], messages sent with the context that it returns have
// only the sender's rights.
func (r *Request) OnBehalf(ctx context.Context) context.Context { return r.core().OnBehalf(ctx) }
