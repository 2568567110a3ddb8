package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

func pubCommand() *cli.Command {
	return &cli.Command{
		Name: "pub", ArgsUsage: "[EVENT]",
		Usage: "publish events through a dispatcher",
		Description: "Without EVENT it publishes those on standard input. It ends when the dispatcher has accepted them all.\n\n" +
			"Example:\n  bondexec pub '(quote :symbol acme :price 300)'",
		Flags:  clientFlags(),
		Action: withExecutable(0, 1, slog.LevelWarn, func(c *cli.Context, exe *object.Executable, url string) error { return explain(pub(c, exe, url)) }),
	}
}

func pub(c *cli.Context, exe *object.Executable, url string) error {
	publisher, err := pubsub.Connect(c.Context, exe, url)
	if err != nil {
		return err
	}
	name, in := inputOf(c)
	sent := make(chan error, 1)
	go func() { sent <- sendEvents(c.Context, publisher, name, in) }() // not joined: a read of standard input cannot be interrupted
	select {
	case err = <-sent:
	case <-c.Done():
		err = errors.New("interrupted before the end of the input")
	}
	return cmp.Or(publisher.Close(context.WithoutCancel(c.Context)), err)
}

// sendEvents reports each event that cannot be published, and carries on.
func sendEvents(ctx context.Context, publisher *pubsub.Client, name string, in io.Reader) error {
	var failure error
	number := 0
	err := eachMessage(name, in, nil, func(m kqml.Message) error {
		number++
		err := publisher.Send(ctx, m.Value())
		if errors.Is(err, object.ErrLimit) || errors.Is(err, object.ErrBadArgument) {
			fmt.Fprintln(os.Stderr, cmdline.OneLine(fmt.Sprintf("%s: event %d: %v", name, number, err)))
			failure, err = cmdline.ErrReported, nil
		}
		return err
	})
	return cmp.Or(err, failure)
}
