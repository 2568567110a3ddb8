//go:build !race

package dispatch_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/is"
)

// Each case compiles this package with one safeguard taken out, and runs the simulation.
func TestTheSimulationNoticesAMissingSafeguard(t *testing.T) {
	for name, c := range map[string]struct{ file, code, without, complaint string }{
		"removal of a publisher's retries": {
			"origin.go", "events = events[min(s.Published+1-first, int64(len(events))):]", "", "duplicate: ",
		},
		"removal of repeats in a stream": {"stream.go", "repeat := p.Seq <= last;", "repeat := false;", "duplicate: "},
		"causal holding":                 {"causal.go", "range p.After {", "range p.After[:0] {", "out of order: "},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := string(is.Must(os.ReadFile(c.file)))
			is.Equal(t, strings.Count(source, c.code), 1)
			mutant, overlay := filepath.Join(t.TempDir(), c.file), filepath.Join(t.TempDir(), "overlay.json")
			is.OK(t, os.WriteFile(mutant, []byte(strings.Replace(source, c.code, c.without, 1)), 0o600))
			is.OK(t, os.WriteFile(overlay, is.Must(json.Marshal(map[string]any{"Replace": map[string]string{c.file: mutant}})), 0o600))
			output, _ := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay, "-run", "^TestSimulation$", "-seeds", "1").CombinedOutput()
			is.Mentions(t, string(output), "--- FAIL: TestSimulation", c.complaint)
		})
	}
}
