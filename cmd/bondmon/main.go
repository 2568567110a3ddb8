// Bondmon shows what Bond executables are doing, in a web page or a terminal.
package main

import (
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/fleet"
	"github.com/bondkqml/bond/internal/transport"
)

func main() {
	os.Exit(cmdline.Run(&cli.App{
		Name:        "bondmon",
		Usage:       "watch Bond executables",
		Description: "Without a command it serves the page and /metrics.\n\nExample:\n  bondexec serve --demo &\n  bondmon",
		Flags:       append(serveFlags(), connectFlag()),
		Action:      runServe,
		Commands:    []*cli.Command{statusCommand(), topCommand(), traceCommand()},
	}, os.Args))
}

func connectFlag() cli.Flag {
	return &cli.StringSliceFlag{
		Name: "connect", Usage: "the `URL` of an executable, whose directory gives the rest (repeatable)",
		EnvVars: []string{"BOND_URL"}, Value: cli.NewStringSlice(cmdline.DefaultURL),
	}
}

// watch checks that there are at most so many arguments, and starts on --connect.
func watch(c *cli.Context, arguments int) (*fleet.Fleet, error) {
	if c.NArg() > arguments {
		return nil, cmdline.Usagef("unexpected argument %q", c.Args().Get(arguments))
	}
	var urls []string
	for _, given := range c.StringSlice("connect") {
		address, err := transport.Parse(given)
		if err != nil {
			return nil, cmdline.Usagef("--connect: %v", err)
		}
		if !slices.Contains(urls, address.String()) {
			urls = append(urls, address.String())
		}
	}
	return fleet.Watch(urls, nil)
}
