package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/telemetry/otlp"
)

func serveSampled() string {
	exe := startBond(object.Config{Listen: []string{"tcp://127.0.0.1:0"}, Tracing: otlp.FromEnvironment})
	must(exe.Add("echo", echoKind, &echoer{}))
	return exe.URLs()[0]
}

// sampledRate is ask-64 with OpenTelemetry on at both ends, which export to a collector in the callers'
// process. That reads each batch and drops it. The system plain has no tracing.
func sampledRate(share string) func(system string) float64 {
	return func(system string) float64 {
		if system == "plain" {
			return remotely(askRate)("bond")
		}
		collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body) // The server may be stopped in the midst of a batch.
		}))
		defer collector.Close()
		check(os.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL))
		check(os.Setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio"))
		check(os.Setenv("OTEL_TRACES_SAMPLER_ARG", share))
		address, stop := startServer("sampled")
		defer stop()
		exe := startBond(object.Config{Connect: []string{address}, Tracing: otlp.FromEnvironment})
		defer exe.Close()
		return warmed[client](askRate, bondClient{must(exe.Find(context.Background(), "echo"))})
	}
}
