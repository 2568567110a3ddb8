package core

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/conversations"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/kqml"
)

// A Request is a message that an object has received, and the way back to its sender. Its methods may
// be called from any goroutine, after the handler has returned too.
type Request struct {
	job          Job
	env          envelope.Envelope
	link         *Link    // This is nil if the sender is local.
	behalf       *Request // This is set if a local sender has only that request's rights.
	conversation atomic.Pointer[conversations.Conversation[*Request]]
	deadline     time.Duration // This is by the executable's clock, and 0 for none.
	key          *keyUse       // This is nil unless it has an idempotency key.
	self         *selfMessage  // This is nil unless it is one of the object's alarms.
	span         *span         // This is nil unless it is followed.
	scope        atomic.Pointer[traceScope]
}

func newRequest(o *Object, l *Link, env *envelope.Envelope) *Request {
	r := new(Request)
	r.init(o, l, env)
	return r
}

func (r *Request) init(o *Object, l *Link, env *envelope.Envelope) {
	r.env = *env
	r.link = l
	r.job.init(o, r, len(env.Message.String()))
	r.job.Urgent = env.IsReply()
	if env.Timeout != 0 && !env.IsReply() {
		r.deadline = o.exe.deadlineAfter(env.Timeout)
	}
	if env.HasTrace() {
		r.job.flags.Or(jobHasTrace)
	}
	if o.exe.wantsSpan(env.Trace == envelope.Unsampled) && (env.HasTrace() || !env.IsReply() && !env.Verb.Steers()) {
		r.addSpan()
	}
}

// traceScope is for a request that has a trace and no span. Its handler may never ask for that.
func (r *Request) traceScope() *traceScope {
	if r.scope.Load() == nil {
		e := r.job.object.exe
		r.scope.CompareAndSwap(nil, e.newScope(e.ctx, tracing.Of(r.env.Message)))
	}
	return r.scope.Load()
}

func (r *Request) addSpan() {
	env := &r.env
	var trace tracing.Context
	if env.HasTrace() {
		trace = tracing.Of(env.Message)
	}
	owesAnswer := env.Verb.IsDemand() && env.WantsReply()
	r.span = r.job.object.exe.newSpan(r.link, trace, owesAnswer)
	r.job.flags.Or(jobHasSpan)
}

// Job returns the request's job, which is its handler's context.
func (r *Request) Job() *Job { return &r.job }

// Object returns the object that has received the request.
func (r *Request) Object() *Object { return r.job.object }

// Envelope returns the message. Only [Behavior.Dispatch] may change it, and only its Content.
func (r *Request) Envelope() *envelope.Envelope { return &r.env }

// Link returns the link that the request came by, or nil if it is local.
func (r *Request) Link() *Link { return r.link }

// AsArrived reads only the parts of the envelope that a running handler cannot change.
func (r *Request) AsArrived() (env *envelope.Envelope, object string) {
	m := r.env.Message
	return &envelope.Envelope{Message: m, Sender: r.env.Sender, Label: m.Get(kqml.ReplyWith), Content: m.Content()}, r.job.object.name
}

func (r *Request) caller() *Shadow {
	name := r.env.Sender.Text()
	if r.link == nil {
		return r.job.object.exe.finder.shadow(name, nil)
	}
	return r.link.senderShadow(name)
}

// Unwrap is [envelope.Envelope.Unwrap], but the label, which will be the handle, is never left empty.
func (r *Request) Unwrap() {
	env := &r.env
	env.Unwrap()
	if env.Label.IsZero() {
		env.Label = kqml.Word("stream-" + fold.Case(rand.Text()[:8]))
	}
}

// Reply sends m back the way that the request came.
func (r *Request) Reply(m kqml.Message) error {
	if m.IsZero() {
		return errors.New("cannot reply with the zero Message")
	}
	err := r.reply(envelope.VerbOf(m.Verb()), m, nil)
	if err != nil && (failure.Is(err, failure.Busy) || failure.Is(err, failure.Limit)) {
		r.Fail(err)
	}
	return err
}

// streamAhead is how far a stream may run ahead of its link.
const streamAhead = 1 << 20

// Stream is Reply, but first waits while the asker's link is behind.
func (r *Request) Stream(ctx context.Context, m kqml.Message) error {
	if runningJob(ctx) == nil {
		r.job.flags.Or(jobStreamed)
	}
	if l := r.link; l != nil {
		if err := l.wire.AwaitRoom(ctx, min(streamAhead, l.exe.limits.Queue)); err != nil {
			return err
		}
	}
	return r.Reply(m)
}

// ClaimAnswer reports whether the caller is the first to answer, of several goroutines that might.
func (r *Request) ClaimAnswer() bool { return r.job.setOnce(jobAnswered) }

// IsAnswered reports whether a reply is on its way.
func (r *Request) IsAnswered() bool { return r.job.is(jobAnswered) }

// Fail answers with err, as if the handler had returned it.
func (r *Request) Fail(err error) {
	r.noteError(err)
	r.fail(failure.OfHandler(err))
}

func (r *Request) noteError(err error) {
	r.job.noteError(err)
	if r.key != nil && !r.job.is(jobNotRun) && !failure.IsRefusal(err) {
		r.key.noteFailure()
	}
}

// Unclaimed deals with a request that its object has no handler for.
func (r *Request) Unclaimed(reason error) {
	o := r.job.object
	switch env := &r.env; {
	case env.Verb == envelope.Tell && env.Label.IsZero() && env.Content.Is(":ok"):
		return // A Companions agent acknowledges every tell so, answers too.
	case env.Verb == envelope.Discard:
		return // It has crossed with the last answer.
	case env.Verb.IsFailure():
		o.exe.monitor.Warn("a one-way message failed", "receiver", failure.Brief(env.Sender), "error", failure.InMessage(env.Message))
	}
	o.exe.monitor.DeadLetter(o.name, r.env.Message, reason)
	r.failBeforeHandler(failure.Of(reason))
}

// Abandon tells the sender that the request cannot be handled, or that its handler has panicked.
func (r *Request) Abandon(reason *failure.Error) {
	if r.self != nil {
		r.span.noteFailure(reason)
		r.self.finish(reason)
		return
	}
	if r.key != nil {
		r.key.noteFailure()
	}
	if reason.Code == failure.Busy {
		r.link.noteRefusal()
	}
	r.handlerFailed(reason)
	r.leaveBacklog()
}

// handlerFailed tells the sender, unless it has had its one answer.
func (r *Request) handlerFailed(reason *failure.Error) {
	o := r.job.object
	// A durable object's answer is owed until it is stored, but is on its way.
	owed := r.job.is(jobOwed) && (r.env.Verb == envelope.StreamAll || o.turns() == nil)
	answered := r.job.is(jobAnswered) && r.conversation.Load() == nil && !owed
	if r.env.IsReply() || answered {
		o.exe.log.Debug("a handler failed with nobody to tell", "object", o.name, "error", reason)
		return
	}
	r.fail(reason)
}

func (r *Request) failBeforeHandler(reason *failure.Error) {
	r.job.flags.Or(jobNotRun)
	r.fail(reason)
}

func (r *Request) fail(reason *failure.Error) {
	r.span.noteFailure(reason)
	if r.env.IsReply() {
		return
	}
	if r.self != nil {
		r.self.reason.CompareAndSwap(nil, reason)
		r.job.flags.Or(jobAnswered | jobFailed)
		return
	}
	m := reason.Message()
	toBond := r.link == nil || r.link.Peer() != ""
	// The code unknown-receiver says as much by itself.
	if r.job.is(jobNotRun) && toBond && reason.Code != failure.UnknownReceiver {
		m = m.With(failure.NotRunKey, kqml.Word("t"))
	}
	_ = r.reply(envelope.VerbOf(m.Verb()), m, nil) // It fails only if nobody is left to tell.
}
