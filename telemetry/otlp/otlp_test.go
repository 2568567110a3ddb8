package otlp_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/internal/testing/otlptest"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/telemetry/otlp"
)

var ping = object.Ask[struct{}, struct{}](object.NewSubprotocol("pinging"), "ping")

// run has an executable call itself a number of times, and close. It returns the log.
func run(t *testing.T, calls int, drain time.Duration) string {
	var log bytes.Buffer
	exe := is.Must(object.Start(object.Config{
		Name:       "alpha",
		Tracing:    otlp.FromEnvironment,
		Limits:     object.Limits{Drain: drain},
		Logger:     slog.New(slog.NewTextHandler(&log, nil)),
		Procedures: []object.Option{object.HandleFunc(ping, func(context.Context, struct{}) (struct{}, error) { return struct{}{}, nil })},
	}))
	self := is.Must(exe.Find(t.Context(), "alpha"))
	for range calls {
		is.Must(ping.Call(t.Context(), self, struct{}{}))
	}
	is.OK(t, exe.Close())
	return log.String()
}

func TestSpansAreExportedWhenTheExecutableCloses(t *testing.T) {
	receiver := otlptest.Start(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.URL)
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "3600000")
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=shop")
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "region=north")
	run(t, 1, time.Minute)
	t.Setenv("OTEL_SERVICE_NAME", "tills")
	run(t, 1, time.Minute)

	var got []string
	for _, s := range receiver.Spans() {
		got = append(got, strings.Join([]string{s.Name, s.Attributes["service.name"], s.Attributes["region"], s.Header.Get("X-Team")}, " "))
	}
	is.Equal(t, got, []string{"pinging/ping alpha north shop", "pinging/ping alpha north shop", "pinging/ping tills north shop", "pinging/ping tills north shop"})
}

func TestTheEnvironmentCanTurnExportOff(t *testing.T) {
	for name, value := range map[string]string{
		"OTEL_EXPORTER_OTLP_ENDPOINT": "",
		"OTEL_SDK_DISABLED":           "TRUE",
		"OTEL_TRACES_EXPORTER":        "none",
		"OTEL_TRACES_SAMPLER":         "always_off",
		"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
	} {
		t.Run(name, func(t *testing.T) {
			receiver := otlptest.Start(t)
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.URL)
			t.Setenv(name, value)
			log := run(t, 1, time.Minute)
			is.Equal(t, len(receiver.Spans()), 0)
			is.Equal(t, strings.Contains(log, name), value == "grpc")
		})
	}
}

func TestACollectorThatHangsHoldsUpNeitherCallsNorClose(t *testing.T) {
	var requests atomic.Int32
	over := make(chan struct{})
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		requests.Add(1)
		<-over
	}))
	defer collector.Close()
	defer close(over)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
	t.Setenv("OTEL_BSP_EXPORT_TIMEOUT", "3600000")

	const farMoreThanTheQueueHolds = 5000
	is.Mentions(t, run(t, farMoreThanTheQueueHolds, 100*time.Millisecond), "the last spans have not been exported")
	is.Equal(t, requests.Load() <= 1, true)
}

func TestACollectorThatRefusesIsLoggedOnce(t *testing.T) {
	collector := httptest.NewServer(http.NotFoundHandler())
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	t.Setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1")
	is.Equal(t, strings.Count(run(t, 10, time.Minute), "spans are lost"), 1)
}

func TestAShareOfRequestsIsSampledWhole(t *testing.T) {
	receiver := otlptest.Start(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.URL)
	t.Setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
	t.Setenv("OTEL_TRACES_SAMPLER_ARG", "0.25")
	start := func(config object.Config, handle func(context.Context, struct{}) (struct{}, error)) *object.Executable {
		config.Tracing = otlp.FromEnvironment
		config.Listen = []string{"tcp://127.0.0.1:0"}
		config.Procedures = []object.Option{object.HandleFunc(ping, handle)}
		return is.Must(object.Start(config))
	}
	traces := map[string]bool{}
	last := start(object.Config{Name: "last"}, func(ctx context.Context, _ struct{}) (struct{}, error) {
		parent, _ := object.TraceOf(ctx)
		traces[parent[3:35]] = strings.HasSuffix(parent, "1") || strings.HasSuffix(parent, "3")
		return struct{}{}, nil
	})
	middle := start(object.Config{Name: "middle", Connect: last.URLs()}, func(ctx context.Context, _ struct{}) (struct{}, error) {
		return ping.Call(ctx, is.Must(object.Self(ctx).Executable().Find(ctx, "last")), struct{}{})
	})
	first := start(object.Config{Connect: middle.URLs()}, nil)
	const calls = 400
	to := is.Must(first.Find(t.Context(), "middle"))
	for range calls {
		is.Must(ping.Call(t.Context(), to, struct{}{}))
	}
	is.OK(t, errors.Join(first.Close(), middle.Close(), last.Close()))

	spans := map[string]int{}
	for _, s := range receiver.Spans() {
		spans[s.Trace]++
	}
	is.Equal(t, len(traces), calls)
	is.Equal(t, len(spans) > calls/10 && len(spans) < calls*4/10, true) // That is within seven standard deviations.
	for trace, isSampled := range traces {
		is.Equal(t, spans[trace], map[bool]int{true: 4}[isSampled])
	}
}
