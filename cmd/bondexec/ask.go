package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns"
)

func askCommand() *cli.Command {
	return &cli.Command{
		Name: "ask", ArgsUsage: "OBJECT OPERATION [:KEY VALUE]...",
		Usage: "call an operation and print the content of its answer",
		Description: "Example:\n  bondexec ask counter add :n 2\n  bondexec ask echo '(echo :value (1 2 3))'\n" +
			"  bondexec ask --key payment-7 account/ann deposit :amount 5",
		Flags: clientFlags(&cli.StringFlag{Name: "verb", Value: kqml.Request, Usage: "`PERFORMATIVE` to send"}, keyFlag()),
		Action: withClient(2, -1, func(c *cli.Context, cl *client) error {
			content, err := contentOf(c.Args().Tail())
			if err != nil {
				return err
			}
			ctx, cancel, err := keyedContext(c)
			if err != nil {
				return err
			}
			defer cancel()
			return cl.ask(ctx, c.Args().First(), c.String("verb"), content)
		}),
	}
}

func keyFlag() cli.Flag {
	return &cli.StringFlag{Name: "key", Usage: "take effect once, however often it is repeated with this `KEY`"}
}

// keyedContext returns the command's context, with any key that --key gives. A call with a key
// retries until its deadline, which --timeout sets.
func keyedContext(c *cli.Context) (context.Context, context.CancelFunc, error) {
	if !c.IsSet("key") {
		return c.Context, func() {}, nil
	}
	// An unset shell variable gives this, and must not pass for leaving the flag out.
	if c.String("key") == "" {
		return nil, nil, cmdline.Usagef("--key cannot be empty")
	}
	ctx, cancel := context.WithTimeout(c.Context, c.Duration("timeout"))
	return object.WithKey(ctx, c.String("key")), cancel, nil
}

func (cl *client) ask(ctx context.Context, name, verb string, content kqml.Value) error {
	to := cl.connection.Shadow(name)
	if strings.EqualFold(verb, kqml.Request) && content.At(0).Is(kqml.StreamAll) && content.Len() == 2 {
		verb = kqml.StreamAll
		content = content.At(1)
	}
	if strings.EqualFold(verb, kqml.StreamAll) {
		return cl.stream(ctx, to, content)
	}
	reply, err := to.Ask(ctx, kqml.NewMessage(verb, content))
	if err != nil {
		return err
	}
	return cl.print(cmp.Or(reply.Content(), reply.Value()))
}

// stream takes the answers no faster than they can be printed.
func (cl *client) stream(ctx context.Context, to *object.Shadow, content kqml.Value) error {
	for answer, err := range patterns.Standby(ctx, to, kqml.NewMessage(kqml.StreamAll, content)) {
		if err == nil {
			err = cl.print(answer.Content())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func getCommand() *cli.Command {
	return &cli.Command{
		Name: "get", ArgsUsage: "OBJECT [PROPERTY]",
		Usage:       "print a property, or all of them",
		Description: "Example:\n  bondexec get counter value",
		Flags:       clientFlags(&cli.BoolFlag{Name: "json", Usage: "print JSON"}),
		Action: withClient(1, 2, func(c *cli.Context, cl *client) error {
			return cl.get(c.Context, c.Args().Get(0), c.Args().Get(1), c.Bool("json"))
		}),
	}
}

func (cl *client) get(ctx context.Context, name, property string, asJSON bool) error {
	if property != "" {
		value, err := object.Get[kqml.Value](ctx, cl.connection.Shadow(name), property)
		if err != nil {
			return err
		}
		if asJSON {
			return cl.printJSON(cmdline.JSONValue(value))
		}
		return cl.print(value)
	}
	question := kqml.NewMessage(kqml.AskAll, kqml.List(kqml.Word("get")))
	reply, err := cl.connection.Shadow(name).Ask(ctx, question)
	if err != nil {
		return err
	}
	all := map[string]any{}
	for pair := range reply.Content().Items() {
		if asJSON {
			all[pair.At(0).Text()] = cmdline.JSONValue(pair.At(1))
		} else if err := cl.print(pair); err != nil {
			return err
		}
	}
	if asJSON {
		return cl.printJSON(all)
	}
	return nil
}

func (cl *client) printJSON(v any) error { return cmdline.PrintJSON(cl.out, v) }

func setCommand() *cli.Command {
	return &cli.Command{
		Name: "set", ArgsUsage: "OBJECT PROPERTY VALUE",
		Usage:       "change a property and print its new value",
		Description: "Example:\n  bondexec set counter value 5",
		Flags:       clientFlags(keyFlag()),
		Action: withClient(3, 3, func(c *cli.Context, cl *client) error {
			value, err := argumentValue(c.Args().Get(2))
			if err != nil {
				return err
			}
			ctx, cancel, err := keyedContext(c)
			if err != nil {
				return err
			}
			defer cancel()
			return cl.set(ctx, c.Args().Get(0), c.Args().Get(1), value)
		}),
	}
}

func (cl *client) set(ctx context.Context, name, property string, value kqml.Value) error {
	content := kqml.List(kqml.Word("set"), kqml.Word(property), value)
	reply, err := cl.connection.Shadow(name).Ask(ctx, kqml.NewMessage(kqml.Achieve, content))
	if err != nil {
		return err
	}
	return cl.print(reply.Content().At(1))
}
