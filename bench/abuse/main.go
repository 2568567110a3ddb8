//go:build linux

// Abuse mistreats real Bond servers on loopback, and prints the tables of
// docs/reliability.md. It exits with 1 if a promise was broken.
//
// Every server is a process of its own that ends with this one, and the kernel holds
// Bond's to a memory cap. Every part has a deadline.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"time"
)

var (
	parts    = flag.String("parts", "soak,soak-tls,soak-nats,clients,scale,fuzz", "the `list` of parts to run")
	only     = flag.String("rows", "", "of clients and scale, run only the rows that match this `regexp`")
	soakTime = flag.Duration("time", 10*time.Minute, "how long each soak lasts")
	links    = flag.Int("links", 2000, "the clients' links in the soak")
	seed     = flag.Uint64("seed", 1, "chooses the soak's faults")
	fuzzTime = flag.Duration("fuzztime", 5*time.Minute, "how long to fuzz each target")
	capMiB   = flag.Int("cap", 2048, "the memory cap of each server, in `MiB`")
	verbose  = flag.Bool("v", false, "show the servers' logs")

	role = flag.String("role", "", "internal: be a `server or witness`")
	spec = flag.String("spec", "", "internal: the role's settings, as `JSON`")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if !*verbose {
		slog.SetDefault(slog.New(slog.DiscardHandler))
		log.SetOutput(os.Stderr) // which SetDefault has taken
	}
	switch *role {
	case "server":
		serve()
	case "witness":
		witness()
	default:
		runParts()
	}
}

type part struct {
	limit time.Duration
	run   func()
}

func runParts() {
	known := map[string]part{
		"soak":      {*soakTime + 10*time.Minute, func() { soak(overTCP) }},
		"soak-tls":  {*soakTime + 10*time.Minute, func() { soak(overTLS) }},
		"soak-nats": {*soakTime + 15*time.Minute, func() { soak(overNATS) }},
		"clients":   {time.Hour, badClients},
		"scale":     {30 * time.Minute, scale},
		"fuzz":      {100**fuzzTime + time.Hour, fuzz},
	}
	names := strings.Split(*parts, ",")
	if i := slices.IndexFunc(names, func(name string) bool { return known[name].run == nil }); i >= 0 {
		log.Fatalf("there is no part %q; choose from soak, soak-tls, soak-nats, clients, scale and fuzz", names[i])
	}
	wanted = must(regexp.Compile(*only))
	scratch = must(os.MkdirTemp("", "bond-abuse"))
	for _, name := range names {
		overdue := time.AfterFunc(known[name].limit, func() { fatalf("%s has not ended after %v", name, known[name].limit) })
		known[name].run()
		overdue.Stop()
	}
	check(os.RemoveAll(scratch))
	if broken > 0 {
		log.Fatalf("broken promises: %d", broken)
	}
}

func fuzz() {
	cmd := exec.Command("go", "run", "github.com/bondkqml/bond/bench/fuzz", "-time", fuzzTime.String())
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		log.Printf("fuzzing: %v", err)
		broken++
	}
}

var (
	background = context.Background()

	wanted  *regexp.Regexp
	scratch string // holds the servers' data
	broken  int
)

// verdict counts a promise that was not kept.
func verdict(kept bool) string {
	if kept {
		return "kept"
	}
	broken++
	return "**broken**"
}

func printHead(title string, columns ...string) {
	fmt.Printf("\n## %s\n\n", title)
	printRow(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func printRow(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

// grouped writes 1234567 as 1,234,567.
func grouped[N int | int64](n N) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

func mib(bytes int64) float64 { return float64(bytes) / (1 << 20) }

// fatalf is for a run that cannot go on. The children end with this process.
func fatalf(format string, args ...any) {
	_ = os.RemoveAll(scratch) // the message matters more
	log.Fatalf(format, args...)
}

func check(err error) {
	if err != nil {
		fatalf("%v\n%s", err, debug.Stack())
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// eventually reports whether done holds within the limit.
func eventually(limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); !done(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// pause sleeps, and reports whether ctx still lasts.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
