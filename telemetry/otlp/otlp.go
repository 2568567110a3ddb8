// Package otlp exports an executable's spans over OTLP/HTTP, as OpenTelemetry's environment variables say.
//
//	bond.Main(bond.Config{Config: object.Config{Tracing: otlp.FromEnvironment}}, kinds...)
//
// It is apart from package telemetry because the exporter links gRPC.
package otlp

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/telemetry"
)

// FromEnvironment is a setting for [object.Config].Tracing. It turns tracing on only if
// OTEL_EXPORTER_OTLP_ENDPOINT or OTEL_EXPORTER_OTLP_TRACES_ENDPOINT is set. The service's name is the
// executable's, unless the environment gives one.
//
// Spans wait in a bounded queue, and are dropped when that is full. Those that wait are exported when
// the executable closes.
func FromEnvironment(executable string, log *slog.Logger) (object.Tracer, error) {
	if !isWanted() {
		return nil, nil
	}
	// Such a setting is often made for a whole machine, so it must not keep a server from starting.
	if protocol := setting("PROTOCOL"); protocol == "grpc" {
		log.Warn("no spans are exported, because OTEL_EXPORTER_OTLP_PROTOCOL is grpc; set it to http/protobuf, and give the collector's HTTP endpoint")
		return nil, nil
	}

	ctx := context.Background() // Neither of these uses the network.
	service, err := resource.New(ctx, resource.WithAttributes(semconv.ServiceName(executable)), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if errors.Is(err, resource.ErrPartialResource) {
		log.Warn("a part of OTEL_RESOURCE_ATTRIBUTES is left out", "error", err)
	} else if err != nil {
		return nil, err
	}
	sender, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, err
	}
	options := []sdk.TracerProviderOption{sdk.WithResource(service), sdk.WithBatcher(&exporter{SpanExporter: sender, log: log})}
	var t tracer
	if t.share, t.hasShare = shareOfNewTraces(); t.hasShare {
		options = append(options, sdk.WithSampler(sdk.AlwaysSample()))
	}
	t.provider = sdk.NewTracerProvider(options...)
	t.Tracer, err = telemetry.With(t.provider)(executable, log)
	return t, err
}

// shareOfNewTraces reads the samplers that follow a span's parent. Any other is left to the SDK, and so is
// an argument that it will complain of.
func shareOfNewTraces() (share float64, isSet bool) {
	switch strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_TRACES_SAMPLER"))) {
	case "", "parentbased_always_on":
		return 1, true
	case "parentbased_always_off":
		return 0, true
	case "parentbased_traceidratio":
		share, err := strconv.ParseFloat(strings.TrimSpace(os.Getenv("OTEL_TRACES_SAMPLER_ARG")), 64)
		return share, err == nil && share >= 0 && share <= 1
	}
	return 0, false
}

func isWanted() bool {
	exporters := strings.ToLower(cmp.Or(os.Getenv("OTEL_TRACES_EXPORTER"), "otlp"))
	isDisabled := strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true")
	return setting("ENDPOINT") != "" && strings.Contains(exporters, "otlp") && !isDisabled
}

// setting prefers the variable for traces to the one for all signals.
func setting(name string) string {
	return strings.TrimSpace(cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name)))
}

// A tracer owns its provider.
type tracer struct {
	object.Tracer
	provider *sdk.TracerProvider
	share    float64
	hasShare bool
}

func (t tracer) Share() (share float64, isSet bool) { return t.share, t.hasShare }

func (t tracer) Close(ctx context.Context) error { return t.provider.Shutdown(ctx) }

// An exporter logs only when the collector stops taking spans, and when it takes them again. The SDK
// would write to standard error for each batch.
type exporter struct {
	sdk.SpanExporter
	log       *slog.Logger
	isFailing atomic.Bool
}

func (e *exporter) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	err := e.SpanExporter.ExportSpans(ctx, spans)
	switch wasFailing := e.isFailing.Swap(err != nil); {
	case err != nil && !wasFailing:
		e.log.Warn("spans are lost, because the collector does not take them", "error", observe.RedactError(err))
	case err == nil && wasFailing:
		e.log.Info("the collector takes spans again")
	}
	return nil
}
