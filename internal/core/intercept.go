package core

import (
	"cmp"
	"context"
	"slices"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/core/once"
)

// This file describes messages to interceptors and tracers, and runs the interceptors.

// A Call describes one message. Package object documents it.
type Call struct {
	Object, Kind           string
	Subprotocol, Operation string
	Caller                 string
	Way                    string
	Outgoing               bool
}

// These are the ways that a message may go.
const (
	WayCall   = "call"
	WaySend   = "send"
	WayStream = "stream"
	WayPost   = "post"
	WayAlarm  = "alarm"
	WayEvent  = "event"
)

// describeOperation is the question by which any object tells what it speaks.
const describeOperation = "describe"

// An Interceptor runs around a handler or a call.
type Interceptor func(ctx context.Context, call Call, next func(context.Context) error) error

// wayOf is for a message in text.
func wayOf(env *envelope.Envelope, wantsAnswer bool) string {
	switch {
	case env.Verb == envelope.Subscribe || env.Verb.IsStream():
		return WayStream
	case env.Keyed && !env.Message.Get(once.AfterParam).IsZero():
		return WayPost
	case wantsAnswer:
		return WayCall
	}
	return WaySend
}

// describe is for the job of a request or a direct call. It reports whether the operation is one that
// the kind has. Otherwise that is what the message claims.
func (j *Job) describe() (call Call, isDeclared bool) {
	o := j.object
	call = Call{Object: o.name, Kind: o.class.Kind, Way: WaySend}
	r, isRequest := j.Work.(*Request)
	if !isRequest {
		c := j.Work.(directWork)
		call.Subprotocol = c.Operation().Subprotocol
		call.Operation = c.Operation().Name
		call.Caller = cmp.Or(c.Direct().caller.from.nameOrNone(), o.exe.name)
		if c.Direct().WantsAnswer() {
			call.Way = WayCall
		}
		return call, true
	}

	call.Subprotocol, call.Operation, isDeclared = o.class.Behavior.OperationOf(o, r.env)
	call.Caller = r.env.Sender.Text()
	if call.Caller == "" && r.link != nil {
		call.Caller = r.link.Peer()
	}
	call.Way = wayOf(&r.env, r.env.WantsReply())
	if r.self != nil {
		call.Way = WayAlarm
	}
	return call, isDeclared
}

// IsIntercepted reports whether the job's handler has to be run by [Job.Intercept].
func (j *Job) IsIntercepted() bool {
	o := j.object
	return len(o.exe.interceptors) != 0 || len(o.class.Interceptors) != 0
}

// Intercept runs a handler within the interceptors of its executable and its kind. The operation is nil
// unless the handler is a declared one's.
func (j *Job) Intercept(op *Operation, handler func(context.Context) error) error {
	o := j.object
	if !j.IsIntercepted() {
		return handler(j)
	}
	call, isDeclared := j.describe()
	if op != nil { // Finding the handler may have changed what the message looks like.
		call.Subprotocol = op.Subprotocol
		call.Operation = op.Name
	}
	if o.IsResident() && (isRuntimesOwn(call.Subprotocol) || !isDeclared) {
		return handler(j)
	}
	if o.turns() != nil {
		handler = onlyOnce(handler)
	}
	switch run := intercept(j, slices.Concat(o.exe.interceptors, o.class.Interceptors), call, handler); {
	case run.err == nil:
		return nil
	case run.wasCalled && !failure.IsRefusal(run.own):
		// The handler has not decided on this error, so its changes must not be kept, whatever the code.
		return failure.Of(run.err)
	case !run.wasCalled && failure.IsRefusal(run.err) && call.Way != WayAlarm:
		// An alarm that is refused before its handler would not be told from one that its object cannot read.
		return j.RefuseBeforeHandler(run.err)
	default:
		return run.err
	}
}

// onlyOnce is for a durable object, whose turn would keep the changes of both runs.
func onlyOnce(handler func(context.Context) error) func(context.Context) error {
	hasRun := false
	return func(ctx context.Context) error {
		if hasRun {
			return failure.Failed.Errorf("an interceptor cannot run a durable object's handler twice")
		}
		hasRun = true
		return handler(ctx)
	}
}

// isRuntimesOwn picks the subprotocols without which an executable could be neither found nor watched.
func isRuntimesOwn(subprotocol string) bool {
	return subprotocol == observe.Monitoring || subprotocol == observe.LocalDirectory
}

var errNotCalled = failure.Failed.Errorf("an interceptor has neither called next nor given an error")

// An interception is what has come of running something within interceptors.
type interception struct {
	wasCalled bool
	own       error // This is what it last returned itself.
	err       error // This is what the interceptors have made of that.
}

// intercept runs do within the interceptors, the first of them outermost. They cannot turn a failure into
// a success, as there would be no result.
func intercept(ctx context.Context, interceptors []Interceptor, call Call, do func(context.Context) error) (run interception) {
	run.own = errNotCalled
	next := func(ctx context.Context) error {
		run.wasCalled = true
		run.own = errUnfinished
		run.own = do(ctx)
		return run.own
	}
	for _, interceptor := range slices.Backward(interceptors) {
		inner := next
		next = func(ctx context.Context) error { return interceptor(ctx, call, inner) }
	}
	err := next(ctx)
	run.err = cmp.Or(err, run.own)
	return run
}

var errUnfinished = failure.Panic.Errorf("an interceptor has recovered from a panic, and given no error")

// describe is for a message that is about to leave, and leaves out its two ends. It reports false for one that only goes on with a
// conversation.
func (out *outgoing) describe(wantsAnswer bool) (call Call, isNew bool) {
	call.Outgoing = true
	var env envelope.Envelope
	if out.call != nil {
		op := out.call.Operation()
		env.Verb = op.Verb
		call.Subprotocol = op.Subprotocol
		call.Operation = op.Name
	} else if !out.message.IsZero() {
		env.Open(out.message)
		call.Subprotocol, call.Operation = env.ClaimedOperation()
	}
	call.Way = wayOf(&env, wantsAnswer)
	return call, !env.IsReply() && !env.Verb.Steers()
}
