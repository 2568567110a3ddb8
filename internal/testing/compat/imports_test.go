package compat_test

import (
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
)

// A package imports only from its own folder in this list and the earlier ones. bond is the root.
var layers = []string{
	"internal/base", "internal/syntax", "kqml", "internal/core", "object",
	"internal/service", "internal/storage", "internal/keys", "internal/events", "internal/monitorwire",
	"telemetry", "patterns", "directory", "roles", "subprotocol",
	"internal/cmdline", "bond", "internal/sample", "cmd", "examples", "internal/release", "internal/testing",
}

var (
	natsModules = []string{"github.com/nats-io"}
	sqlDrivers  = []string{"modernc.org/sqlite", "github.com/jackc"}
)

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(layer string) bool { return within(short(pkg), layer) })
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
	for _, pkg := range packages() {
		if layerOf(pkg) < 0 {
			t.Errorf("%s has no place in the order %v", short(pkg), layers)
		}
		for _, other := range tree()[pkg].imports {
			if within(other, module) && layerOf(other) > layerOf(pkg) {
				t.Errorf("%s imports %s, against the order %v", short(pkg), short(other), layers)
			}
		}
	}
}

// partsOfTheCore gives, for each, the others that it may import. Package core joins them.
var partsOfTheCore = map[string][]string{
	"budget":        nil,
	"failure":       nil,
	"observe":       nil,
	"storednames":   nil,
	"transport":     {"observe"},
	"tracing":       nil,
	"envelope":      {"failure", "tracing"},
	"names":         {"failure"},
	"shape":         {"names"},
	"scheduler":     {"budget", "observe"},
	"link":          {"budget", "failure", "transport"},
	"slots":         {"budget", "failure"},
	"conversations": {"budget", "failure"},
	"once":          {"failure", "envelope"},
	"stored":        {"budget", "failure", "once"},
	"routing":       {"budget", "failure", "envelope", "names"},
	"access":        {"failure", "envelope", "names", "transport"},
	"monitor":       {"failure", "envelope", "observe"},
}

func TestThePartsOfTheCoreKeepTheirOrder(t *testing.T) {
	const core = module + "/internal/core"
	for _, pkg := range packages() {
		part, isPart := strings.CutPrefix(pkg, core+"/")
		if !isPart {
			continue
		}
		allowed, known := partsOfTheCore[part]
		if !known {
			t.Errorf("%s has no place among the parts of the core", part)
		}
		for _, other := range tree()[pkg].imports {
			if within(other, core) && !slices.Contains(allowed, strings.TrimPrefix(other, core+"/")) {
				t.Errorf("%s imports %s: let package core join the two", short(pkg), short(other))
			}
		}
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
	is.Equal(t, slices.Contains(linked, module+"/internal/core/transport"), true)
	for _, pkg := range linked {
		if among(pkg, heavy) {
			t.Errorf("a program that imports only kqml and object links %s", pkg)
		}
	}
}

func TestOnlyThoseWhoAskLinkOpenTelemetry(t *testing.T) {
	tree() // The result depends on the files.
	for pkg, unwanted := range map[string][]string{
		module:                {"go.opentelemetry.io", "google.golang.org/grpc"},
		module + "/telemetry": {"go.opentelemetry.io/otel/sdk", "google.golang.org/grpc"},
	} {
		for _, linked := range goList(t, "-deps", pkg) {
			if among(linked, unwanted) {
				t.Errorf("%s links %s", pkg, linked)
			}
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
