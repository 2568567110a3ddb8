package cmdtest

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
)

// A Process is a running command, with a pipe for each stream that it lacked.
type Process struct {
	In       *os.File
	Out, Err Lines
	t        *testing.T
	cmd      *exec.Cmd
}

// Lines is what a Process writes. Only a pipe holds it, so the writer blocks unless it is read.
type Lines struct {
	t    *testing.T
	text *bufio.Reader
}

// Start runs cmd until the test ends, or for two minutes.
func Start(t *testing.T, cmd *exec.Cmd) *Process {
	t.Helper()
	pipe := func() (r, w *os.File) {
		r, w, err := os.Pipe()
		is.OK(t, err)
		t.Cleanup(func() { _, _ = r.Close(), w.Close() })
		return r, w
	}
	stdin, in := pipe()
	out, stdout := pipe()
	errs, stderr := pipe()
	if cmd.Stdin == nil {
		cmd.Stdin = stdin
	}
	if cmd.Stdout == nil {
		cmd.Stdout = stdout
	}
	cmd.Stderr = stderr
	is.OK(t, cmd.Start())
	_, _, _ = stdin.Close(), stdout.Close(), stderr.Close()
	overdue := time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() {
		overdue.Stop()
		_, _ = cmd.Process.Kill(), cmd.Wait()
	})
	return &Process{in, Lines{t, bufio.NewReader(out)}, Lines{t, bufio.NewReader(errs)}, t, cmd}
}

// Type writes to standard input.
func (p *Process) Type(text string) { is.OK(p.t, is.Err(p.In.WriteString(text))) }

// Signal sends SIGTERM.
func (p *Process) Signal() { is.OK(p.t, p.cmd.Process.Signal(syscall.SIGTERM)) }

// Done waits for the exit, which must be with 0.
func (p *Process) Done() {
	p.t.Helper()
	if err := p.cmd.Wait(); err != nil {
		p.t.Fatalf("%q: %v\n%s", p.cmd.Args[1:], err, p.Err.Rest())
	}
}

// Terminate is Signal and then Done.
func (p *Process) Terminate() {
	p.t.Helper()
	p.Signal()
	p.Done()
}

// After reads up to a line that holds text, and returns the rest of that line.
func (l Lines) After(text string) string {
	l.t.Helper()
	for passed := ""; ; {
		line, err := l.text.ReadString('\n')
		if _, rest, found := strings.Cut(line, text); found {
			return strings.TrimSpace(rest)
		}
		passed += line
		if err != nil {
			l.t.Fatalf("%q never came, only %q", text, passed)
		}
	}
}

// Rest reads to the end.
func (l Lines) Rest() string { return string(is.Must(io.ReadAll(l.text))) }
