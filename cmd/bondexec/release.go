package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

func releaseCommand() *cli.Command {
	return &cli.Command{
		Name:      "release",
		ArgsUsage: "EXECUTABLE",
		Usage:     "free the names of the stored objects of an executable that is gone for good",
		Description: "It prints how many names that was. Others can then create objects under them.\n\n" +
			"Example:\n  bondexec release alpha",
		Flags:  clientFlags(),
		Action: withClient(1, 1, release),
	}
}

func release(c *cli.Context, cl *client) error {
	args := directory.ReleaseArgs{Executable: kqml.Symbol(c.Args().First())}
	released, err := directory.Release.Call(c.Context, cl.connection.Shadow(directory.Name), args)
	if errors.Is(err, object.ErrDenied) {
		return cmdline.Advise(err, "it must have stopped, and with trust on a rule must allow you release on its name")
	}
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(cl.out, released)
	return err
}
