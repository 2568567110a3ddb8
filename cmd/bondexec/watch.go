package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

func watchCommand() *cli.Command {
	return &cli.Command{
		Name: "watch", ArgsUsage: "OBJECT [PROPERTY | '(EVENT)']",
		Usage:       "print a property, or all of them, now and at each change; or print events",
		Description: "It outlives a restart of the executable.\n\nExample:\n  bondexec watch counter value",
		Flags:       clientFlags(&cli.UintFlag{Name: "count", Usage: "stop after `N` lines", DefaultText: "never"}),
		Action: cmdline.Endless(withClient(1, 2, func(c *cli.Context, cl *client) error {
			return cl.watch(c.Context, c.Args().Get(0), c.Args().Get(1), c.Uint("count"))
		})),
	}
}

func (cl *client) watch(ctx context.Context, name, what string, count uint) error {
	next, err := cl.subscribe(ctx, cl.connection.Shadow(name), what)
	for printed := uint(0); err == nil && (count == 0 || printed < count); {
		var value kqml.Value
		value, err = next(ctx)
		switch {
		case errors.Is(err, object.ErrGap):
			_, err = fmt.Fprintln(os.Stderr, "bondexec:", cmdline.OneLine(err.Error()))
		case err == nil && !value.IsZero():
			err = cl.print(value)
			printed++
		}
	}
	if ctx.Err() != nil || errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// subscribe returns a function that waits for the next value to print, which
// may be the zero Value for a message that only confirms.
func (cl *client) subscribe(ctx context.Context, to *object.Shadow, what string) (func(context.Context) (kqml.Value, error), error) {
	if what != "" && !strings.HasPrefix(what, "(") {
		slot, err := object.Watch[kqml.Value](ctx, to, what)
		if err != nil {
			return nil, err
		}
		return slot.Next, nil
	}
	content, err := typedValue(cmp.Or(what, "(ask-all :content (get))"))
	if err != nil {
		return nil, err
	}
	slot, err := to.Subscribe(ctx, content)
	return func(ctx context.Context) (kqml.Value, error) {
		m, err := slot.Next(ctx)
		if m.Is(kqml.Ready) {
			return kqml.Value{}, err
		}
		return m.Content(), err
	}, err
}
