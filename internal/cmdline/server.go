package cmdline

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/bondkqml/bond/object"
)

// Logger writes to standard error.
func Logger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}

// An Exit lets a server's clients end it.
type Exit chan int

// NewExit returns one that has not been asked for.
func NewExit() Exit { return make(Exit, 1) }

// With asks for an exit with that code. The first call counts.
func (e Exit) With(code int) {
	select {
	case e <- code:
	default:
	}
}

// Await closes exe when the exit is asked for or ctx ends. Failing to save an
// object is an error; a handler that is stuck is only logged.
func (e Exit) Await(ctx context.Context, exe *object.Executable) (err error) {
	select {
	case <-ctx.Done():
	case code := <-e:
		err = ExitCode(code)
	}
	failure := exe.Close()
	if _, unsaved := errors.AsType[object.Code](failure); unsaved {
		return failure
	}
	if failure != nil {
		exe.Logger().Warn("stopped without waiting any longer", "cause", failure)
	}
	return err
}
