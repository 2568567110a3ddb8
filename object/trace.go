package object

import (
	"context"
	"log/slog"
	"time"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/tracing"
)

// Tracing makes the tracer of an executable as that starts. It may return nil, for none. Packages
// telemetry and otlp have those for OpenTelemetry.
type Tracing func(executable string, log *slog.Logger) (Tracer, error)

// A Tracer makes spans for calls and handlers. Its methods are called from many goroutines, and only
// Close may wait.
type Tracer interface {
	// Start begins a span within ctx's, if that has one. The function end is called once, with the
	// code of the failure, or with "" for a success. The operation is _OTHER for a message that is handled
	// though its kind has not declared it, and for a plain one that is sent with no :ontology.
	Start(ctx context.Context, call Call, began time.Time) (_ context.Context, end func(code string))

	// Current returns ctx's span in the W3C form, or nothing.
	Current(ctx context.Context) (traceparent, tracestate string)

	// Join returns a context whose span is the one given, or none if traceparent is empty.
	Join(ctx context.Context, traceparent, tracestate string) context.Context

	// Share is asked once, and may leave sampling to Bond, which is much cheaper. Start is then called only
	// for that share of new traces, and within those whose traceparent says that they are sampled.
	Share() (share float64, isSet bool)

	// Close is called last as the executable closes, and is given [Limits].Drain to export what is left.
	Close(ctx context.Context) error
}

type tracerAdapter struct{ Tracer }

func (t tracerAdapter) Start(ctx context.Context, call core.Call, began time.Time) (context.Context, func(string)) {
	return t.Tracer.Start(ctx, Call(call), began)
}

func (t Tracing) adapted(executable string, log *slog.Logger) (core.Tracer, error) {
	if t == nil {
		return nil, nil
	}
	tracer, err := t(executable, log)
	if tracer == nil || err != nil {
		return nil, err
	}
	return tracerAdapter{tracer}, nil
}

// WithTrace returns a context whose messages carry a W3C trace context, such as one from the headers of an
// HTTP request. If that is malformed or empty, it returns ctx. A handler's context has its message's already.
func WithTrace(ctx context.Context, traceparent, tracestate string) context.Context {
	trace := tracing.Context{Parent: traceparent, State: tracestate}.Valid()
	if trace.IsZero() {
		return ctx
	}
	e := core.ExecutableOf(ctx)
	if before := e.TraceOf(ctx); !before.IsUpkeep() {
		trace.Cause = before.Cause
	}
	return e.Resume(ctx, trace)
}

// TraceOf returns the W3C trace context that a handler's messages carry, or that [WithTrace] has given
// ctx. Both are empty if there is none.
func TraceOf(ctx context.Context) (traceparent, tracestate string) {
	trace := core.ExecutableOf(ctx).TraceOf(ctx)
	return trace.Parent, trace.State
}

// Logger returns the executable's logger with the handler's object, and the trace_id and span_id of its
// message if that has a trace. For a context of no object it starts from [slog.Default].
func Logger(ctx context.Context) *slog.Logger { return core.LoggerOf(ctx) }
