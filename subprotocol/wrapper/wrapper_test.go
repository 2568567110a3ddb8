//go:build unix

package wrapper_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/scheduling"
	"github.com/bondkqml/bond/subprotocol/wrapper"
)

const hostVariable = "WRAPPER_TEST_HOST"

func TestMain(m *testing.M) {
	if fifo := os.Getenv(hostVariable); fifo != "" { // be an executable that gets killed
		o := is.Must(wrapper.Host(is.Must(object.Start(object.Config{})), family(fifo)))
		is.Must(wrapper.Start.Call(context.Background(), o.Shadow(), wrapper.Launch{}))
		fmt.Println("started")
		is.Must(io.Copy(io.Discard, os.Stdin))
		return
	}
	goleak.VerifyTestMain(m)
}

func script(text string) wrapper.Config {
	return wrapper.Config{Command: []string{"sh", "-c", text, "sh"}}
}

// serve returns the host's handle, and a shadow from another executable.
func serve(t *testing.T, config wrapper.Config) (*object.Object, *object.Shadow) {
	t.Parallel()
	start := func(config object.Config) *object.Executable {
		config.Logger, config.Limits.Drain = slog.New(slog.DiscardHandler), 50*time.Millisecond
		exe := is.Must(object.Start(config))
		t.Cleanup(func() { _ = exe.Close() })
		return exe
	}
	config.Name = "program"
	server := start(object.Config{Listen: []string{"tcp://127.0.0.1:0"}})
	return is.Must(wrapper.Host(server, config)), is.Must(start(object.Config{Connect: server.URLs()}).Find(t.Context(), "program"))
}

func TestAConversationWithAProgram(t *testing.T) {
	_, w := serve(t, script(`trap 'echo bye >&2; exit 7' TERM; while read line; do echo "<$line>"; done`))
	ctx := t.Context()
	output, exits := is.Must(wrapper.Output.Subscribe(ctx, w)), is.Must(wrapper.Exited.Subscribe(ctx, w))
	run := is.Must(wrapper.Start.Call(ctx, w, wrapper.Launch{}))
	for _, line := range []string{"one", `"ć" (`} {
		is.Must(wrapper.Write.Call(ctx, w, wrapper.Input{Ref: run, Text: line, Bytes: []byte("\n")}))
		is.Equal(t, is.Must(output.Next(ctx)), wrapper.Chunk{Ref: run, Stream: "stdout", Text: "<" + line + ">\n"})
	}
	is.Equal(t, is.Must(object.Get[[]kqml.Symbol](ctx, w, "running")), []kqml.Symbol{run.Run})
	is.Failure(t, is.Err(wrapper.Signal.Call(ctx, w, wrapper.Interruption{Ref: run, Signal: "BOOM"})), object.ErrBadArgument, "BOOM", "TERM")
	is.Must(wrapper.Signal.Call(ctx, w, wrapper.Interruption{Ref: run, Signal: "sigterm"}))
	is.Equal(t, is.Must(wrapper.Wait.Call(ctx, w, run)), wrapper.Exit{Ref: run, Code: 7})
	is.Equal(t, is.Must(exits.Next(ctx)).Code, 7)

	late := map[kqml.Symbol]string{}
	for chunk, err := range wrapper.Read.All(ctx, w, run) {
		late[chunk.Stream] += is.Must(chunk, err).Text
	}
	is.Equal(t, late, map[kqml.Symbol]string{"stdout": "<one>\n<\"ć\" (>\n", "stderr": "bye\n"})
	is.Failure(t, is.Err(wrapper.Write.Call(ctx, w, wrapper.Input{Ref: run, Text: "more"})), nil, "closed")
	is.Failure(t, is.Err(wrapper.Wait.Call(ctx, w, wrapper.Ref{Run: "run-1"})), object.ErrSorry, "no run run-1")
}

func TestACallersTextStaysOneArgument(t *testing.T) {
	_, w := serve(t, wrapper.Config{Command: []string{"printf", "[%s]"}, Args: 3})
	run := func(args ...string) (wrapper.Result, error) {
		return wrapper.Run(t.Context(), w, wrapper.Job{Launch: wrapper.Launch{Args: args}})
	}
	is.Equal(t, is.Must(run("a b; echo c", "$(echo d) `echo e` *\n'\"", "")).Output, "[a b; echo c][$(echo d) `echo e` *\n'\"][]")
	is.Failure(t, is.Err(run("1", "2", "3", "4")), object.ErrBadArgument, "3 arguments at most")
	is.Failure(t, is.Err(run("--help")), object.ErrBadArgument, "no options")
	is.Failure(t, is.Err(run("a\x00b")), object.ErrBadArgument, "zero byte")
}

func TestAProgramGetsOnlyTheListedEnvironment(t *testing.T) {
	config := script(`echo "$PWD $GREETING ${WRAPPER_TEST_SECRET-unset}"; echo oops >&2; exit $1`)
	config.Dir, config.Env, config.Args = is.Must(filepath.EvalSymlinks(t.TempDir())), []string{"GREETING=hello"}, 1
	is.OK(t, os.Setenv("WRAPPER_TEST_SECRET", "hunter2")) // t.Setenv forbids running in parallel
	_, w := serve(t, config)
	is.Equal(t, is.Must(wrapper.Run(t.Context(), w, wrapper.Job{Launch: wrapper.Launch{Args: []string{"0"}}})),
		wrapper.Result{Output: config.Dir + " hello unset\n", Errors: "oops\n"})
	is.Failure(t, is.Err(wrapper.Run(t.Context(), w, wrapper.Job{Launch: wrapper.Launch{Args: []string{"3"}}})), wrapper.ErrExit, "exited with 3: oops")
}

func TestBytesPassUnchanged(t *testing.T) {
	_, w := serve(t, wrapper.Config{Command: []string{"cat"}})
	ctx, binary, text := t.Context(), bytes.Repeat([]byte{0, 0xff, 0xc3}, 100_000), strings.Repeat("a😀", 100_000)
	is.Equal(t, is.Must(wrapper.Run(ctx, w, wrapper.Job{Bytes: binary})), wrapper.Result{Bytes: binary})
	is.Equal(t, is.Must(w.Ask(ctx, kqml.MustParseMessage(`(request :content (run :bytes "/w=="))`))).Content().String(), `(:bytes "/w==")`)
	run := is.Must(wrapper.Start.Call(ctx, w, wrapper.Launch{}))
	is.Must(wrapper.Write.Call(ctx, w, wrapper.Input{Ref: run, Text: text, Close: true}))
	var read strings.Builder
	for chunk, err := range wrapper.Read.All(ctx, w, run) {
		read.WriteString(is.Must(chunk, err).Text) // which is empty if a character was cut
	}
	is.Equal(t, read.String() == text, true)
}

func TestLimits(t *testing.T) {
	config := script(`trap '' TERM; case $1 in flood) exec yes;; burst) exec printf %01001d 0;; fit) exec printf %01000d 0;; esac; exec sleep 60`)
	config.Args, config.OutputLimit, config.Parallel, config.Cost = 1, 1000, 2, 2.5
	_, w := serve(t, config)
	ctx := t.Context()
	run := func(arg string, timeout time.Duration) error {
		return is.Err(wrapper.Run(ctx, w, wrapper.Job{Launch: wrapper.Launch{Args: []string{arg}, Timeout: timeout}, Input: strings.Repeat("unread", 100_000)}))
	}
	is.OK(t, run("fit", 0))
	is.Failure(t, run("burst", 0), object.ErrLimit, "output limit of 1000")
	is.Failure(t, run("flood", 0), object.ErrLimit, "output limit of 1000")
	is.Failure(t, run("sleep", 50*time.Millisecond), object.ErrLimit, "time limit")
	is.Failure(t, run("sleep", time.Hour), object.ErrBadArgument, "1m0s at most")

	call := scheduling.Call{Do: kqml.MustParse("(run)")}
	is.Equal(t, is.Must(scheduling.Bid.Call(ctx, w, call)).Cost, 2.5)
	is.Failure(t, is.Err(scheduling.Bid.Call(ctx, w, scheduling.Call{Do: kqml.MustParse("(run :args (a b))")})), object.ErrBadArgument)
	runs := []wrapper.Ref{is.Must(wrapper.Start.Call(ctx, w, wrapper.Launch{})), is.Must(wrapper.Start.Call(ctx, w, wrapper.Launch{}))}
	is.Failure(t, run("fit", 0), object.ErrBusy, "2 times")
	is.Failure(t, is.Err(scheduling.Bid.Call(ctx, w, call)), object.ErrBusy)
	for _, ref := range runs {
		is.Must(wrapper.Signal.Call(ctx, w, wrapper.Interruption{Ref: ref, Signal: "KILL"}))
		is.Equal(t, is.Must(wrapper.Wait.Call(ctx, w, ref)), wrapper.Exit{Ref: ref, Code: -1, Signal: "KILL"})
		is.OK(t, run("fit", 0))
	}
}

// family has a grandchild that ignores TERM, and holds a FIFO open for as long as it lives.
func family(fifo string) wrapper.Config {
	config := script(fmt.Sprintf(`(trap '' TERM; exec 3>%q; echo born >&3; exec sleep 300) >/dev/null 2>&1 & read _ || wait`, fifo))
	config.Name = "family"
	return config
}

// bornAt waits for the grandchild, and returns what waits for its death.
func bornAt(t *testing.T, fifo string) (died func()) {
	f := is.Must(os.Open(fifo))
	lines := bufio.NewReader(f)
	is.Equal(t, is.Must(lines.ReadString('\n')), "born\n")
	return func() {
		defer f.Close()
		_ = f.SetReadDeadline(time.Now().Add(30 * time.Second)) // where FIFOs take one
		is.Failure(t, is.Err(lines.ReadByte()), io.EOF)
	}
}

func newFIFO(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "fifo")
	is.OK(t, syscall.Mkfifo(path, 0o600))
	return path
}

func TestTheWholeGroupEnds(t *testing.T) {
	for name, end := range map[string]func(*object.Object, wrapper.Ref){
		"with the program": func(o *object.Object, run wrapper.Ref) {
			is.Must(wrapper.Write.Call(context.Background(), o.Shadow(), wrapper.Input{Ref: run, Text: "\n"}))
		},
		"with the object":     func(o *object.Object, _ wrapper.Ref) { o.Remove() },
		"with the executable": func(o *object.Object, _ wrapper.Ref) { is.OK(t, o.Executable().Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			fifo := newFIFO(t)
			o, w := serve(t, family(fifo))
			run := is.Must(wrapper.Start.Call(t.Context(), w, wrapper.Launch{}))
			died := bornAt(t, fifo)
			end(o, run)
			died()
		})
	}
}

func TestARunEndsWhenNobodyWaitsAndSaysWhenItsHostCloses(t *testing.T) {
	fifo := newFIFO(t)
	o, w := serve(t, family(fifo))
	for _, want := range []error{context.Canceled, object.ErrClosed} {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		failed := make(chan error)
		go func() { failed <- is.Err(wrapper.Run(ctx, w, wrapper.Job{})) }()
		died := bornAt(t, fifo)
		if want == object.ErrClosed { //nolint:errorlint // it is one of the two
			is.OK(t, o.Executable().Close())
		} else {
			cancel()
		}
		is.Failure(t, <-failed, want)
		died()
	}
}

func TestTheWholeGroupEndsWhenTheHostIsKilled(t *testing.T) {
	if runtime.GOOS != "linux" {
		is.Missing(t, "Linux")
	}
	t.Parallel()
	fifo, host := newFIFO(t), exec.Command(is.Must(os.Executable()))
	host.Env = append(os.Environ(), hostVariable+"="+fifo)
	is.Must(host.StdinPipe())
	said := bufio.NewReader(is.Must(host.StdoutPipe()))
	is.OK(t, host.Start())
	died := bornAt(t, fifo)
	is.Must(said.ReadString('\n'))
	is.OK(t, host.Process.Kill())
	is.Failure(t, host.Wait(), nil, "killed")
	died()
}

func TestTheRestOfTheGroupGetsTimeToEnd(t *testing.T) {
	_, w := serve(t, script(`trap 'exit 0' USR1; (trap 'echo tidied; exit' TERM; kill -USR1 $$; while :; do sleep 0.05; done) 2>/dev/null & wait`))
	is.Equal(t, is.Must(wrapper.Run(t.Context(), w, wrapper.Job{})).Output, "tidied\n")
}

func TestAProgramThatIsEndedFromOutsideMayBeTriedElsewhere(t *testing.T) {
	_, w := serve(t, script(`kill $$`))
	is.Failure(t, is.Err(wrapper.Run(t.Context(), w, wrapper.Job{})), object.ErrClosed, "TERM")
}

func TestARunEndsWithAnAskerBehindARelay(t *testing.T) {
	fifo := newFIFO(t)
	o, _ := serve(t, family(fifo))
	relay, asker := is.Must(object.Start(object.Config{Listen: []string{"tcp://127.0.0.1:0"}})), is.Must(object.Start(object.Config{}))
	defer relay.Close()
	is.Must(relay.Dial(t.Context(), o.Executable().URLs()[0]))
	link := is.Must(asker.Dial(t.Context(), relay.URLs()[0]))
	is.Must(link.Shadow("program@"+o.Executable().Name()).Start(t.Context(), kqml.MustParseMessage("(request :content (run))")))
	died := bornAt(t, fifo)
	is.OK(t, asker.Close())
	died()
}

func TestAWrongListingIsNamed(t *testing.T) {
	exe := is.Must(object.Start(object.Config{}))
	defer exe.Close()
	for want, config := range map[string]wrapper.Config{
		"needs a command":    {},
		`"sort -n": executa`: {Command: []string{"sort -n"}},
		"NAME=value":         {Command: []string{"cat"}, Env: []string{"HOME"}},
		"no such file":       {Command: []string{"cat"}, Dir: t.TempDir() + "/gone"},
	} {
		config.Name = "w"
		is.Failure(t, is.Err(wrapper.Host(exe, config)), nil, "wrapper w", want)
	}
}
