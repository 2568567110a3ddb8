package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/object"
)

func acceptLossCommand() *cli.Command {
	return &cli.Command{
		Name:  "accept-loss",
		Usage: "let a cluster go on after JetStream has lost stored objects",
		Description: "It prints what was found. Stored objects are then served as JetStream has them, and\n" +
			"those that it lacks can be created anew.\n\n" +
			"Example:\n  bondexec accept-loss --to nats://127.0.0.1:4222",
		Flags:  clientFlags(),
		Action: withClient(0, 0, acceptLoss),
	}
}

func acceptLoss(c *cli.Context, cl *client) error {
	loss, err := cluster.AcceptLoss.Call(c.Context, cl.connection.Shadow(cluster.Name), struct{}{})
	switch {
	case errors.Is(err, object.ErrUnknownReceiver):
		return cmdline.Advise(err, "--to must name a member of a cluster")
	case errors.Is(err, object.ErrDenied):
		return cmdline.Advise(err, "with trust on, a rule must allow you accept-loss on the member's name")
	case err != nil:
		return err
	}
	_, err = fmt.Fprintln(cl.out, loss)
	return err
}
