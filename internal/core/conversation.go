package core

import (
	"context"

	"github.com/bondkqml/bond/internal/core/conversations"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/kqml"
)

// This file joins requests that stay open for many replies to package conversations.

// keptRequestKey finds the request in the context that Keep returns.
type keptRequestKey struct{}

// Keep holds the request open for any number of replies, until the context that it returns ends.
func (r *Request) Keep() (context.Context, error) {
	ctx := r.job.object.Context()
	if r.job.is(jobHasSpan | jobHasTrace) {
		ctx = r.job.object.exe.newScope(ctx, r.job.object.exe.TraceOf(&r.job))
	}
	ctx, cancel := context.WithCancel(context.WithValue(ctx, keptRequestKey{}, r))
	if err := r.beginConversation(cancel); err != nil {
		cancel()
		return nil, err
	}
	return ctx, nil
}

// KeepEndless is Keep for a stream that Close should not wait for.
func (r *Request) KeepEndless() (context.Context, error) {
	ctx, err := r.Keep()
	if err == nil && r.link != nil && r.link.Peer() != "" { // Any other asker may have stopped sending, and still be reading.
		r.settle()
	}
	return ctx, err
}

// Subscribe is Keep for a subscriber to one of the object's topics. When that has gone, leave runs
// with the object to itself, but without its state.
func (r *Request) Subscribe(leave func()) error {
	leaving := &internalJob{do: func(context.Context) { leave() }}
	leaving.job.flags.Store(jobStateless)
	if err := r.beginConversation(func() { r.job.object.later(leaving) }); err != nil {
		return err
	}
	r.job.flags.Or(jobSubscribed)
	return nil
}

// Tell sends a subscriber some news, and ends its subscription if that fails.
func (r *Request) Tell(content kqml.Value) {
	if err := r.reply(envelope.Tell, kqml.Message{}, &content); err != nil {
		r.Fail(err)
	}
}

// TellTraced is Tell for news that is part of a request.
func (r *Request) TellTraced(content kqml.Value, trace tracing.Context) {
	trace = r.link.traceFor(trace)
	if trace.IsZero() {
		r.Tell(content)
		return
	}
	news := trace.Into(kqml.NewMessage(kqml.Tell, kqml.Value{}))
	if err := r.reply(envelope.Tell, news, &content); err != nil {
		r.Fail(err)
	}
}

// Release ends a kept request without another reply.
func (r *Request) Release() {
	if c := r.conversation.Load(); c != nil {
		r.job.object.exe.conversations.End(c)
	}
}

// OnSteer has f called with each next or rest that quotes the label of a kept request. f runs as a
// handler of the object.
func (r *Request) OnSteer(f func(kqml.Message)) {
	if c := r.conversation.Load(); c != nil {
		c.OnSteer(f)
	}
}

// OnEnd has f run as a handler of the object once a kept request has ended.
func (r *Request) OnEnd(f func()) {
	c := r.conversation.Load()
	if c == nil {
		return
	}
	o := r.job.object
	o.exe.conversations.AfterEnd(c, func() { o.later(&internalJob{do: func(context.Context) { f() }}) })
}

// beginConversation has onEnd called once, which must not block.
func (r *Request) beginConversation(onEnd func()) error {
	err := r.job.object.exe.conversations.Begin(conversations.Opening[*Request]{
		Ends:    r.ends(r.env.Label),
		Request: r,
		Size:    costOfKeeping(r),
		Kept:    &r.conversation,
		Check:   r.checkEndsAreThere,
		OnEnd: func() {
			r.settle()
			r.abandonKey()
			onEnd()
		},
	})
	if failure.Is(err, failure.Limit) || failure.Is(err, failure.Busy) {
		r.link.noteRefusal()
	}
	return err
}

func (r *Request) ends(label kqml.Value) conversations.Ends[*Request] {
	o := r.job.object
	asker := &o.exe.conversations.Local
	if r.link != nil {
		asker = &r.link.conversations
	}
	return conversations.Ends[*Request]{Asker: asker, Sender: r.env.Sender, Object: &o.extra().conversations, Label: label}
}

func (r *Request) checkEndsAreThere() error {
	switch o := r.job.object; {
	case o.removed.Load():
		return o.goneError()
	case r.link != nil && r.link.wire.IsClosed():
		return r.link.brokenError()
	}
	return nil
}

// steer applies a discard, next or rest to the conversations that it names, and reports whether there
// were any.
func (r *Request) steer() bool {
	o := r.job.object
	if o.extras.Load() == nil { // It has never had a conversation.
		return false
	}
	named := r.ends(r.env.InReplyTo)
	if r.env.Verb == envelope.Discard {
		return o.exe.conversations.Discard(named)
	}
	return o.exe.conversations.Steer(named, r.env.Signed())
}

// costOfKeeping allows for the content to be a pattern, which its holder compiles.
func costOfKeeping(r *Request) int {
	const mostElements, elementSize = 256, 80
	return int(r.job.Size) + 8*jobOverhead + elementSize*countElements(r.env.Content, mostElements)
}

func countElements(v kqml.Value, most int) (n int) {
	for item := range v.Items() {
		n++
		if n >= most {
			break
		}
		n += countElements(item, most-n)
	}
	return n
}
