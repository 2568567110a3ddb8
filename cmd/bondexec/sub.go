package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
)

func subCommand() *cli.Command {
	return &cli.Command{
		Name: "sub", ArgsUsage: "RULE",
		Usage: "print the events and agvents that match a rule or a KQML pattern",
		Description: "With --state the subscription outlives the command, and the same command at any dispatcher\n" +
			"carries on with the next event.\n\n" +
			"Examples:\n  bondexec sub '(quote . *)'\n  bondexec sub --state cheap.sub 'rule cheap onEvent quote where price < 370'",
		Flags: clientFlags(
			&cli.StringFlag{Name: "state", Usage: "keep the subscription's place in `FILE`"},
			&cli.UintFlag{Name: "count", Usage: "stop after `N` events", DefaultText: "never"},
			&cli.BoolFlag{Name: "unsubscribe", Usage: "end the subscription in --state, and remove the file"},
		),
		Action: withExecutable(0, 1, slog.LevelWarn, sub),
	}
}

func sub(c *cli.Context, exe *object.Executable, url string) error {
	if (c.IsSet("state") || c.Bool("unsubscribe")) && c.String("state") == "" {
		return cmdline.Usagef("--state needs a path")
	}
	if c.Bool("unsubscribe") {
		return unsubscribe(c.Context, exe, url, c.String("state"))
	}
	if err := wantArgs(c, 1, 1); err != nil {
		return err
	}
	filter, err := rule.Parse(c.Args().First())
	if err != nil {
		return cmdline.Usagef("%v", err)
	}
	state, err := openState(c.String("state"))
	if err != nil {
		return err
	}
	if err := state.checkSameRule(filter); err != nil {
		return err
	}
	defer state.close()
	ctx := c.Context
	// A closed pipe must make the write fail, so that the command can see to its subscription.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	client, err := agvent.NewClient(exe, agvent.Config{ClientConfig: state.config(), Alert: printAlert})
	if err != nil {
		return err
	}
	s := subscriber{client, state, printerFor(c)}
	if err := s.MoveIn(ctx, url); err != nil && ctx.Err() != nil {
		return nil
	} else if err != nil {
		return state.explain(err)
	}
	if err = s.Subscribe(ctx, filter.String()); err == nil {
		fmt.Fprintln(os.Stderr, "subscribed")
	}
	for left := c.Uint("count"); err == nil && (left > 0 || !c.IsSet("count")); left-- {
		err = s.printNext(ctx)
	}
	return s.leave(ctx, err)
}

type subscriber struct {
	*agvent.Client
	state *stateFile
	printer
}

func printAlert(a agvent.Alert) {
	news := "is no longer advertised; the subscription waits for it"
	if a.Advertised {
		news = "is advertised"
	}
	fmt.Fprintln(os.Stderr, "bondexec:", cmdline.OneLine(a.Type), news)
}

var errUnprinted = errors.New("cannot print an event")

// printNext prints one event, and any gap before it.
func (s subscriber) printNext(ctx context.Context) error {
	for ctx.Err() == nil {
		event, err := s.Next(ctx)
		_, gap := errors.AsType[*pubsub.Gap](err)
		if gap {
			fmt.Fprintln(os.Stderr, "bondexec:", err)
		} else if err != nil {
			return err
		} else if err := s.print(event.Content); err != nil {
			return s.putBack(event.Content, err)
		}
		if err := s.state.advance(s.Ticket().Received); err != nil || !gap {
			return err
		}
	}
	return ctx.Err()
}

// putBack keeps an event that could not be printed for the next command. If a
// broken link has made that too late, standard error gets it.
func (s subscriber) putBack(event kqml.Value, cause error) error {
	if s.state.path != "" && !s.Unread() {
		fmt.Fprintln(os.Stderr, "bondexec: this event was not printed, and may not come again:", cmdline.OneLine(event.String()))
	}
	return fmt.Errorf("%w: %w", errUnprinted, cause)
}

// leave returns the command's result, given why it stops.
func (s subscriber) leave(ctx context.Context, cause error) (err error) {
	if parting := context.WithoutCancel(ctx); s.state.path == "" {
		err = s.Close(parting)
	} else if !errors.Is(cause, errUnprinted) { // which would count that event as had
		err = s.MoveOut(parting)
	}
	if ctx.Err() != nil || errors.Is(cause, syscall.EPIPE) {
		cause = nil
	}
	return s.state.explain(cmp.Or(cause, err))
}

func unsubscribe(ctx context.Context, exe *object.Executable, url, path string) error {
	state, err := openState(path)
	if err != nil {
		return err
	}
	if state.ticket.Client == "" {
		return cmdline.Advise(fmt.Errorf("there is no subscription in %s", path), "give the --state that the subscriber was run with")
	}
	client := pubsub.NewClient(exe, state.config())
	if err = client.MoveIn(ctx, url); err == nil {
		err = client.Close(ctx)
	}
	state.close()
	if err != nil && !errors.Is(err, pubsub.ErrExpired) {
		return state.explain(err)
	}
	return os.Remove(path)
}
