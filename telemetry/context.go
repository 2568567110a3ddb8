package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// This file moves a span between a Go context and its W3C text.

// headers is a carrier of just the two.
type headers struct{ parent, state string }

func (h *headers) field(key string) *string {
	if key == "traceparent" {
		return &h.parent
	}
	return &h.state
}

func (h *headers) Get(key string) string { return *h.field(key) }
func (h *headers) Set(key, value string) { *h.field(key) = value }
func (h *headers) Keys() []string        { return propagation.TraceContext{}.Fields() }

func (t *tracer) Current(ctx context.Context) (traceparent, tracestate string) {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return "", ""
	}
	var h headers
	propagation.TraceContext{}.Inject(ctx, &h)
	return h.parent, h.state
}

func (t *tracer) Join(ctx context.Context, traceparent, tracestate string) context.Context {
	if traceparent != "" {
		if current, _ := t.Current(ctx); current == traceparent { // The caller's own span is a better parent than its copy.
			return ctx
		}
		return propagation.TraceContext{}.Extract(ctx, &headers{traceparent, tracestate})
	}
	if trace.SpanContextFromContext(ctx).IsValid() {
		return trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	}
	return ctx
}
