package eventwire

import (
	"context"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file is about the trace contexts of events.

// tracesParam is on the message by which a client moves in, if it wants its events' contexts. It is not in
// the content, as a dispatcher that knows nothing of traces refuses an unknown keyword there.
const tracesParam = ":event-traces"

// AskForTraces returns a client's request to move in, with its wish for trace contexts.
func AskForTraces(m kqml.Message) kqml.Message { return m.With(tracesParam, kqml.Word("t")) }

// WantsTraces reports whether a client's request to move in has that wish.
func WantsTraces(r *object.Request) bool { return r.Message().Get(tracesParam).Is("t") }

// TracesFor returns as much of some events' traces as a client may be told, given its request to move in.
func TracesFor(r *object.Request, traces dispatch.Traces) (told dispatch.Traces) {
	if len(traces) == 0 || !WantsTraces(r) {
		return nil
	}
	for _, e := range traces {
		told = told.With(e.Index, inside.Request(r).TraceForAsker(e.Valid()))
	}
	return told
}

// PlainEvent returns the message that tells an event to a plain subscriber, given its request to subscribe.
func PlainEvent(r *object.Request, event kqml.Value, trace tracing.Context) kqml.Message {
	m := kqml.NewMessage(kqml.Tell, event)
	if trace.IsZero() {
		return m
	}
	return inside.Request(r).TraceForAsker(trace.Valid()).Into(m)
}

// traceOfHandler returns the context for an event that has come in a message of its own.
func traceOfHandler(ctx context.Context) tracing.Context {
	return core.ExecutableOf(ctx).TraceOf(ctx).Clone()
}

// tracesOf gives each of a publication's events its own context, or else that of the message.
func (p Publication) tracesOf(ctx context.Context, count int) (traces dispatch.Traces) {
	own := p.Traces.Valid().Between(0, count)
	common := traceOfHandler(ctx)
	if common.IsZero() {
		return own
	}
	for i := range count {
		trace := own.At(i)
		if trace.IsZero() {
			trace = common
		}
		traces = traces.With(i, trace)
	}
	return traces
}
