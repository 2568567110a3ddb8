package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol"
)

func describeCommand() *cli.Command {
	return &cli.Command{
		Name: "describe", ArgsUsage: "OBJECT [SUBPROTOCOL]",
		Usage:       "print an object's operations, their types, and its states",
		Description: "Example:\n  bondexec describe counter counting",
		Flags:       clientFlags(&cli.BoolFlag{Name: "json", Usage: "print JSON"}),
		Action: withClient(1, 2, func(c *cli.Context, cl *client) error {
			return cl.describe(c.Context, c.Args().Get(0), c.Args().Get(1), c.Bool("json"))
		}),
	}
}

func (cl *client) describe(ctx context.Context, name, only string, asJSON bool) (err error) {
	to := cl.connection.Shadow(name)
	all := make([]subprotocol.Description, 1)
	if only == "" {
		all, err = subprotocol.DescribeAll(ctx, to)
	} else {
		all[0], err = subprotocol.Describe(ctx, to, only)
	}
	switch {
	case err != nil:
		return err
	case asJSON && only != "":
		return cl.printJSON(all[0])
	case asJSON:
		return cl.printJSON(all)
	}
	var text strings.Builder
	for i, d := range all {
		if i > 0 {
			text.WriteString("\n")
		}
		var state string
		if d.Property != "" {
			// If this fails, the description is shown without the state.
			state, _ = object.Get[string](ctx, to, string(d.Property))
		}
		writeDescription(&text, d, state)
	}
	_, err = io.WriteString(cl.out, text.String())
	return err
}

// writeLine keeps each of another's texts to its line and its column.
func writeLine(w io.Writer, indent int, cells ...string) {
	for i := range cells {
		cells[i] = cmdline.OneLine(strings.Join(strings.Fields(cells[i]), " "))
	}
	fmt.Fprintln(w, strings.Repeat(" ", indent)+strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

func writeDescription(w io.Writer, d subprotocol.Description, state string) {
	writeLine(w, 0, strings.TrimSuffix(fmt.Sprintf("%s: %s", d.Name, d.Doc), ": "))
	if len(d.States) > 0 {
		var states []string
		for _, s := range d.States {
			states = append(states, string(s))
			if strings.EqualFold(string(s), state) {
				states[len(states)-1] += " (now)"
			}
		}
		writeLine(w, 2, fmt.Sprintf("States, in the property %s: %s", d.Property, strings.Join(states, ", ")))
	}
	for _, op := range d.Operations {
		fmt.Fprintln(w)
		writeLine(w, 2, signature(op))
		if op.Doc != "" {
			writeLine(w, 6, op.Doc)
		}
		table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		for _, a := range op.Arguments {
			if a.Doc != "" {
				writeLine(table, 6, ":"+string(a.Name), a.Doc)
			}
		}
		_ = table.Flush() // Writing to memory cannot fail.
		for _, s := range op.Steps {
			writeLine(w, 6, fmt.Sprintf("%s => %s", s.From, s.To))
		}
	}
}

// signature is achieve (add :n integer [:by string]) -> integer.
func signature(op subprotocol.Operation) string {
	parts := []string{string(op.Name)}
	for _, a := range op.Arguments {
		part := fmt.Sprintf(":%s %s", a.Name, a.Type)
		if op.Positional {
			part = strings.ToUpper(string(a.Name))
		}
		if !a.Required {
			part = "[" + part + "]"
		}
		parts = append(parts, part)
	}
	text := fmt.Sprintf("%s (%s)", op.Verb, strings.Join(parts, " "))
	if op.Positional && op.Name == op.Verb {
		text = strings.Join(parts, " ")
	}
	if !op.Result.IsZero() && op.Result.String() != "(record)" {
		text += " -> " + op.Result.String()
	}
	return text
}

func commonCommand() *cli.Command {
	return &cli.Command{
		Name: "common", ArgsUsage: "OBJECT OBJECT",
		Usage:       "print the subprotocols that two objects share",
		Description: "Example:\n  bondexec common counter echo",
		Flags:       clientFlags(&cli.BoolFlag{Name: "json", Usage: "print JSON"}),
		Action: withClient(2, 2, func(c *cli.Context, cl *client) error {
			shared, err := subprotocol.Common(c.Context, cl.connection.Shadow(c.Args().Get(0)), cl.connection.Shadow(c.Args().Get(1)))
			if err != nil {
				return err
			}
			if c.Bool("json") {
				return cl.printJSON(append([]string{}, shared...))
			}
			for _, name := range shared {
				err = cmp.Or(err, cl.print(kqml.Word(name)))
			}
			return err
		}),
	}
}

func reachCommand() *cli.Command {
	return &cli.Command{
		Name: "reach", ArgsUsage: "OBJECT STATE [:FACT VALUE]...",
		Usage:       "plan and send the messages that bring an object to a state",
		Description: "Example:\n  bondexec reach modem connected :number 555-0100 :user ann :password sesame",
		Flags:       clientFlags(),
		Action:      withClient(2, -1, reach),
	}
}

func reach(c *cli.Context, cl *client) (err error) {
	facts := subprotocol.Facts{}
	for pair := range slices.Chunk(c.Args().Slice()[2:], 2) {
		name, isKeyword := strings.CutPrefix(pair[0], ":")
		if !isKeyword || len(pair) == 1 {
			return cmdline.Usagef("each fact is a :keyword and a value, which %q does not start", pair[0])
		}
		if facts[name], err = argumentValue(pair[1]); err != nil {
			return err
		}
	}
	attempts, err := subprotocol.Reach(c.Context, cl.connection.Shadow(c.Args().First()), c.Args().Get(1), facts)
	for _, a := range attempts {
		line := fmt.Sprintf("%s: %s => %s", a.Operation, a.From, a.To)
		if a.Err != nil {
			line += ", failed: " + a.Err.Error()
		} else if a.Result != kqml.List() {
			line += " " + a.Result.String()
		}
		fmt.Fprintln(cl.out, cmdline.OneLine(line))
	}
	return err
}
