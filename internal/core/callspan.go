package core

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/monitor"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/kqml"
)

// This file gives a message that leaves its sender's trace, and takes it through the tracer and the
// interceptors.

// mayObserve reports whether there may be more to a message that is sent with ctx than sending it.
func (e *Executable) mayObserve(ctx context.Context) bool {
	return e.tracer != nil || len(e.callInterceptors) != 0 || scopeOf(ctx) != nil
}

// giveTrace gives a message its trace, and reports whether it must also go through [Shadow.observe].
func (e *Executable) giveTrace(ctx context.Context, out *outgoing) (needsMore bool) {
	if out.isObserved {
		return false
	}
	if out.isPartOfRequest() {
		out.trace = e.TraceOf(ctx)
		if out.trace.IsZero() && out.call == nil {
			out.trace = tracing.Of(out.message)
		}
		out.isSampled = e.sample(&out.trace)
	}
	return out.isSampled || len(e.callInterceptors) != 0 || e.monitor.steps.IsWatched()
}

// isPartOfRequest is false for upkeep, and for a message that only goes on with a conversation.
func (out *outgoing) isPartOfRequest() bool {
	if out.call != nil {
		return !tracing.IsUpkeep(out.call.Operation().Subprotocol)
	}
	call, isNew := out.describe(false)
	// What a dispatcher is sent as a post belongs to a request, though nothing else that it is sent does.
	isUpkeep := tracing.IsUpkeep(call.Subprotocol) && call.Way != WayPost || call.Operation == describeOperation
	return isNew && !isUpkeep
}

// askObserved copies the message, so that only this way puts it on the heap.
func (s *Shadow) askObserved(ctx context.Context, given *outgoing) (a slots.Answer, err error) {
	out := *given
	out.isObserved = true
	timer := timerOf(ctx)
	defer timer.addWait(timer.now())
	err = s.observe(ctx, &out, true, func(ctx context.Context) (err error) {
		a, err = s.ask(ctx, &out)
		return err
	})
	a.Err = err
	return a, err
}

func (s *Shadow) sendObserved(ctx context.Context, given *outgoing) error {
	out := *given
	return s.observe(ctx, &out, false, func(ctx context.Context) error { return failure.Unsent(s.sendNow(ctx, &out)) })
}

// observe has send called within a span and the interceptors.
func (s *Shadow) observe(ctx context.Context, out *outgoing, wantsAnswer bool, send func(context.Context) error) error {
	e := s.exe
	call, isNew := out.describe(wantsAnswer)
	call.Object = s.Name()
	call.Caller = cmp.Or(senderOf(ctx, e).nameOrNone(), e.name)
	if !isNew || isRuntimesOwn(call.Subprotocol) {
		return send(ctx)
	}
	if !out.isPartOfRequest() || out.trace.IsUpkeep() {
		return e.interceptCall(ctx, call, send)
	}

	began := time.Now()
	scope := e.newScope(ctx, out.trace)
	scope.timer = timerOf(ctx)
	code := string(failure.Panic) // This stands unless the interceptors return.
	if out.isSampled {
		var end func(string)
		scope.Context, end = e.tracer.Start(scope.Context, declaredOutgoing(call), began)
		defer func() { end(code) }()
	}
	err := e.interceptCall(scope, call, func(ctx context.Context) error {
		out.trace = e.TraceOf(ctx)
		return send(ctx)
	})
	code = ""
	if err != nil {
		code = shownCode(failure.Of(err))
	}
	if wantsAnswer && e.monitor.steps.IsWatched() {
		s.publishUnseenStep(e.TraceOf(scope), call, began, code)
	}
	return err
}

// declaredOutgoing leaves out the operation of a plain message that names no subprotocol. The first word of its
// content may be data, as in a fact that is told to an agent.
func declaredOutgoing(call Call) Call {
	if call.Subprotocol == "" {
		call.Operation = observe.OtherOperation
	}
	return call
}

func (e *Executable) interceptCall(ctx context.Context, call Call, send func(context.Context) error) error {
	if len(e.callInterceptors) == 0 {
		return send(ctx)
	}
	run := intercept(ctx, e.callInterceptors, call, func(ctx context.Context) error { return e.export(send(ctx)) })
	switch {
	// Only its receiver can say what has become of a post, as an earlier attempt may have been carried out.
	case call.Way == WayPost && run.wasCalled:
		return run.own
	case call.Way == WayPost:
		return failure.Unsent(failure.Busy.Errorf("an interceptor holds the post back: %v", run.err))
	case !run.wasCalled:
		return failure.Unsent(run.err)
	case failure.IsRefusal(run.err): // A handler that passes this up has not decided anything.
		return failure.Of(run.err)
	}
	return run.err
}

// publishUnseenStep tells of a question that no handler can tell of: one to a plain agent, or one that
// may not have arrived.
func (s *Shadow) publishUnseenStep(trace tracing.Context, call Call, began time.Time, code string) {
	to := s.route.Load()
	isToAgent := to != nil && to.link != nil && !to.toPeer()
	isLost := code == string(failure.Unreachable) || code == string(failure.UnknownReceiver) || code == string(failure.Timeout)
	if !isToAgent && !isLost {
		return
	}
	m := &s.exe.monitor
	step := observe.Step{
		ID:        tracing.NewStepID(),
		At:        began,
		Object:    monitor.ShownText(call.Object),
		Caller:    m.party(nil, call.Caller),
		Operation: monitor.ShownText(call.Operation),
		Way:       kqml.Symbol(call.Way),
		Code:      kqml.Symbol(code),
		Waiting:   time.Since(began),
	}
	if to != nil {
		step.Object = m.party(to.link, call.Object)
	}
	step.Root, step.Parent, _ = strings.Cut(trace.Cause, "-")
	if step.Root == "" {
		step.Root = step.ID
	}
	step.Trace, _ = trace.IDs()
	m.publishStep(step)
}

// tracedCallback has a slot's callback go on with the trace of an event, or else with that of the question.
func (s *Slot) tracedCallback(callback func(context.Context, slots.Answer)) func(context.Context, slots.Answer) {
	e := s.to.exe
	return func(ctx context.Context, a slots.Answer) {
		switch {
		case a.IsTraced:
			call := Call{Object: Self(ctx).name, Kind: Self(ctx).class.Kind, Caller: s.to.Name(), Way: WayEvent}
			call.Subprotocol = s.message.Get(kqml.Ontology).Text()
			call.Operation = s.message.Content().At(0).Text()
			traced, end := e.BeginSpan(e.newScope(ctx, tracing.Of(a.Message)), call)
			defer end(nil)
			ctx = traced
		case s.trace != nil && s.mode != slots.Subscription:
			ctx = e.newScope(ctx, *s.trace)
		}
		callback(ctx, a)
	}
}
