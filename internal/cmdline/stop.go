package cmdline

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/object"
)

// A stopSignal is the cause of a context that a signal has ended.
type stopSignal struct{ os.Signal }

func (s stopSignal) Error() string {
	if s.Signal == syscall.SIGTERM {
		return "terminated"
	}
	return "interrupted"
}

func (stopSignal) Unwrap() error { return context.Canceled }

// ErrTerminated is that cause for SIGTERM and SIGHUP.
var ErrTerminated error = stopSignal{syscall.SIGTERM}

// UntilSignal returns a context that the first of the signals ends. The next has
// its usual effect.
//
// SIGHUP counts as SIGTERM, unless it was ignored when the process started, as under
// nohup. It never cuts a stop short, since a terminal that closes may send it twice.
func UntilSignal(parent context.Context, signals ...os.Signal) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, signals...)
	hangUps := make(chan os.Signal, 1)
	if slices.Contains(signals, os.Signal(syscall.SIGTERM)) && !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(hangUps, syscall.SIGHUP)
	}
	go func() {
		select {
		case s := <-caught:
			signal.Stop(caught)
			cancel(stopSignal{s})
		case <-hangUps:
			signal.Stop(caught)
			// Whoever read the output has likely gone too, and a line of the log must not end the process.
			signal.Notify(hangUps, syscall.SIGPIPE)
			cancel(ErrTerminated)
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(caught)
		signal.Stop(hangUps)
		cancel(nil)
	}
}

// Terminated reports whether SIGTERM or SIGHUP has ended ctx.
func Terminated(ctx context.Context) bool { return errors.Is(context.Cause(ctx), ErrTerminated) }

// Endless marks the action of a command that runs until it is stopped, so that
// a wait or a dial that the stop cuts short is no failure.
func Endless(action cli.ActionFunc) cli.ActionFunc {
	return func(c *cli.Context) error {
		err := action(c)
		if c.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, object.ErrUnreachable)) {
			return nil
		}
		return err
	}
}

// A stream is a pipe or terminal, whose calls cannot be interrupted. So each runs
// on a goroutine, and one that is given up on ends with the process.
type stream struct {
	ctx   context.Context
	grace time.Duration
	left  bool
}

func (s *stream) call(f func() (int, error)) (int, error) {
	if s.left {
		return 0, context.Cause(s.ctx)
	}
	var n int
	done := make(chan error, 1)
	go func() {
		var err error
		n, err = f()
		done <- err
	}()
	select {
	case err := <-done:
		return n, err
	case <-s.ctx.Done():
	}
	select {
	case err := <-done:
		return n, err
	case <-time.After(s.grace):
		s.left = true
		return 0, context.Cause(s.ctx)
	}
}

// Input returns a reader of r that fails, with ctx's cause, once ctx has ended.
func Input(ctx context.Context, r io.Reader) io.Reader {
	return &input{stream: stream{ctx: ctx, grace: 100 * time.Millisecond}, from: r}
}

type input struct {
	stream
	from io.Reader
}

func (in *input) Read(p []byte) (int, error) {
	if in.ctx.Err() != nil {
		return 0, context.Cause(in.ctx)
	}
	own := make([]byte, len(p)) // The read may outlive this call, so it needs its own buffer.
	n, err := in.call(func() (int, error) { return in.from.Read(own) })
	return copy(p, own[:n]), err
}

// Output returns a writer to w, for one goroutine. Once ctx has ended, a write
// that is not taken within a second fails with ctx's cause, as do all after it.
func Output(ctx context.Context, w io.Writer) io.Writer {
	return &output{stream{ctx: ctx, grace: time.Second}, w}
}

type output struct {
	stream
	to io.Writer
}

func (out *output) Write(p []byte) (int, error) {
	own := bytes.Clone(p) // The write may outlive this call, so it needs its own copy.
	return out.call(func() (int, error) { return out.to.Write(own) })
}
