// Package telemetry gives an executable OpenTelemetry spans for its calls and handlers.
//
//	exe, err := object.Start(object.Config{Tracing: telemetry.With(provider)})
//
// It links only OpenTelemetry's API. Package otlp adds the SDK, and an exporter that the environment sets up.
package telemetry

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/bondkqml/bond/object"
)

// scope names the library that makes the spans.
const scope = "github.com/bondkqml/bond/telemetry"

// With returns the setting for [object.Config].Tracing that makes spans with a provider. The provider stays
// the caller's to shut down. If it can be flushed, that is done when the executable closes.
func With(provider trace.TracerProvider) object.Tracing {
	return func(executable string, _ *slog.Logger) (object.Tracer, error) {
		spans := provider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL))
		return &tracer{provider: provider, spans: spans, executable: executable}, nil
	}
}

type tracer struct {
	provider   trace.TracerProvider
	spans      trace.Tracer
	executable string
}

// Start spends nothing on attributes unless the span is sampled.
func (t *tracer) Start(ctx context.Context, call object.Call, began time.Time) (context.Context, func(string)) {
	ctx, span := t.spans.Start(ctx, spanName(call), trace.WithSpanKind(spanKind(call)), trace.WithTimestamp(began))
	if !span.IsRecording() {
		return ctx, endUnrecorded
	}
	span.SetAttributes(attributes(call, t.executable)...)
	isRPC := !isMessaging(call)
	return ctx, func(code string) {
		if code != "" { // An error's text may quote an argument, so only its code is told.
			span.SetStatus(codes.Error, code)
			span.SetAttributes(semconv.ErrorTypeKey.String(code))
		}
		if code != "" && isRPC {
			span.SetAttributes(semconv.RPCStatusCodeKey.String(code))
		}
		span.End()
	}
}

func endUnrecorded(string) {}

// Share leaves the choice to the provider, whose sampler could be any.
func (t *tracer) Share() (share float64, isSet bool) { return 0, false }

func (t *tracer) Close(ctx context.Context) error {
	if provider, ok := t.provider.(interface{ ForceFlush(context.Context) error }); ok {
		return provider.ForceFlush(ctx)
	}
	return nil
}
