package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/events/script"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/agvent"
)

// A launcher publishes events as agvents, and advertises what it finds in them.
type launcher struct {
	*agvent.Client
	printer
	behavior *agvent.Behavior // behavior is nil for the default behaviour.
	parent   string
	types    map[string][]string // types holds the attributes that have been advertised so far.
}

var errAgventFailed = errors.New("the agvent has failed")

func connectLauncher(c *cli.Context, exe *object.Executable, url string) (*launcher, error) {
	behavior, err := readBehavior(c.String("agvent"))
	if err != nil {
		return nil, err
	}
	client, err := agvent.Connect(c.Context, exe, url, agvent.Config{})
	if err != nil {
		return nil, err
	}
	if hooked, err := client.Teach(c.Context, behavior); err != nil {
		_ = client.Close(c.Context) // The first error is the one to report.
		return nil, err
	} else if !hooked {
		behavior = nil
	}
	return &launcher{
		Client:   client,
		printer:  printerFor(c),
		behavior: behavior,
		parent:   c.String("parent"),
		types:    map[string][]string{},
	}, nil
}

func readBehavior(path string) (*agvent.Behavior, error) {
	if path == "" {
		return nil, cmdline.Usagef("--agvent needs a path")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// A source that reaches this limit is too long in any encoding.
	source, err := io.ReadAll(io.LimitReader(file, 8*script.MaxSource))
	if err != nil {
		return nil, err
	}
	behavior, err := agvent.Compile(path, string(source))
	return behavior, cmdline.Advise(err, "correct the behaviour, which docs/agvents.md describes")
}

func (l *launcher) Send(ctx context.Context, event any) error {
	if err := l.advertise(ctx, event.(kqml.Value)); err != nil {
		return err
	}
	if l.behavior == nil {
		return l.Client.Send(ctx, agvent.Agvent{Content: event})
	}
	reports, err := l.Publish(ctx, agvent.Agvent{Content: event, Behavior: l.behavior})
	for _, r := range reports {
		if err := l.print(r.Content); err != nil {
			return err
		}
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errAgventFailed, err)
	}
	return nil
}

func (l *launcher) advertise(ctx context.Context, event kqml.Value) error {
	name := fold.Case(event.At(0).String())
	before, known := l.types[name]
	attributes := slices.Clip(before)
	for key := range event.Params() {
		key = fold.Case(key[1:])
		if !slices.Contains(attributes, key) {
			attributes = append(attributes, key)
		}
	}
	if known && len(attributes) == len(before) {
		return nil
	}
	err := l.Advertise(ctx, agvent.Type{Name: name, Parent: l.parent, Attributes: attributes})
	if err == nil {
		l.types[name] = attributes
	}
	return err
}
