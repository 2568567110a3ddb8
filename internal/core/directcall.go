package core

import (
	"cmp"
	"time"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/kqml"
)

// This file lets a typed call reach a local handler without ever being written as text. Package
// object has the half that knows the types.

// An Operation is what the core knows of a declared one.
type Operation struct {
	Verb              envelope.Verb
	Name, Subprotocol string
}

// A TypedCall is one use of an operation, with its arguments.
type TypedCall interface {
	Operation() *Operation

	// AppendContent appends the :content of the call's text form.
	AppendContent(dst []byte) ([]byte, error)

	// Bypass prepares the call to be queued for o as it is, with [DirectCall.Init]. It returns nil if
	// the call needs its text form.
	Bypass(o *Object) *DirectCall
}

// A directWork is a [TypedCall] that has been queued as it is.
type directWork interface {
	Work
	Direct() *DirectCall
	Operation() *Operation

	// AppendQueuedContent is AppendContent for the arguments that were queued. The caller may have
	// changed its own since.
	AppendQueuedContent(dst []byte) ([]byte, error)
}

// A DirectCall is meant to be a field of a [TypedCall]. The zero value has not been queued.
type DirectCall struct {
	job    Job
	caller *directCaller
}

type directCaller struct {
	from     *Object
	slot     uint64        // This is 0 if no answer is wanted.
	deadline time.Duration // This is by the executable's clock, and 0 for none.
	span     *span         // This is nil unless the call is followed.
}

// anonymous is shared by all one-way sends from no object.
var anonymous = &directCaller{}

// bypassText returns the job of a call that can do without text, or nil.
func (r *route) bypassText(out *outgoing, from *Object, slot uint64) *Job {
	o := r.object
	if o.stored { // Its calls may have to be held back or passed on.
		return nil
	}
	c := out.call.Bypass(o)
	if c == nil {
		return nil
	}
	e := o.exe
	var span *span
	if !out.trace.IsZero() || e.wantsSpan(false) {
		span = e.newSpan(nil, out.trace, false)
		c.job.flags.Or(jobHasSpan)
	}
	if from != nil || slot != 0 || span != nil {
		c.caller = &directCaller{from, slot, e.deadlineAfter(out.timeout), span}
	}
	if e.monitor.traces.IsWatched() {
		span.nameStep(e.monitor.traceText(out.compose(nil, r, from, slot)))
	}
	return &c.job
}

// Init makes the call a job for o, with arguments of about size bytes.
func (c *DirectCall) Init(o *Object, w Work, size int) {
	c.job.init(o, w, size)
	c.caller = anonymous
}

// Job returns the call's job, which is its handler's context.
func (c *DirectCall) Job() *Job { return &c.job }

// WasQueued reports whether Init has been called.
func (c *DirectCall) WasQueued() bool { return c.caller != nil }

// WantsAnswer reports whether a caller waits for the result.
func (c *DirectCall) WantsAnswer() bool { return c.caller.slot != 0 }

// DropIfUnwanted reports whether it has dropped a question whose caller no longer waits.
func (c *DirectCall) DropIfUnwanted(v envelope.Verb) bool {
	reason := c.job.expired(c.caller.deadline)
	if c.job.is(jobGivenUp) && v.Reads() {
		reason = c.job.askerGoneError()
	}
	if reason != nil {
		c.job.drop(reason)
	}
	return reason != nil
}

// messageOf returns the text that a call which has not run would have had, or zero if that fails.
func messageOf(w directWork) kqml.Message {
	c := w.Direct()
	o := c.job.object
	var out outgoing
	text := out.appendCallStart(nil, w.Operation(), &route{object: o}, c.caller.from, c.caller.slot)
	text, err := w.AppendQueuedContent(text)
	if err != nil {
		return kqml.Message{}
	}
	m, _ := o.exe.limits.parse(append(text, ')'))
	return m
}

// AnswerInText is Answer for a result that a remote caller might not have been sent. The caller
// gets its text, or the error that a remote one would.
func (c *DirectCall) AnswerInText(result any) {
	e := c.job.object.exe
	text, err := c.composeReply(envelope.Tell, kqml.Message{}, result)
	if err == nil {
		err = e.limits.checkSize(text)
	}
	var reply envelope.Envelope
	if err == nil {
		_, _, err = openLocal(e, text, &reply)
	}
	if err != nil {
		c.Fail(failure.OfHandler(err))
		return
	}
	c.deliver(slots.Answer{Kind: slots.Result, Message: reply.Message, Content: reply.Content})
}

// composeReply returns the reply that the call would have had in text.
func (c *DirectCall) composeReply(v envelope.Verb, m kqml.Message, content any) ([]byte, error) {
	o := c.job.object
	asked := envelope.Envelope{Sender: kqml.Word(cmp.Or(c.caller.from.nameOrNone(), o.exe.name)), Label: slots.Label(c.caller.slot)}
	return composeReply(nil, o, &asked, v, m, content)
}

// Answer wakes the caller, who finds the result in the call. It is given here only for a trace.
func (c *DirectCall) Answer(result any) {
	if m := &c.job.object.exe.monitor; m.traces.IsWatched() {
		m.traceText(c.composeReply(envelope.Tell, kqml.Message{}, result))
	}
	c.deliver(slots.Answer{Kind: slots.Result})
}

// Fail tells the caller, or the log if nobody can be told.
func (c *DirectCall) Fail(reason *failure.Error) {
	o := c.job.object
	c.caller.span.noteFailure(reason)
	switch {
	case c.WantsAnswer():
		if o.exe.monitor.traces.IsWatched() {
			o.exe.monitor.traceText(c.composeReply(envelope.Error, reason.Message(), nil))
		}
		c.deliver(slots.Answer{Err: c.job.explain(reason)})
	case c.caller.from != nil:
		returnFailure(o, c.caller.from, reason)
	default:
		o.exe.monitor.Warn("a one-way message failed", "receiver", o.name, "error", reason)
	}
}

func (c *DirectCall) deliver(a slots.Answer) {
	table := c.job.object.exe.slots
	c.job.flags.Or(jobAnswered)
	table.Deliver(&table.Local, c.caller.slot, a)
}

func (c *DirectCall) callerShadow() *Shadow {
	return cmp.Or(c.caller.from, c.job.object.exe.procedures).Shadow()
}
