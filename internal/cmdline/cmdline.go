// Package cmdline holds what Bond's commands share: exit codes, flags on either
// side of the arguments, and output that is safe for a terminal.
package cmdline

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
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

// Run runs app and returns its exit code. An interrupt or SIGTERM cancels the
// command's context; a second one ends the process.
func Run(app *cli.App, args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	onUsageError := func(_ *cli.Context, err error, _ bool) error { return usageError{err} }
	app.OnUsageError, app.ExitErrHandler = onUsageError, func(*cli.Context, error) {}
	app.DisableSliceFlagSeparator = true
	app.Flags = append(app.Flags, &cli.BoolFlag{Name: "version", Usage: "print the version", DisableDefaultText: true, Action: func(*cli.Context, bool) error {
		fmt.Println(app.Name, Version())
		return ExitCode(0)
	}})
	for _, c := range app.Commands {
		for _, c := range append([]*cli.Command{c}, c.Subcommands...) {
			c.OnUsageError, c.HideHelpCommand = onUsageError, true
		}
	}
	args, name := arrange(app, args)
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
		fmt.Fprintf(os.Stderr, "%s: %s\n", app.Name, OneLine(err.Error()))
	}
	return 1
}

// arrange moves all flags to just after the command's name, which is the only
// place where package cli sees them. It also returns the command's full name.
func arrange(app *cli.App, args []string) (arranged []string, name string) {
	for i, arg := range args[1:] {
		command := app.Command(arg)
		if command == nil {
			continue
		}
		before, strays := split(command, args[1:i+1])
		if len(strays) > 0 {
			break
		}
		if command.SkipFlagParsing {
			return args, app.Name + " " + arg
		}
		path, rest := []string{args[0], arg}, args[i+2:]
		if len(command.Subcommands) > 0 {
			if len(rest) == 0 || command.Command(rest[0]) == nil {
				return args, app.Name + " " + arg
			}
			command, path, arg, rest = command.Command(rest[0]), append(path, rest[0]), arg+" "+rest[0], rest[1:]
		}
		flags, operands := split(command, rest)
		if n := len(flags); n > 0 && flags[n-1] == missingValue {
			return slices.Concat(path, flags[n-2:n-1]), app.Name + " " + arg
		}
		return slices.Concat(path, before, flags, []string{"--"}, operands), app.Name + " " + arg
	}
	return args, app.Name
}

// missingValue follows a flag that wants a value and came last.
const missingValue = "\x00"

func split(command *cli.Command, args []string) (flags, operands []string) {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		_, notNumber := strconv.ParseFloat(arg, 64)
		switch {
		case arg == "--":
			return flags, append(operands, args[i+1:]...)
		case len(arg) < 2 || arg[0] != '-' || notNumber == nil:
			operands = append(operands, arg)
		case !takesValue(command, strings.TrimLeft(arg, "-")):
			flags = append(flags, arg)
		case i+1 == len(args):
			flags = append(flags, arg, missingValue)
		default:
			flags = append(flags, arg, args[i+1])
			i++
		}
	}
	return flags, operands
}

func takesValue(command *cli.Command, name string) bool {
	return slices.ContainsFunc(command.Flags, func(f cli.Flag) bool {
		documented, ok := f.(cli.DocGenerationFlag)
		return ok && documented.TakesValue() && slices.Contains(f.Names(), name)
	})
}
