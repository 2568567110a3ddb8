package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A client is a short-lived executable with one connection.
type client struct {
	exe        *object.Executable
	connection *object.Connection
	printer
}

type printer struct {
	out    io.Writer
	pretty bool
}

func printerFor(c *cli.Context) printer { return printer{cmdline.Stdout(c.Context), c.Bool("pretty")} }

func clientFlags(more ...cli.Flag) []cli.Flag {
	return append([]cli.Flag{
		cmdline.URLFlag("to"),
		&cli.DurationFlag{Name: "timeout", Value: 30 * time.Second, Usage: "wait this `LONG` for an answer"},
		&cli.BoolFlag{Name: "pretty", Usage: "spread long answers over several lines"},
	}, append(cmdline.IdentityFlags(), more...)...)
}

// withExecutable makes the action of a command that takes from least to most
// arguments and dials the given URL.
func withExecutable(least, most int, logged slog.Level, action func(c *cli.Context, exe *object.Executable, url string) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		address, err := cmdline.Address(c, "to", c.String("to"))
		if err := cmp.Or(wantArgs(c, least, most), err, checkTimeout(c)); err != nil {
			return err
		}
		config, err := cmdline.ClientConfig(c)
		if err != nil {
			return err
		}
		config.Limits.Wait = c.Duration("timeout")
		config.Logger = cmdline.Logger(logged)
		exe, err := object.Start(config)
		if err != nil {
			return err
		}
		defer exe.Close()
		if err := cmdline.Reach(exe, address); err != nil {
			return err
		}
		return action(c, exe, address.String())
	}
}

// withClient is withExecutable for a command that needs a client.
func withClient(least, most int, action func(*cli.Context, *client) error) cli.ActionFunc {
	return withExecutable(least, most, slog.LevelError, func(c *cli.Context, exe *object.Executable, url string) error {
		connection, err := exe.Connect(c.Context, url)
		if errors.Is(err, object.ErrDenied) && c.String("identity") != "" {
			return cmdline.Advise(err, "give --identity a key from that server's authority")
		}
		if err != nil {
			return err
		}
		return action(c, &client{exe: exe, connection: connection, printer: printerFor(c)})
	})
}

func checkTimeout(c *cli.Context) error {
	if c.Duration("timeout") <= 0 {
		return cmdline.Usagef("--timeout must be above zero")
	}
	return nil
}

func (p printer) print(v kqml.Value) error {
	text := v.String()
	if p.pretty {
		text = v.Pretty()
	}
	_, err := fmt.Fprintln(p.out, text)
	return err
}
