//go:build !race

package dispatch_test

import (
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
)

// Each case compiles this package with one safeguard taken out, and runs the simulation.
func TestTheSimulationNoticesAMissingSafeguard(t *testing.T) {
	for name, c := range map[string]struct{ file, code, without, complaint string }{
		"removal of a publisher's retries": {
			"origin.go", "batch = batch.From(s.Published + 1 - first)", "", "duplicate: ",
		},
		"removal of repeats in a stream": {"stream.go", "repeat := p.Seq <= last;", "repeat := false;", "duplicate: "},
		"causal holding":                 {"causal.go", "trails < len(p.After);", "trails < 0;", "out of order: "},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			output := is.Mutated(t, c.file, c.code, c.without, "-run", "^TestSimulation$", "-seeds", "1")
			is.Mentions(t, output, "--- FAIL: TestSimulation", c.complaint)
		})
	}
}
