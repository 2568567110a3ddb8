package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/control"
)

func destroyCommand() *cli.Command {
	return &cli.Command{
		Name:        "destroy",
		ArgsUsage:   "OBJECT",
		Usage:       "remove a stored object, wherever it is",
		Description: "Its server must list its kind as creatable.\n\nExample:\n  bondexec destroy account/ann",
		Flags:       clientFlags(),
		Action:      withClient(1, 1, destroy),
	}
}

func destroy(c *cli.Context, cl *client) error {
	query := directory.Query{Name: c.Args().First(), Existing: true}
	entry, err := directory.Find.Call(c.Context, cl.connection.Shadow(directory.Name), query)
	if errors.Is(err, object.ErrSorry) {
		return cmdline.Advise(err, "list the objects with bondexec find, and those of a family with --kind")
	}
	if err != nil {
		return err
	}
	resident := cl.connection.Shadow("resident@" + string(entry.Executable))
	_, err = control.Destroy.Call(c.Context, resident, control.Named{Name: entry.Name})
	if errors.Is(err, object.ErrDenied) {
		return cmdline.Advise(err, "start its server with --creatable KIND, and with trust on a rule must allow you life-cycle there")
	}
	return err
}
