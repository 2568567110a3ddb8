package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

const savedOrder = "internal/trace/testdata/format-4.kqml"

func TestTheTreeOfASavedTrace(t *testing.T) {
	t.Setenv("TZ", "UTC")
	text, _ := run(t, 0, "trace", "--tree", "--file", savedOrder)
	is.Equal(t, text, string(is.Must(os.ReadFile("testdata/tree.golden"))))

	// The message is not the request's first, and its step's id comes in an entry of its own.
	text, _ = run(t, 0, "trace", "--tree", "--file", savedOrder, "(* &key :content (reserve . *))")
	is.Mentions(t, text, "order/1@shop place", "expire")
	is.Equal(t, strings.Contains(text, "charge"), false)

	text, _ = run(t, 0, "trace", "--tree", "--file", savedOrder, "--count", "1")
	is.Equal(t, strings.Count(text, "STEP"), 1)
	_, complaint := run(t, 0, "trace", "--tree", "--file", savedOrder, "receipt")
	is.Mentions(t, complaint, "no steps")
	run(t, 2, "trace", "--tree", "--json")
}

func TestOnlyASavedTraceHasStepsAmongItsLines(t *testing.T) {
	t.Parallel()
	text, _ := run(t, 0, "trace", "--file", savedOrder, "--json")
	is.Equal(t, strings.Count(text, "\n"), 5)
	text, _ = run(t, 0, "trace", "--file", savedOrder, "--kqml", "charge")
	is.Equal(t, strings.Count(text, ":step "), 1)
	is.Mentions(t, text, ":code overdrawn")
}

func TestATreeHasNoRawControls(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "run.kqml")
	step := `(traced :step (:id "a" :root "a" :at "2026-03-02T16:19:08Z" :object "o%" :caller "c%" :operation "p%" :trace "t%")) (traced :note "n%")`
	is.OK(t, os.WriteFile(path, []byte(strings.ReplaceAll(step, "%", "\x1b[2J\t")), 0o600))
	text, _ := run(t, 0, "trace", "--tree", "--file", path)
	is.Mentions(t, text, `o\x1b[2J`)
	is.Equal(t, strings.ContainsAny(text, "\x1b\t"), false)
}

func TestAnExecutableThatRefusesItsStepsIsStillTraced(t *testing.T) {
	t.Parallel()
	exe, url := serveDemo(t, "alpha")
	const mostWatchers = 32
	for range mostWatchers {
		slot := is.Must(exe.Local("resident").Subscribe(t.Context(), kqml.List(kqml.Word("steps"))))
		is.Must(slot.Next(t.Context()))
	}
	var out strings.Builder
	cmd := bondmon(t, "trace", "echo", "--connect", url, "--kqml", "--count", "1")
	cmd.Stdout = &out
	start(t, cmd, "tracing ")
	is.Must(demo.Echo.Call(t.Context(), exe.Local("echo"), demo.EchoArgs{Value: kqml.Word("hello")}))
	is.OK(t, cmd.Wait())
	is.Mentions(t, out.String(), "alpha does not tell its steps", ":mark no-steps", "(echo :value hello)")
}

func TestALiveTreeAndASavedOne(t *testing.T) {
	t.Parallel()
	exe, url := serveDemo(t, "alpha")
	traced := func(form string) string {
		var out strings.Builder
		cmd := bondmon(t, "trace", "(* &key :content (echo . *))", "--connect", url, form, "--count", "1")
		cmd.Stdout = &out
		start(t, cmd, "tracing ")
		is.Must(demo.Add.Call(t.Context(), exe.Local("counter"), demo.AddArgs{N: 1}))
		is.Must(demo.Echo.Call(t.Context(), exe.Local("echo"), demo.EchoArgs{Value: kqml.Word("hello")}))
		is.OK(t, cmd.Wait())
		return out.String()
	}
	path := filepath.Join(t.TempDir(), "run.kqml")
	is.OK(t, os.WriteFile(path, []byte(traced("--kqml")), 0o600))
	fromFile, _ := run(t, 0, "trace", "--tree", "--file", path)
	for _, text := range []string{traced("--tree"), fromFile} {
		is.Mentions(t, text, "alpha -> echo@alpha echo", "HANDLER")
		is.Equal(t, strings.Contains(text, "counter"), false)
	}
}
