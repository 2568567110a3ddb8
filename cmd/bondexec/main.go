// Bondexec hosts Bond objects, and talks to them from a shell.
package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/internal/cmdline"
)

func main() { os.Exit(cmdline.Run(newApp(), os.Args)) }

func newApp() *cli.App {
	return &cli.App{
		Name:        "bondexec",
		Usage:       "host Bond objects, and talk to them in KQML",
		Description: "Example:\n  bondexec serve --demo &\n  bondexec get counter value",
		Commands: []*cli.Command{
			demoCommand(), serveCommand(), facilitatorCommand(), sendCommand(), askCommand(), getCommand(), setCommand(),
			watchCommand(), findCommand(), destroyCommand(), releaseCommand(), acceptLossCommand(), describeCommand(), commonCommand(), reachCommand(), submitCommand(),
			pubCommand(), subCommand(), shellCommand(), mcpCommand(), fmtCommand(), keysCommand(), cmdline.CompletionCommand("bondexec"),
		},
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return cmdline.Usagef("there is no command %q", c.Args().First())
			}
			return cmdline.Usagef("name a command; demo is a good start")
		},
	}
}

// wantArgs checks the number of arguments. A negative most means any number.
func wantArgs(c *cli.Context, least, most int) error {
	switch n := c.NArg(); {
	case n < least:
		return cmdline.Usagef("%s needs %s", c.Command.Name, c.Command.ArgsUsage)
	case most >= 0 && n > most:
		return cmdline.Usagef("unexpected argument %q", c.Args().Get(most))
	}
	return nil
}
