// Package cmdline holds what Bond's commands share: exit codes, advice on errors,
// signals, completion, flags on either side of the arguments, and output that is
// safe for a terminal.
package cmdline

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"
)

// DefaultURL is where serve listens and clients connect unless told otherwise.
const DefaultURL = "tcp://127.0.0.1:6200"

// ErrReported ends a command with exit code 1 when it has already said why.
var ErrReported = errors.New("failed")

// An ExitCode ends a command with that code, and prints nothing.
type ExitCode int

func (c ExitCode) Error() string { return "exit code " + strconv.Itoa(int(c)) }

type usageError struct{ error }

// Usagef returns an error that ends the command with exit code 2.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// NeedSubcommand is the action of a command that only groups others.
func NeedSubcommand(c *cli.Context) error {
	var names []string
	for _, sub := range c.Command.VisibleCommands() {
		names = append(names, sub.Name)
	}
	return Usagef("%s needs one of %s", c.Command.Name, strings.Join(names, ", "))
}

// Run runs app and returns its exit code. An interrupt, SIGTERM or SIGHUP cancels the
// command's context. After that, an interrupt or SIGTERM ends the process.
func Run(app *cli.App, args []string) int {
	prepare(app)
	switch {
	case len(app.Commands) == 0:
	case len(args) > 2 && args[1] == completeCommand:
		complete(os.Stdout, app, strings.TrimPrefix(args[2], ":"), args[3:])
		return 0
	case len(args) > 1 && args[1] == "help":
		args = slices.Concat(args[:1], args[2:], []string{"--help"})
	}
	ctx, stop := UntilSignal(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	args, name := arrange(app, args)
	explainFlagErrors(app, args)
	err := app.RunContext(ctx, args)
	_, misused := errors.AsType[usageError](err)
	_, unknownTopic := errors.AsType[cli.ExitCoder](err)
	code, chosen := errors.AsType[ExitCode](err)
	switch {
	case err == nil || chosen:
		return int(code)
	case misused || unknownTopic:
		fmt.Fprintf(os.Stderr, "%s: %s (see %s --help)\n", app.Name, OneLine(err.Error()), name)
		return 2
	case !errors.Is(err, ErrReported):
		fmt.Fprintf(os.Stderr, "%s: %s\n", app.Name, Explain(err))
	}
	return 1
}

func prepare(app *cli.App) {
	// Run reports errors itself, so package cli must neither print them nor exit.
	app.ExitErrHandler = func(*cli.Context, error) {}
	app.DisableSliceFlagSeparator = true
	app.HideHelpCommand = true
	app.Flags = append(app.Flags, versionFlag())
	for _, c := range allCommands(app) {
		c.HideHelpCommand = true
	}
}

func allCommands(app *cli.App) (all []*cli.Command) {
	for _, c := range app.Commands {
		all = append(all, c)
		all = append(all, c.Subcommands...)
	}
	return all
}
