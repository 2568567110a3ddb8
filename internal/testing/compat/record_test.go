package compat_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
)

func updating() bool { return os.Getenv("BOND_UPDATE") != "" }

func readLines(t *testing.T, path string) []string {
	t.Helper()
	text, err := os.ReadFile(path)
	is.OK(t, err)
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
}

func writeLines(t *testing.T, path string, lines []string) {
	t.Helper()
	is.OK(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644))
}

// without returns the lines of a that b lacks, sorted and each once.
func without(a, b []string) []string {
	b = slices.Sorted(slices.Values(b))
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(a))), func(line string) bool {
		_, found := slices.BinarySearch(b, line)
		return found
	})
}

// checkRecord compares features, one a line, with those in a file.
func checkRecord(t *testing.T, path string, features []string) {
	t.Helper()
	if updating() {
		writeLines(t, path, without(features, nil))
	}
	recorded := readLines(t, path)
	if gone := without(recorded, features); len(gone) > 0 {
		t.Errorf("these lines of %s were removed or changed; if the manual shows them, CHANGELOG.md needs an upgrade step; record them with BOND_UPDATE=1:\n-%s", path, strings.Join(gone, "\n-"))
	}
	if added := without(features, recorded); len(added) > 0 {
		t.Errorf("these are new; if users need them, add them to %s with BOND_UPDATE=1:\n+%s", path, strings.Join(added, "\n+"))
	}
}
