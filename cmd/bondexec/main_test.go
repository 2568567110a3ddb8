package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/bondkqml/bond/internal/sample/natsserver"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"bondexec": main}) }

func TestScripts(t *testing.T) {
	corpus := os.Getenv("BOND_CORPUS")
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			if corpus != "" {
				env.Setenv("CORPUS", corpus)
			}
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Values[serversKey{}] = map[string]*exec.Cmd{}
			env.Values[natsKey{}] = new(natsserver.Servers)
			return nil
		},
		Condition: func(name string) (bool, error) { return name == "corpus" && corpus != "", nil },
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"serve": serverAt(":0", "ws://:0"), "serve-tls": serverAt("tls://:0", "wss://:0"), "replace": replace,
			"terminate": terminate, "crash": crash, "ticks": ticks, "await": await, "echo-each": echoEach, "door": serveDoor,
			"fails": fails, "nats": startNATS, "stop-nats": stopNATS, "member": member, "balance": awaitBalance,
		},
	})
}

type (
	serversKey struct{}
	natsKey    struct{}
)

// serverAt makes "serve NAME ARGS...". It runs bondexec serve with a TCP and a
// WebSocket listener, whose URLs become $NAME and $NAME_ws.
func serverAt(tcp, ws string) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, _ bool, args []string) {
		startServer(ts, args[0], append([]string{"--listen", tcp, "--listen", ws}, args[1:]...), args[0], args[0]+"_ws")
	}
}

// startNATS is "nats". It runs a NATS server, whose URL becomes $nats.
func startNATS(ts *testscript.TestScript, _ bool, _ []string) {
	servers, err := natsserver.Start(ts.MkAbs("jetstream"), 1)
	ts.Check(err)
	ts.Defer(servers.Stop)
	*ts.Value(natsKey{}).(*natsserver.Servers) = servers
	ts.Setenv("nats", servers.URL())
}

// stopNATS is "stop-nats". It leaves $nats naming a closed port.
func stopNATS(ts *testscript.TestScript, _ bool, _ []string) {
	ts.Value(natsKey{}).(*natsserver.Servers).Stop()
}

// member is "member NAME ARGS...". It is serve with no listener, so $NAME is its URL on NATS.
func member(ts *testscript.TestScript, _ bool, args []string) {
	startServer(ts, args[0], args[1:], args[0])
}

// replace is "replace FILE OLD NEW".
func replace(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.ReplaceAll(ts.ReadFile(args[0]), args[1], args[2])), 0o600))
}

func startServer(ts *testscript.TestScript, name string, args []string, variables ...string) {
	cmd := exec.Command("bondexec", append([]string{"serve", "--name", name}, args...)...)
	cmd.Dir, cmd.Env = ts.MkAbs("."), append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	stderr, err := cmd.StderrPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	ts.Value(serversKey{}).(map[string]*exec.Cmd)[name] = cmd
	ts.Defer(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	for lines := bufio.NewScanner(stderr); len(variables) > 0; {
		if !lines.Scan() {
			ts.Fatalf("the server ended before it listened")
		}
		if url, ok := strings.CutPrefix(lines.Text(), "listening on "); ok {
			ts.Setenv(variables[0], url)
			variables = variables[1:]
		}
	}
}

// terminate is "terminate NAME". The server must exit with 0 on SIGTERM.
func terminate(ts *testscript.TestScript, _ bool, args []string) {
	cmd := ts.Value(serversKey{}).(map[string]*exec.Cmd)[args[0]]
	ts.Check(cmd.Process.Signal(syscall.SIGTERM))
	ts.Check(cmd.Wait())
}

// fails is "fails CODE ADVICE ARGS...". bondexec must exit with CODE and one line that holds ADVICE.
func fails(ts *testscript.TestScript, _ bool, args []string) {
	exit, failed := errors.AsType[*exec.ExitError](ts.Exec("bondexec", args[2:]...))
	complaint := ts.ReadFile("stderr")
	if !failed || strconv.Itoa(exit.ExitCode()) != args[0] || strings.Count(complaint, "\n") != 1 || !strings.Contains(complaint, args[1]) {
		ts.Fatalf("got %v and %q", exit, complaint)
	}
}

// crash is "crash NAME". It kills the server.
func crash(ts *testscript.TestScript, _ bool, args []string) {
	cmd := ts.Value(serversKey{}).(map[string]*exec.Cmd)[args[0]]
	ts.Check(cmd.Process.Kill())
	_ = cmd.Wait() // it reports the signal
}

// ticks is "ticks FILE FIRST LAST". It writes numbered events.
func ticks(ts *testscript.TestScript, _ bool, args []string) {
	var text []byte
	for n := is.Must(strconv.Atoi(args[1])); n <= is.Must(strconv.Atoi(args[2])); n++ {
		text = fmt.Appendf(text, "(tick :n %d)\n", n)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), text, 0o600))
}

// await is "await FILE TEXT". It waits until another process has written TEXT.
func await(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if text, _ := os.ReadFile(ts.MkAbs(args[0])); strings.Contains(string(text), args[1]) {
			return
		}
	}
	ts.Fatalf("%s never came to hold %q", args[0], args[1])
}

// awaitBalance is "balance URL ACCOUNT AMOUNT". It waits until the account has that much.
func awaitBalance(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		ts.Check(ts.Exec("bondexec", "get", "--to", args[0], args[1], "balance"))
		if strings.TrimSpace(ts.ReadFile("stdout")) == args[2] {
			return
		}
	}
	ts.Fatalf("%s never came to hold %s", args[1], args[2])
}

// echoEach is "echo-each FILE": for each message in standard output it writes a
// question for echo to FILE, and the expected answer to FILE.want.
func echoEach(ts *testscript.TestScript, _ bool, args []string) {
	var questions, answers strings.Builder
	ts.Check(eachMessage("stdout", strings.NewReader(ts.ReadFile("stdout")), nil, func(m kqml.Message) error {
		fmt.Fprintf(&questions, "(ask-one :receiver echo :reply-with e :content (echo :value %s))\n", m)
		fmt.Fprintf(&answers, "(tell :sender echo :in-reply-to e :content %s)\n", m)
		return nil
	}))
	path := ts.MkAbs(args[0])
	ts.Check(os.WriteFile(path, []byte(questions.String()), 0o600))
	ts.Check(os.WriteFile(path+".want", []byte(answers.String()), 0o600))
}
