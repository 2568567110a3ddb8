package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gdamore/tcell/v2"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/cmd/bondmon/internal/fleet"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/internal/testing/natstest"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/security"
)

func TestMain(m *testing.M) {
	if os.Getenv("BE_BONDMON") != "" {
		main()
	}
	m.Run()
}

func bondmon(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), is.Must(os.Executable()), args...)
	cmd.Env = append(os.Environ(), "BE_BONDMON=1", "BONDMON_TOKEN=", "GORACE=atexit_sleep_ms=0")
	return cmd
}

func run(t *testing.T, wantCode int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	cmd := bondmon(t, args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != wantCode {
		t.Fatalf("%q: got %v, want exit code %d\n%s", args, err, wantCode, errs.String())
	}
	return out.String(), errs.String()
}

// start returns what follows the prefix on the first line of standard error.
func start(t *testing.T, cmd *exec.Cmd, prefix string) string {
	t.Helper()
	stderr := is.Must(cmd.StderrPipe())
	is.OK(t, cmd.Start())
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	is.Mentions(t, line, prefix)
	return strings.TrimSpace(strings.TrimPrefix(line, prefix))
}

func serveDemo(t *testing.T, name string) (*object.Executable, string) {
	exe := is.Must(object.Start(object.Config{Name: name, Listen: []string{"tcp://127.0.0.1:0"}}))
	t.Cleanup(func() { exe.Close() })
	is.OK(t, demo.Host(exe))
	return exe, exe.URLs()[0]
}

func TestStatus(t *testing.T) {
	t.Parallel()
	_, url := serveDemo(t, "alpha")
	text, _ := run(t, 0, "--connect", url, "status")
	is.Mentions(t, text, "alpha       up", "4 of 4 objects", "sleeper")

	gone, goneURL := serveDemo(t, "gone")
	is.OK(t, gone.Close())
	text, complaint := run(t, 1, "status", "--json", "--connect", url, "--connect", goneURL, "--limit", "1")
	is.Mentions(t, complaint, goneURL+" is unreachable", "connection refused")
	var got struct{ Executables []report }
	is.OK(t, json.Unmarshal([]byte(text), &got))
	up, down := got.Executables[0], got.Executables[1]
	is.Equal(t, []any{up.Name, up.Status.Objects, up.Objects.Total, up.Objects.Items[0].Kind, down.State}, []any{"alpha", 4, 4, "counter", fleet.Down})
	run(t, 1, "trace", "--connect", goneURL)
}

func TestStatusOfACluster(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t, 1).URL()
	for _, name := range []string{"alpha", "beta"} {
		var config bond.Config
		config.Name, config.Cluster.URL = name, url
		config.Setup = func(s *bond.Server) error {
			if name == "alpha" {
				return demo.Host(s.Executable)
			}
			return nil
		}
		s := is.Must(bond.Start(config))
		t.Cleanup(func() { is.OK(t, s.Close()) })
	}
	for _, to := range []string{url, url + "/beta"} {
		text, _ := run(t, 0, "status", "--connect", to)
		is.Mentions(t, text, "alpha       up", "beta        up", "sleeper")
		is.Equal(t, strings.Count(text, " up "), 2)
	}
}

func TestStatusShowsAClash(t *testing.T) {
	t.Parallel()
	serve := func(t *testing.T, config bond.Config, name string) *bond.Server {
		config.Name = name
		config.Listen = []string{"tcp://127.0.0.1:0"}
		config.Store.Dir = t.TempDir()
		s := is.Must(bond.Start(config))
		t.Cleanup(func() { is.OK(t, s.Close()) })
		return s
	}
	directories := map[string]func(*testing.T) bond.Config{
		"nats": func(t *testing.T) (c bond.Config) {
			c.Cluster.URL = natstest.Start(t, 1).URL()
			return c
		},
		"central": func(t *testing.T) (c bond.Config) {
			c.Directory.URL = serve(t, bond.Config{Directory: directory.Config{Central: true}}, "hub").URLs()[0]
			return c
		},
	}
	for name, start := range directories {
		t.Run(name, func(t *testing.T) {
			config := start(t)
			var url string
			for _, name := range []string{"alpha", "beta"} {
				s := serve(t, config, name)
				is.Must(s.Store.Ensure(t.Context(), "account", "record", nil))
				is.OK(t, s.Directory.Sync(t.Context()))
				url = s.URLs()[0]
			}
			text, why := run(t, 1, "status", "--connect", url)
			is.Mentions(t, why, "beta: its stored object account has the same name as one in alpha")
			is.Equal(t, strings.Count(text, "clash: account belongs to alpha, and is also stored as account@beta\n"), 1)
			text, _ = run(t, 1, "status", "--json", "--connect", url)
			var got struct{ Clashes []directory.Clash }
			is.OK(t, json.Unmarshal([]byte(text), &got))
			is.Equal(t, got.Clashes, []directory.Clash{{Name: "account", Owner: "alpha", Others: []kqml.Symbol{"beta"}}})
		})
	}
}

func TestStatusPassesOverOnlyTheDemosClash(t *testing.T) {
	t.Parallel()
	hub := is.Must(bond.Start(bond.Config{Config: object.Config{Listen: []string{"tcp://127.0.0.1:0"}}, Directory: directory.Config{Central: true}}))
	defer hub.Close()
	serve := func(name string, setup func(*bond.Server) error) {
		s := is.Must(bond.Start(bond.Config{
			Config: object.Config{Name: name, Listen: []string{"tcp://127.0.0.1:0"}}, Directory: directory.Config{URL: hub.URLs()[0]},
			Store: checkpoint.Config{Dir: t.TempDir(), Kinds: []checkpoint.Kind{demo.StoredCounter}}, Setup: setup,
		}))
		t.Cleanup(func() { is.OK(t, s.Close()) })
		is.OK(t, s.Directory.Sync(t.Context()))
	}
	for _, name := range []string{"alpha", "beta"} {
		serve(name, func(s *bond.Server) error { return demo.HostStored(s.Executable, s.Store) })
	}
	text, _ := run(t, 0, "status", "--connect", hub.URLs()[0])
	is.Mentions(t, text, "clash: counter")

	serve("gamma", func(s *bond.Server) error { return is.Err(s.Store.Ensure(t.Context(), "counter", "counter", nil)) })
	_, why := run(t, 1, "status", "--connect", hub.URLs()[0])
	is.Equal(t, strings.Count(why, "same name"), 1)
	is.Mentions(t, why, "gamma: its stored object counter")
}

func TestStatusFailsWhileAStoreIsFull(t *testing.T) {
	t.Parallel()
	s := is.Must(bond.Start(bond.Config{
		Config: object.Config{Name: "alpha", Listen: []string{"tcp://127.0.0.1:0"}}, Store: checkpoint.Config{Dir: t.TempDir(), MaxBytes: 1 << 20},
	}))
	defer s.Close()
	hall := is.Must(s.Store.Add(t.Context(), "hall", checkpoint.Record, kqml.MustParse("(:note 1)"))).Shadow()
	is.Failure(t, object.Set(t.Context(), hall, "note", strings.Repeat("x", 2<<20)), checkpoint.ErrFull)
	text, why := run(t, 1, "status", "--json", "--connect", s.URLs()[0])
	is.Mentions(t, why, "alpha: the store is full")
	is.Mentions(t, text, `"problems"`)

	is.OK(t, object.Set(t.Context(), hall, "note", "short"))
	run(t, 0, "status", "--connect", s.URLs()[0])
}

func TestTraceIsSavedAndReadWithoutRawControls(t *testing.T) {
	t.Parallel()
	exe, url := serveDemo(t, "alpha")
	var saved strings.Builder
	cmd := bondmon(t, "trace", "(* &key :content (echo . *))", "--connect", url, "--kqml", "--count", "1")
	cmd.Stdout = &saved
	is.Equal(t, start(t, cmd, "tracing "), "alpha")
	is.Must(demo.Add.Call(t.Context(), exe.Local("counter"), demo.AddArgs{N: 1}))
	is.Must(demo.Echo.Call(t.Context(), exe.Local("echo"), demo.EchoArgs{Value: kqml.String("\x1b[2J\u009b\n")}))
	is.OK(t, cmd.Wait())

	path := filepath.Join(t.TempDir(), "run.kqml")
	is.OK(t, os.WriteFile(path, []byte(saved.String()+"(traced :from"), 0o600))
	text, complaint := run(t, 1, "trace", "--file", path, "ECHO")
	is.Mentions(t, text, "alpha -> echo@alpha", `(echo :value "\x1b[2J\x9b\n")`)
	is.Mentions(t, complaint, "run.kqml: line 5")
	text, _ = run(t, 1, "trace", "--file", path, "--json")
	is.Mentions(t, text, `\u001b[2J\u009b\n`)
	text, _ = run(t, 1, "trace", "--file", path, "counter")
	is.Equal(t, text, "; tracing only what matches (* &key :content (echo . *))\n")
}

func TestServe(t *testing.T) {
	t.Parallel()
	_, url := serveDemo(t, "alpha")
	cmd := bondmon(t, "--connect", url, "--http", ":0")
	page := start(t, cmd, "listening on ")
	is.Mentions(t, page, "http://127.0.0.1:")
	is.Eventually(t, "alpha has metrics", func() bool {
		response, err := http.Get(page + "/metrics")
		is.OK(t, err)
		defer response.Body.Close()
		return strings.Contains(string(is.Must(io.ReadAll(response.Body))), `bond_objects{executable="alpha"} 4`)
	})
	_, complaint := run(t, 1, "--connect", url, "--http", page)
	is.Mentions(t, complaint, "cannot listen", "in use", "--http")
	is.OK(t, errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait()))
}

func TestWrongUsage(t *testing.T) {
	t.Parallel()
	_, url := serveDemo(t, "alpha")
	for args, want := range map[string]string{
		"--http 0.0.0.0:0": "needs --token", "--token short": "12 characters", "--http 80": "HOST:PORT", "stats": "no command",
		"status --sort size": "handled", "status --limit 0": "1000", "trace (tell": "never closed", "trace a b": "in quotes",
		"top --connect ftp://x": "--connect",
	} {
		_, complaint := run(t, 2, append([]string{"--connect", url}, strings.Fields(args)...)...)
		is.Mentions(t, complaint, want)
	}
}

// A mirror lets a test read a screen between drawings.
type mirror struct {
	tcell.SimulationScreen
	shown chan string
}

func (m mirror) Show() {
	m.SimulationScreen.Show()
	cells, _, _ := m.GetContents()
	var text strings.Builder
	for _, cell := range cells {
		text.Write(cell.Bytes)
	}
	select {
	case m.shown <- text.String():
	default:
	}
}

func TestTop(t *testing.T) {
	t.Parallel()
	_, alpha := serveDemo(t, "alpha")
	_, beta := serveDemo(t, "beta")
	text, _ := run(t, 0, "top", "--connect", alpha, "--count", "1")
	is.Mentions(t, text, "HANDLED/S", "alpha")

	f := is.Must(fleet.Watch([]string{alpha, beta}, object.Config{}))
	defer f.Close()
	screen, done := mirror{tcell.NewSimulationScreen(""), make(chan string, 100)}, make(chan struct{})
	is.OK(t, screen.Init())
	go func() {
		defer close(done)
		showTop(t.Context(), f, screen)
	}()
	sees := func(want string) {
		for text, deadline := "", time.After(time.Minute); !strings.Contains(text, want); {
			select {
			case text = <-screen.shown:
			case <-deadline:
				t.Fatalf("%q never showed in %q", want, text)
			}
		}
	}
	sees("alpha: 4 objects, by handled")
	screen.InjectKey(tcell.KeyDown, 0, 0)
	screen.InjectKey(tcell.KeyRune, 's', 0)
	sees("beta: 4 objects, by handler-time")
	screen.InjectKey(tcell.KeyRune, 'q', 0)
	<-done
}

func TestAnIdentityOpensAGuardedExecutable(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	authority := is.Must(security.CreateAuthority(dir, "tls://127.0.0.1:0"))
	server := is.Must(bond.Start(bond.Config{
		Config: object.Config{Listen: []string{"tls://127.0.0.1:0"}},
		Trust:  &security.Config{Authority: authority, Allow: []security.Rule{{Identity: "ops", Object: "resident", Subprotocol: "monitoring"}}},
	}))
	defer server.Close()
	status := func(name string, wantCode int) (string, string) {
		path := filepath.Join(dir, name+".key")
		is.OK(t, is.Must(authority.Issue(name, time.Hour)).Save(path))
		return run(t, wantCode, "status", "--connect", server.URLs()[0], "--identity", path)
	}
	text, _ := status("ops", 0)
	is.Mentions(t, text, "authority   up")
	_, complaint := status("bob", 1)
	is.Mentions(t, complaint, "bob may not use status")
}
