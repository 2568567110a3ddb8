package core

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/core/tracing"
)

// This file keeps a request's trace in a Go context, from the message that brings it to those that
// hand it on. Files span.go and callspan.go time the work in between.

// A Tracer makes spans for some tracing system. Package object documents it.
type Tracer interface {
	Start(ctx context.Context, call Call, began time.Time) (_ context.Context, end func(code string))
	Current(ctx context.Context) (traceparent, tracestate string)
	Join(ctx context.Context, traceparent, tracestate string) context.Context
	Share() (share float64, isSet bool)
	Close(ctx context.Context) error
}

// sampling is what [Tracer.Share] has said.
type sampling struct {
	share  float64
	isOurs bool // Otherwise the tracer is shown every span, and decides.
}

// sample reports whether the tracer is to start a span within a trace. If a new trace is not to be recorded,
// it is given a traceparent that says so, or else the next executable would draw again.
func (e *Executable) sample(trace *tracing.Context) bool {
	switch {
	case e.tracer == nil, trace.IsUpkeep():
		return false
	case !e.sampling.isOurs:
		return true
	case trace.Parent != "":
		return !tracing.IsUnsampled(trace.Parent)
	case rand.Float64() < e.sampling.share:
		return true
	}
	trace.Parent = tracing.NewUnsampled()
	return false
}

// A traceScope is a context that belongs to a trace.
type traceScope struct {
	context.Context // With a tracer, this has its span.

	trace tracing.Context
	timer *span // This is nil unless waits within the scope are timed.
}

type traceScopeKey struct{}

func (s *traceScope) Value(key any) any {
	if key == (traceScopeKey{}) {
		return s
	}
	return s.Context.Value(key)
}

func scopeOf(ctx context.Context) *traceScope {
	s, _ := ctx.Value(traceScopeKey{}).(*traceScope)
	return s
}

// TraceOf returns what messages that are sent with ctx carry. The executable may be nil.
func (e *Executable) TraceOf(ctx context.Context) (trace tracing.Context) {
	if s := scopeOf(ctx); s != nil {
		trace = s.trace
	}
	if e == nil || e.tracer == nil {
		return trace
	}
	if parent, state := e.tracer.Current(ctx); parent != "" {
		trace.Parent = parent
		trace.State = state
	}
	return trace
}

// Resume returns a context that belongs to a trace, or to none if that is zero, whatever ctx does. It
// is for work that goes on later, or elsewhere. The executable may be nil.
func (e *Executable) Resume(ctx context.Context, trace tracing.Context) context.Context {
	return e.newScope(ctx, trace.Valid())
}

func (e *Executable) newScope(ctx context.Context, trace tracing.Context) *traceScope {
	if e != nil && e.tracer != nil {
		ctx = e.tracer.Join(ctx, trace.Parent, trace.State)
	}
	return &traceScope{Context: ctx, trace: trace}
}

// ExecutableOf returns that of the object that ctx belongs to, or nil.
func ExecutableOf(ctx context.Context) *Executable {
	if o := Self(ctx); o != nil {
		return o.exe
	}
	return nil
}

// LoggerOf returns a logger that names ctx's object and trace, if it has those.
func LoggerOf(ctx context.Context) *slog.Logger {
	log := slog.Default()
	if o := Self(ctx); o != nil {
		log = o.exe.log.With("object", o.name)
	}
	if trace, span := ExecutableOf(ctx).TraceOf(ctx).IDs(); trace != "" {
		log = log.With("trace_id", trace, "span_id", span)
	}
	return log
}

// traceFor returns as much of a trace as may go down a link, which is nil for a local receiver. A plain
// agent might choke on a parameter that it does not know, so it gets a trace only once it has sent one.
func (l *Link) traceFor(trace tracing.Context) tracing.Context {
	switch {
	case l == nil || l.Peer() != "":
		return trace
	case l.knowsTraces.Load():
		return tracing.Context{Parent: trace.Parent, State: trace.State}
	}
	return tracing.Context{}
}

// traceGreetingWait is how long after dialling a traced message waits to learn who is at the other end.
const traceGreetingWait = 250 * time.Millisecond

// awaitGreetingIfTraced keeps the first messages on a new link from losing their trace, as a Bond executable
// looks like a plain agent until it has greeted. A real one never does, so the wait is short, and leaves the
// call most of its time.
func (l *Link) awaitGreetingIfTraced(ctx context.Context) {
	wait := l.peer.since + traceGreetingWait - l.exe.now()
	if wait <= 0 || isClosed(l.peer.known) {
		return
	}
	if trace := l.exe.TraceOf(ctx); trace.IsZero() || trace.IsUpkeep() {
		return
	}
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/4)
	}
	handOver(ctx)
	select {
	case <-l.peer.known:
	case <-time.After(wait):
	case <-l.gone:
	case <-ctx.Done():
	}
}

// closeTracer only logs a failure, as no work is lost with a span.
func (e *Executable) closeTracer() {
	if e.tracer == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), e.limits.Drain)
	defer cancel()
	if err := e.tracer.Close(ctx); err != nil {
		e.log.Warn("the last spans have not been exported", "error", observe.RedactError(err))
	}
}
