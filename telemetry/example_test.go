package telemetry_test

import (
	"context"
	"fmt"
	"log"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/telemetry"
)

func ExampleWith() {
	greet := object.Ask[struct{}, string](object.NewSubprotocol("greeting"), "greet")
	hello := func(context.Context, struct{}) (string, error) { return "hello", nil }
	recorder := tracetest.NewSpanRecorder()
	exe, err := object.Start(object.Config{
		Name:       "alpha",
		Procedures: []object.Option{object.HandleFunc(greet, hello)},
		Tracing:    telemetry.With(sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder))),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer exe.Close()

	ctx := context.Background()
	alpha, err := exe.Find(ctx, "alpha")
	if err == nil {
		_, err = greet.Call(ctx, alpha, struct{}{})
	}
	for _, span := range recorder.Started() {
		fmt.Println(span.SpanKind(), span.Name(), err)
	}
	// Output:
	// client greeting/greet <nil>
	// server greeting/greet <nil>
}
