package cmdline

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
)

// explainFlagErrors replaces the errors of package flag, which do not say what was wanted.
// They have no types either, so the mistake is looked for in args.
func explainFlagErrors(app *cli.App, args []string) {
	app.OnUsageError = func(c *cli.Context, err error, _ bool) error {
		return flagError(c.Command, args[1:], err)
	}
	for _, command := range allCommands(app) {
		command.OnUsageError = func(c *cli.Context, err error, _ bool) error {
			afterName := args[1:][slices.Index(args[1:], command.Name)+1:]
			return flagError(c.Command, afterName, err)
		}
	}
}

// flagError reads args as package flag does, and describes the first flag that is unknown or has
// a wrong value. If it finds none, it returns the original error.
func flagError(command *cli.Command, args []string, original error) error {
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		name, value, hasValue := strings.Cut(strings.TrimPrefix(args[0][1:], "-"), "=")
		args = args[1:]
		if name == "" || name[0] == '-' {
			break
		}
		flag := flagNamed(command, name)
		if flag == nil {
			return Usagef("there is no flag --%s here", name)
		}
		if !hasValue && takesValue(command, name) {
			if len(args) == 0 {
				break
			}
			value = args[0]
			args = args[1:]
		}
		if err := checkValue(flag, name, value); err != nil {
			return err
		}
	}
	return usageError{original}
}

func checkValue(flag cli.Flag, name, value string) error {
	switch flag.(type) {
	case *cli.DurationFlag:
		if _, err := time.ParseDuration(value); err != nil {
			return Usagef("--%s takes a time with its unit, such as 500ms, 30s or 24h", name)
		}
	case *cli.UintFlag:
		if _, err := strconv.ParseUint(value, 0, strconv.IntSize); errors.Is(err, strconv.ErrSyntax) {
			return Usagef("--%s takes a whole number, 0 or more", name)
		}
	}
	return nil
}

// flagNamed returns nil if the command has no such flag.
func flagNamed(command *cli.Command, name string) cli.Flag {
	for _, flag := range command.Flags {
		if slices.Contains(flag.Names(), name) {
			return flag
		}
	}
	return nil
}

func takesValue(command *cli.Command, name string) bool {
	flag, ok := flagNamed(command, name).(cli.DocGenerationFlag)
	return ok && flag.TakesValue()
}
