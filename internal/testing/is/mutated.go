package is

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Mutated returns what go test prints for the current package, when the one place in a
// file that has some code has other code instead. The file itself is not changed.
// As compiling is slow, it skips the test without $BOND_THOROUGH.
func Mutated(t testing.TB, file, code, instead string, args ...string) string {
	t.Helper()
	source := string(Must(os.ReadFile(file)))
	Equal(t, strings.Count(source, code), 1)
	if !thorough() {
		t.Skip("it compiles the package again; set BOND_THOROUGH=1")
	}
	mutant := filepath.Join(t.TempDir(), file)
	overlay := filepath.Join(t.TempDir(), "overlay.json")
	OK(t, os.WriteFile(mutant, []byte(strings.Replace(source, code, instead, 1)), 0o600))
	OK(t, os.WriteFile(overlay, Must(json.Marshal(map[string]any{"Replace": map[string]string{file: mutant}})), 0o600))
	output, _ := exec.CommandContext(t.Context(), "go", append([]string{"test", "-vet=off", "-overlay", overlay}, args...)...).CombinedOutput()
	return string(output)
}
