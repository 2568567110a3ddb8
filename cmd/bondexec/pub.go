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
		Usage: "publish events or agvents through a dispatcher",
		Description: "Without EVENT it publishes those on standard input. It ends when the dispatcher has accepted them all.\n" +
			"With --agvent it advertises their types, waits for each journey to end, and prints the reports.\n\n" +
			"Examples:\n  bondexec pub '(quote :symbol acme :price 300)'\n  bondexec pub --agvent nearest.star '(lot :price 300)'",
		Flags: clientFlags(
			&cli.StringFlag{Name: "agvent", Usage: "publish agvents, with the Starlark behaviour in `FILE`"},
			&cli.StringFlag{Name: "parent", Usage: "advertise their types as children of `TYPE`"},
		),
		Action: withExecutable(0, 1, slog.LevelWarn, pub),
	}
}

type publisher interface {
	Send(ctx context.Context, event any) error
	Close(ctx context.Context) error
}

func pub(c *cli.Context, exe *object.Executable, url string) (err error) {
	var p publisher
	switch {
	case c.IsSet("agvent"):
		p, err = connectLauncher(c, exe, url)
	case c.IsSet("parent"):
		err = cmdline.Usagef("--parent needs --agvent")
	default:
		p, err = pubsub.Connect(c.Context, exe, url)
	}
	// It was stopped before it had read anything.
	if err != nil && cmdline.Terminated(c.Context) {
		return nil
	}
	if err != nil {
		return err
	}
	name, in := inputOf(c)
	// A signal ends only the input, so that what has been read is still published.
	uninterrupted := context.WithoutCancel(c.Context)
	err = sendEvents(uninterrupted, p, name, in)
	return cmp.Or(p.Close(uninterrupted), err)
}

// sendEvents reports each event that cannot be published, and carries on. It stops at a
// failed journey, as the next would likely fail too, and as slowly.
func sendEvents(ctx context.Context, p publisher, name string, in io.Reader) error {
	var failure error
	number := 0
	err := eachMessage(name, in, nil, func(m kqml.Message) error {
		number++
		err := p.Send(ctx, m.Value())
		if errors.Is(err, errAgventFailed) {
			return fmt.Errorf("%s: event %d, after which none is published: %w", name, number, err)
		}
		if errors.Is(err, object.ErrLimit) || errors.Is(err, object.ErrBadArgument) {
			refusal := cmdline.Advise(fmt.Errorf("%s: event %d: %w", name, number, err), "correct it, and publish it again")
			fmt.Fprintln(os.Stderr, cmdline.Explain(refusal))
			failure = cmdline.ErrReported
			err = nil
		}
		return err
	})
	if cut := fmt.Sprintf("before the end of the input, after event %d", number); errors.Is(err, cmdline.ErrTerminated) {
		fmt.Fprintln(os.Stderr, "bondexec: terminated", cut)
		err = nil
	} else if errors.Is(err, context.Canceled) {
		err = cmdline.Advise(errors.New("interrupted "+cut), "publish the rest")
	}
	return cmp.Or(err, failure)
}
