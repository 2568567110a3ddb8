package otlp_test

import (
	"fmt"
	"log"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/telemetry/otlp"
)

// The program is the same with a collector and without one. OTEL_EXPORTER_OTLP_ENDPOINT decides.
func ExampleFromEnvironment() {
	exe, err := object.Start(object.Config{Name: "alpha", Tracing: otlp.FromEnvironment})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(exe.Name(), exe.Close())
	// Output: alpha <nil>
}
