package main

import (
	"io"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/subprotocol/gateway"
)

func mcpCommand() *cli.Command {
	serve := withClient(0, 0, serveMCP)
	return &cli.Command{
		Name: "mcp", Usage: "offer objects as MCP tools, on standard input and output",
		Description: "An MCP client starts this command.\n\nExample:\n  bondexec mcp --to tcp://127.0.0.1:6200 --expose counter --expose 'account/*'",
		Flags: slices.DeleteFunc(clientFlags(
			&cli.StringSliceFlag{Name: "expose", Usage: "offer the objects that match `PATTERN`, such as counter or account/*"},
			&cli.StringFlag{Name: "config", Usage: "take more patterns, and the operations of agents, from a server's TOML `FILE`"},
		), func(f cli.Flag) bool { return f.Names()[0] == "pretty" }),
		Action: func(c *cli.Context) error {
			if !c.IsSet("expose") && !c.IsSet("config") {
				return cmdline.Usagef("name the objects with --expose")
			}
			return serve(c)
		},
	}
}

func serveMCP(c *cli.Context, cl *client) error {
	var config bond.Config
	if c.IsSet("config") {
		if err := config.ReadFile(c.String("config")); err != nil {
			return err
		}
	}
	config.Gateway.Expose = append(config.Gateway.Expose, c.StringSlice("expose")...)
	g, err := gateway.New(cl.exe, config.Gateway)
	if err != nil {
		return cmdline.Usagef("%v", err)
	}
	return g.ServeMCP(c.Context, os.Stdin, keptOpen{cl.out})
}

type keptOpen struct{ io.Writer }

func (keptOpen) Close() error { return nil }
