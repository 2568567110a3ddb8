package core

import (
	"cmp"
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/monitor"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/core/stored"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/kqml"
)

// This file follows one message from its arrival to its answer, for a tracer, for those who watch the
// steps of requests, and for the figures of its operation. With none of those, a message
// in text has no span. A nil span does nothing.

// A span is the handling of one message. Its times are by the executable's clock.
type span struct {
	scope traceScope // This has the values of the handler's context.
	exe   *Executable
	link  *Link // This is nil if the sender is local.

	call       Call
	isDeclared bool // Its operation is one that the kind has, and not just what the message claims.
	isCounted  bool
	hasBegun   bool
	stepID     string            // This is empty unless steps are watched.
	cause      string            // This is the one that came with the message.
	endTraced  func(code string) // This is nil unless the tracer has a span for it.

	arrived, began, returned, stored time.Duration
	waited, onDisk                   atomic.Int64 // These count the waits within the handler.

	pending atomic.Uint32
	ended   atomic.Bool
	failure atomic.Pointer[failure.Error]
}

// A span ends when none of these is pending.
const (
	pendingHandler uint32 = 1 << iota
	pendingDisk
	pendingAnswer
)

// wantsSpan reports whether a message needs one, given whether its trace says that it is not recorded.
func (e *Executable) wantsSpan(isUnsampled bool) bool {
	mayBeRecorded := e.tracer != nil && (!isUnsampled || !e.sampling.isOurs)
	return mayBeRecorded || e.monitor.steps.IsWatched() || e.monitor.operations.IsWatched()
}

// newSpan is called as a message arrives.
func (e *Executable) newSpan(from *Link, trace tracing.Context, owesAnswer bool) *span {
	s := &span{exe: e, link: from, arrived: e.now()}
	s.scope = traceScope{Context: e.ctx, trace: trace, timer: s}
	s.pending.Store(pendingHandler)
	if owesAnswer {
		s.pending.Or(pendingAnswer)
	}
	return s
}

// nameStep gives the span the id that a trace has shown with its message, if there is one.
func (s *span) nameStep(id string) {
	if s != nil {
		s.stepID = id
	}
}

// shownStep returns the id for a trace to show with a message whose span has begun.
func (s *span) shownStep() string {
	if s == nil {
		return ""
	}
	return s.stepID
}

// begin is called when the job's turn has come, or it is dropped.
func (s *span) begin(j *Job) {
	if s == nil || s.hasBegun || j.object.class.Behavior == nil {
		return
	}
	s.call, s.isDeclared = j.describe()
	isMonitoring := j.Uncounted || tracing.IsMonitoring(s.call.Subprotocol) || j.object.IsResident() && !s.isDeclared
	isUpkeep := isMonitoring || tracing.IsUpkeep(s.call.Subprotocol) || s.call.Operation == describeOperation
	s.isCounted = !isMonitoring
	s.start(!isUpkeep || !s.scope.trace.IsZero())
}

// start makes the span the cause of whatever is sent within it, if it is part of a request.
func (s *span) start(isPartOfRequest bool) {
	e := s.exe
	s.hasBegun = true
	s.began = e.now()
	trace := &s.scope.trace
	isPartOfRequest = isPartOfRequest && !trace.IsUpkeep()
	if isPartOfRequest && e.monitor.steps.IsWatched() {
		if s.stepID == "" {
			s.stepID = tracing.NewStepID()
		}
		s.cause = trace.Cause
		root, _, _ := strings.Cut(trace.Cause, "-")
		trace.Cause = cmp.Or(root, s.stepID) + "-" + s.stepID
	} else {
		s.stepID = ""
	}
	if !isPartOfRequest || e.tracer == nil {
		return
	}
	isSampled := e.sample(trace)
	s.scope.Context = e.tracer.Join(s.scope.Context, trace.Parent, trace.State)
	if isSampled {
		s.scope.Context, s.endTraced = e.tracer.Start(s.scope.Context, s.declaredCall(), e.started.Add(s.arrived))
	}
}

// declaredCall leaves out what a sender has made up, as names of spans and metrics must be few.
func (s *span) declaredCall() Call {
	call := s.call
	if !s.isDeclared {
		call.Subprotocol = ""
		call.Operation = observe.OtherOperation
	}
	return call
}

// now reads the clock only for a span.
func (s *span) now() time.Duration {
	if s == nil {
		return 0
	}
	return s.exe.now()
}

// timerOf returns the span whose waits include those of ctx, or nil.
func timerOf(ctx context.Context) *span {
	if scope := scopeOf(ctx); scope != nil {
		return scope.timer
	}
	return nil
}

// addWait counts the time since [span.now] as spent waiting for others.
func (s *span) addWait(since time.Duration) {
	if s != nil {
		s.waited.Add(int64(s.now() - since))
	}
}

// addDiskWait counts it as spent waiting for the disk.
func (s *span) addDiskWait(since time.Duration) {
	if s != nil {
		s.onDisk.Add(int64(s.now() - since))
	}
}

// noteFailure keeps the first.
func (s *span) noteFailure(reason error) {
	if s != nil {
		s.failure.CompareAndSwap(nil, failure.Of(reason))
	}
}

// awaitDisk is called as a durable object's handler returns, while its turn is still open.
func (s *span) awaitDisk(turns *stored.Turns) {
	s.returned = s.now()
	s.pending.Or(pendingDisk)
	holdOrRelease(turns, stored.Held{Release: func(undone *failure.Error, unstored error) {
		if undone != nil {
			s.noteFailure(undone)
		} else if unstored != nil {
			s.noteFailure(unstored)
		}
		s.stored = s.now()
		s.finish(pendingDisk)
	}})
}

// handled is called when the job is over. Only the first call counts.
func (s *span) handled() {
	if s == nil || s.pending.Load()&pendingHandler == 0 {
		return
	}
	if s.returned == 0 {
		s.returned = s.now()
	}
	s.finish(pendingHandler)
}

func (s *span) finish(part uint32) {
	if s != nil && s.pending.And(^part) == part && s.hasBegun && !s.ended.Swap(true) {
		s.end()
	}
}

func (s *span) end() {
	e := s.exe
	now := e.now()
	code := shownCode(s.failure.Load())
	if s.endTraced != nil {
		s.endTraced(code)
	}
	if s.isCounted && e.monitor.operations.IsWatched() {
		call := s.declaredCall()
		name := observe.OperationName{Kind: call.Kind, Subprotocol: call.Subprotocol, Operation: call.Operation}
		e.monitor.operations.Record(name, now, now-s.arrived, code != "")
	}
	if s.stepID != "" {
		e.monitor.publishStep(s.step(now, code))
	}
}

// shownCode returns "" for nil. A code may have come from anywhere.
func shownCode(reason *failure.Error) string {
	if reason == nil {
		return ""
	}
	return strings.ToValidUTF8(clip.Text(string(reason.Code), 80), "?")
}

// step divides the span's time. Waits that overlap count once, as far as the handler's own time shows it.
func (s *span) step(now time.Duration, code string) observe.Step {
	e := s.exe
	ran := s.returned - s.began
	onDisk := min(ran, time.Duration(s.onDisk.Load()))
	waited := min(ran-onDisk, time.Duration(s.waited.Load()))
	settled := max(s.returned, s.stored)

	step := observe.Step{
		ID:        s.stepID,
		At:        e.started.Add(s.arrived),
		Object:    e.monitor.party(nil, s.call.Object),
		Caller:    e.monitor.party(s.link, s.call.Caller),
		Operation: monitor.ShownText(s.call.Operation),
		Way:       kqml.Symbol(s.call.Way),
		Code:      kqml.Symbol(code),
		Queued:    s.began - s.arrived,
		Handler:   ran - onDisk - waited,
		Disk:      onDisk + settled - s.returned,
		Waiting:   waited + now - settled,
	}
	step.Root, step.Parent, _ = strings.Cut(s.cause, "-")
	step.Root = cmp.Or(step.Root, step.ID)
	step.Trace, _ = e.TraceOf(&s.scope).IDs()
	return step
}

// BeginSpan is for a service that handles or sends something itself, where no message is its own: an event
// in a batch, say. The span is caused by ctx's, and causes what is done with the context that it returns.
func (e *Executable) BeginSpan(ctx context.Context, call Call) (_ context.Context, end func(error)) {
	if !e.wantsSpan(false) {
		return ctx, func(error) {}
	}
	s := e.newSpan(nil, e.TraceOf(ctx), false)
	s.call = call
	s.isDeclared = true
	s.scope.Context = ctx
	s.start(true)
	return &s.scope, func(err error) {
		if err != nil {
			s.noteFailure(err)
		}
		s.handled()
	}
}
