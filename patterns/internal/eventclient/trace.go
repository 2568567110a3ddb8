package eventclient

import (
	"context"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
)

// This file gives events their spans. Events travel in batches, so no message is one's own.

const maxShownType = 80

// A Trace is the context in which a subscriber goes on with an event.
type Trace struct {
	exe     *core.Executable
	context tracing.Context
}

// Resume returns ctx within the trace. If t is nil, it returns ctx.
func (t *Trace) Resume(ctx context.Context) context.Context {
	if t == nil {
		return ctx
	}
	return t.exe.Resume(ctx, t.context)
}

// describe names an event's type as the object, since that is what the event is addressed to.
func describe(operation string, event kqml.Value) core.Call {
	return core.Call{
		Object:      clip.Text(fold.Case(event.At(0).String()), maxShownType),
		Subprotocol: "pubsub",
		Operation:   operation,
		Way:         core.WayEvent,
	}
}

// beginPublishing returns the context that an event is to carry, and what ends its producer's span.
func (c *Client) beginPublishing(ctx context.Context, event kqml.Value) (tracing.Context, func(error)) {
	exe := inside.Executable(c.exe)
	trace := exe.TraceOf(ctx)
	if trace.IsUpkeep() { // An event with no context has no spans either, and is smaller.
		return tracing.Context{}, func(error) {}
	}
	if !exe.WantsSpans() {
		return trace, func(error) {}
	}
	call := describe("publish", event)
	call.Outgoing = true
	call.Caller = exe.Name()
	if o := core.Self(ctx); o != nil {
		call.Caller = o.Name()
	}
	ctx, end := exe.BeginSpan(ctx, call)
	return exe.TraceOf(ctx), end
}

// noteReceived makes the consumer's span of an event that has a trace. The span ends at once, because a
// program need never say that it has finished with the event.
func (c *Client) noteReceived(event kqml.Value, trace tracing.Context) *Trace {
	if trace.IsZero() {
		return nil
	}
	exe := inside.Executable(c.exe)
	if exe.WantsSpans() {
		call := describe("receive", event)
		call.Caller = dispatch.Name
		ctx, end := exe.BeginSpan(exe.Resume(context.Background(), trace), call)
		trace = exe.TraceOf(ctx)
		end(nil)
	}
	return &Trace{exe: exe, context: trace}
}
