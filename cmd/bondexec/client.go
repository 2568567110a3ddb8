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
	out        io.Writer
	pretty     bool
}

func clientFlags(more ...cli.Flag) []cli.Flag {
	return append([]cli.Flag{
		cmdline.URLFlag("to"),
		&cli.DurationFlag{Name: "timeout", Value: 30 * time.Second, Usage: "wait this `LONG` for an answer"},
		&cli.BoolFlag{Name: "pretty", Usage: "spread long answers over several lines"},
	}, append(cmdline.IdentityFlags(), more...)...)
}

// withClient makes the action of a command that takes from least to most
// arguments and needs a client.
func withClient(least, most int, action func(*cli.Context, *client) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		address, err := cmdline.Address(c, "to", c.String("to"))
		if err := cmp.Or(wantArgs(c, least, most), err, checkTimeout(c)); err != nil {
			return err
		}
		config, err := cmdline.ClientConfig(c)
		if err != nil {
			return err
		}
		config.Limits.Wait, config.Logger = c.Duration("timeout"), cmdline.Logger(slog.LevelError)
		exe, err := object.Start(config)
		if err != nil {
			return err
		}
		defer exe.Close()
		connection, err := exe.Connect(c.Context, address.String())
		if err != nil {
			return err
		}
		return explain(action(c, &client{exe, connection, cmdline.Stdout(), c.Bool("pretty")}))
	}
}

func checkTimeout(c *cli.Context) error {
	if c.Duration("timeout") <= 0 {
		return cmdline.Usagef("--timeout must be above zero")
	}
	return nil
}

// explain adds the code of a failure, which scripts can look for.
func explain(err error) error {
	if failure, ok := errors.AsType[*object.Error](err); ok && failure.Comment != "" {
		return fmt.Errorf("%w [%s]", err, string(failure.Code))
	}
	return err
}

func (cl *client) print(v kqml.Value) error {
	text := v.String()
	if cl.pretty {
		text = v.Pretty()
	}
	_, err := fmt.Fprintln(cl.out, text)
	return err
}
