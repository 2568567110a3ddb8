package compat_test

import (
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/is"
)

// A package imports only from its own top-level folder and the earlier ones. bond is the root.
var layers = []string{"kqml", "object", "patterns", "directory", "roles", "subprotocol", "bond", "cmd", "examples"}

var (
	natsModules = []string{"github.com/nats-io"}
	sqlDrivers  = []string{"modernc.org/sqlite", "github.com/jackc"}
)

func layerOf(pkg string) int {
	top, _, _ := strings.Cut(short(pkg), "/")
	return slices.Index(layers, top)
}

func among(pkg string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return within(pkg, prefix) })
}

// imported calls f with all that pkg imports, itself or through the module's packages for which
// through holds, and with the way there.
func imported(pkg string, through func(string) bool, f func(pkg, way string)) {
	ways := map[string]string{pkg: short(pkg)}
	for queue := []string{pkg}; len(queue) > 0; queue = queue[1:] {
		for _, next := range tree()[queue[0]].imports {
			if ways[next] == "" {
				ways[next] = ways[queue[0]] + " -> " + short(next)
				if tree()[next] != nil && through(next) {
					queue = append(queue, next)
				}
			}
		}
	}
	for _, found := range slices.Sorted(maps.Keys(ways)) {
		f(found, ways[found])
	}
}

func TestImportsGoOnlyToEarlierFolders(t *testing.T) {
	for _, pkg := range slices.DeleteFunc(packages(), isInternal) {
		if len(tree()[pkg].files) > 0 && layerOf(pkg) < 0 {
			t.Errorf("%s has no place in the order %v", short(pkg), layers)
		}
		imported(pkg, isInternal, func(other, way string) {
			if within(other, module) && layerOf(other) > layerOf(pkg) {
				t.Errorf("%s goes against the order %v", way, layers)
			}
		})
	}
}

func TestOnlyClusterImportsNATS(t *testing.T) {
	const cluster = module + "/directory/cluster"
	for _, pkg := range publicPackages() {
		// The root assembles a cluster, and so links NATS that way.
		imported(pkg, func(next string) bool { return pkg != module || next != cluster }, func(other, way string) {
			if pkg != cluster && among(other, natsModules) {
				t.Errorf("%s: NATS belongs in directory/cluster", way)
			}
		})
	}
}

func TestOnlyProgramsImportSQLDrivers(t *testing.T) {
	for _, pkg := range packages() {
		for _, other := range tree()[pkg].imports {
			if among(other, sqlDrivers) && layerOf(pkg) < slices.Index(layers, "cmd") {
				t.Errorf("%s imports %s: leave the choice of drivers to commands and examples", short(pkg), other)
			}
		}
	}
}

func TestTheCoreLinksNoDatabaseNATSOrStarlark(t *testing.T) {
	tree() // the result depends on the files
	heavy := slices.Concat(natsModules, sqlDrivers, []string{"database/sql", "go.etcd.io/bbolt", "go.starlark.net"})
	linked := goList(t, "-deps", module+"/kqml", module+"/object")
	is.Equal(t, slices.Contains(linked, module+"/internal/transport"), true)
	for _, pkg := range linked {
		if among(pkg, heavy) {
			t.Errorf("a program that imports only kqml and object links %s", pkg)
		}
	}
}

// goList returns the lines that go list prints.
func goList(t *testing.T, args ...string) []string {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, &complaints)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}
