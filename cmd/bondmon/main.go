// Bondmon shows what Bond executables are doing, in a web page or a terminal.
package main

import (
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/cmd/bondmon/internal/fleet"
	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/object"
)

func main() { os.Exit(cmdline.Run(newApp(), os.Args)) }

func newApp() *cli.App {
	return &cli.App{
		Name:        "bondmon",
		Usage:       "watch Bond executables",
		Description: "Without a command it serves the page and /metrics.\n\nExample:\n  bondexec serve --demo &\n  bondmon",
		Flags:       connectFlags(serveFlags()...),
		Action:      runServe,
		Commands:    []*cli.Command{statusCommand(), topCommand(), traceCommand(), cmdline.CompletionCommand("bondmon")},
	}
}

func connectFlags(more ...cli.Flag) []cli.Flag {
	connect := &cli.StringSliceFlag{
		Name: "connect", Usage: "the `URL` of an executable or a NATS cluster, whose directory gives the rest (repeatable)",
		EnvVars: []string{"BOND_URL"}, DefaultText: cmdline.DefaultURL,
	}
	return slices.Concat([]cli.Flag{connect}, cmdline.IdentityFlags(), more)
}

// watch checks that there are at most so many arguments, and starts on --connect.
func watch(c *cli.Context, arguments int) (*fleet.Fleet, error) {
	if c.NArg() > arguments {
		return nil, cmdline.Usagef("unexpected argument %q", c.Args().Get(arguments))
	}
	var urls []string
	var addresses []transport.Address
	given := c.StringSlice("connect")
	if len(given) == 0 {
		given = []string{""}
	}
	for _, url := range given {
		address, err := cmdline.Address(c, "connect", url)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(urls, address.String()) {
			urls = append(urls, address.String())
			addresses = append(addresses, address)
		}
	}
	config, err := cmdline.ClientConfig(c)
	if err != nil {
		return nil, err
	}
	return fleet.Watch(urls, config, func(exe *object.Executable) error { return cmdline.Reach(exe, addresses...) })
}
