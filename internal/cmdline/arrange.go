package cmdline

import (
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"
)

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
		path := []string{args[0], arg}
		rest := args[i+2:]
		if len(command.Subcommands) > 0 {
			if len(rest) == 0 || command.Command(rest[0]) == nil {
				return args, app.Name + " " + arg
			}
			command = command.Command(rest[0])
			path = append(path, rest[0])
			arg = arg + " " + rest[0]
			rest = rest[1:]
		}
		flags, operands := split(command, rest)
		if n := len(flags); n > 0 && flags[n-1] == missingValue {
			return slices.Concat(path, flags[n-2:n-1]), app.Name + " " + arg
		}
		if slices.Contains(flags, "--help") || slices.Contains(flags, "-h") {
			operands = nil // They would be taken for a topic of help.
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
