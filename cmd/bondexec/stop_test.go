//go:build unix

package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/cmdtest"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/internal/testing/otlptest"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

func bondexec(args ...string) *exec.Cmd {
	cmd := exec.Command("bondexec", args...)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	return cmd
}

func printed(t *testing.T, args ...string) string {
	t.Helper()
	p := cmdtest.Start(t, bondexec(args...))
	defer p.Done()
	return p.Out.Rest()
}

func serving(t *testing.T, args ...string) (server *cmdtest.Process, url string) {
	server = cmdtest.Start(t, bondexec(append([]string{"serve", "--listen", ":0"}, args...)...))
	return server, server.Err.After("listening on ")
}

// answersDespiteSIGTERM stops a server while its sleeper has a question.
func answersDespiteSIGTERM(t *testing.T, server *cmdtest.Process, url string) {
	client := cmdtest.Start(t, bondexec("send", "--to", url))
	client.Type("(achieve :receiver sleeper :reply-with nap :content (sleep :ms 500))\n" +
		"(achieve :receiver counter :reply-with sum :content (add :n 7))\n")
	first := client.Out.After(":in-reply-to") // so the sleeper's, which went before, has been taken
	server.Terminate()
	is.Mentions(t, first+client.Out.Rest(), "nap :content awake", "sum :content")
}

func TestSIGTERMDrainsServe(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	server, url := serving(t, "--demo", "--data", data)
	answersDespiteSIGTERM(t, server, url)

	server, url = serving(t, "--demo", "--data", data)
	watcher := cmdtest.Start(t, bondexec("watch", "--to", url, "counter", "value"))
	is.Equal(t, watcher.Out.After(""), "7")
	watcher.Terminate()
	server.Terminate()
}

func TestSIGTERMEndsTheFacilitatorWithItsLogWhole(t *testing.T) {
	t.Parallel()
	cmd := bondexec("facilitator", "-port", "0")
	cmd.Dir = t.TempDir()
	server := cmdtest.Start(t, cmd)
	agent := cmdtest.Start(t, bondexec("send", "--to", ":"+server.Err.After("listening on port")))
	agent.Type("(register :name ann)\n(tell :sender ann :receiver ann :content (last words))\n")
	agent.Out.After("last words")
	server.Terminate()
	is.Mentions(t, string(is.Must(os.ReadFile(filepath.Join(cmd.Dir, "facilitator.log")))), "last words", "</LOG>")
}

func TestSIGTERMEndsTheDemoMidway(t *testing.T) {
	t.Parallel()
	p := cmdtest.Start(t, bondexec("demo"))
	p.Out.After("(sleep")
	p.Terminate()
}

func TestSIGTERMEndsAShellThatReadsAPipe(t *testing.T) {
	t.Parallel()
	_, url := serving(t, "--demo")
	for _, last := range []string{"set counter value 1", "watch counter value\n"} { // half a line; no end
		shell := cmdtest.Start(t, bondexec("shell", "--to", url))
		shell.Type("ask echo echo :value ready\n" + last)
		shell.Out.After("ready")
		shell.Terminate()
	}
	is.Equal(t, printed(t, "get", "--to", url, "counter", "value"), "0\n")
}

func TestSIGTERMLetsAShellHaveItsAnswer(t *testing.T) {
	t.Parallel()
	exe, asked, answer := startSlowObject(t)
	shell := cmdtest.Start(t, bondexec("shell", "--to", exe.URLs()[0]))
	shell.Type("ask slow sleep :ms 1\n")
	<-asked
	shell.Signal()
	close(answer)
	shell.Done()
	is.Equal(t, shell.Out.Rest(), "awake\n")
}

// startSlowObject hosts a sleeper that says when it is asked, and waits to be told to answer.
func startSlowObject(t *testing.T) (exe *object.Executable, asked, answer chan struct{}) {
	asked, answer = make(chan struct{}), make(chan struct{})
	exe = is.Must(object.Start(object.Config{Listen: []string{"tcp://127.0.0.1:0"}}))
	t.Cleanup(func() { exe.Close() })
	is.Must(exe.Add("slow", is.Must(object.NewKind("slow", object.HandleFunc(demo.Sleep, func(context.Context, demo.SleepArgs) (kqml.Symbol, error) {
		close(asked)
		<-answer
		time.Sleep(200 * time.Millisecond) // the handler's work, which outlasts the signal's delivery
		return "awake", nil
	}))), nil))
	return exe, asked, answer
}

func TestSIGTERMLosesNoEventAtEitherEnd(t *testing.T) {
	t.Parallel()
	const events = 20
	_, url := serving(t, "--dispatcher")
	sub := []string{"sub", "--to", url, "--state", filepath.Join(t.TempDir(), "state"), "(tick . *)"}
	stuck := cmdtest.Start(t, bondexec(sub...))
	stuck.Err.After("subscribed")
	witness := cmdtest.Start(t, bondexec("sub", "--to", url, "(last . *)"))
	witness.Err.After("subscribed")

	var ticks strings.Builder // far more than a pipe holds
	for n := range events {
		fmt.Fprintf(&ticks, "(tick :n %d :pad %s)\n", n, strings.Repeat("x", 100_000))
	}
	pub := cmdtest.Start(t, bondexec("pub", "--to", url))
	pub.Type(ticks.String() + "(last :n 0)\n(tick :n")
	witness.Out.After("last")
	pub.Terminate()
	is.Equal(t, pub.Err.Rest(), "bondexec: terminated before the end of the input, after event 21\n")
	witness.Terminate()

	stuck.Out.After("(tick :n 0 ")
	stuck.Terminate()
	whole := 1 + strings.Count(stuck.Out.Rest(), "\n")
	rest := printed(t, append(sub, "--count", fmt.Sprint(events-whole))...)
	if want := strings.SplitAfterN(ticks.String(), "\n", whole+1)[whole]; rest != want {
		t.Fatalf("after %d whole events it went on with %.20q", whole, rest)
	}
}

func TestSIGTERMEndsAClientThatIsStillConnecting(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"watch", "counter"}, {"shell"}, {"sub", "(a)"}, {"pub"}} {
		mute := is.Must(net.Listen("tcp", "127.0.0.1:0"))
		t.Cleanup(func() { _ = mute.Close() })
		client := cmdtest.Start(t, bondexec(append(args, "--to", "tls://"+mute.Addr().String())...))
		conn := is.Must(mute.Accept())
		client.Terminate()
		is.OK(t, conn.Close())
	}
}

func TestServeExportsItsSpansAsItStops(t *testing.T) {
	t.Parallel()
	receiver := otlptest.Start(t)
	cmd := bondexec("serve", "--demo", "--name", "alpha", "--listen", ":0")
	cmd.Env = append(cmd.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+receiver.URL, "OTEL_BSP_SCHEDULE_DELAY=3600000")
	server := cmdtest.Start(t, cmd)
	printed(t, "ask", "--to", server.Err.After("listening on "), "counter", "add", ":n", "1")
	is.Equal(t, len(receiver.Spans()), 0)
	server.Terminate()

	var got []string
	for _, s := range receiver.Spans() {
		got = append(got, s.Attributes["service.name"]+" "+s.Name)
	}
	is.Equal(t, got, []string{"alpha counting/add"})
}
