package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

func findCommand() *cli.Command {
	return &cli.Command{
		Name: "find", ArgsUsage: "[NAME]",
		Usage:       "find an object by name or by service; with neither, list them all",
		Description: "Example:\n  bondexec find counter\n  bondexec find --speaks counting --where 'value >= 3'\n  bondexec find --kind account",
		Flags: clientFlags(
			&cli.StringFlag{Name: "kind", Usage: "list the objects of the family `KIND`, passive ones too"},
			&cli.StringSliceFlag{Name: "speaks", Usage: "the provider implements `SUBPROTOCOL`"},
			&cli.StringSliceFlag{Name: "where", Usage: "a `TEST` of a property, with one of = != < <= > >="},
			&cli.StringFlag{Name: "policy", Usage: "choose by `POLICY`: first, round-robin, least-loaded"},
			&cli.BoolFlag{Name: "all", Usage: "list every provider, not just the broker's choice"},
			&cli.BoolFlag{Name: "json", Usage: "print JSON"}),
		Action: withClient(0, 1, find),
	}
}

func find(c *cli.Context, cl *client) error {
	constraints, err := constraintsOf(c)
	if err != nil {
		return err
	}
	to := cl.connection.Shadow(directory.Name)
	if c.IsSet("kind") {
		if c.String("kind") == "" || c.NArg() > 0 || len(constraints) > 0 {
			return cmdline.Usagef("--kind needs a family, and goes with no NAME, --speaks, --where or --policy")
		}
		return cl.list(c, directory.Listing{Kind: c.String("kind"), Limit: 1000})
	}
	if c.NArg() == 1 || len(constraints) > 0 && !c.Bool("all") {
		entry, err := directory.Find.Call(c.Context, to, directory.Query{Name: c.Args().First(), Constraints: constraints})
		if errors.Is(err, object.ErrSorry) {
			return cmdline.Advise(err, "list the objects with bondexec find")
		}
		if err != nil {
			return err
		}
		return cl.printEntries([]directory.Entry{entry}, c.Bool("json"))
	}
	return cl.list(c, directory.Listing{Constraints: constraints, Limit: 5000})
}

// list prints all the pages of a listing.
func (cl *client) list(c *cli.Context, listing directory.Listing) error {
	entries := []directory.Entry{}
	for {
		page, err := directory.List.Call(c.Context, cl.connection.Shadow(directory.Name), listing)
		if err != nil {
			return err
		}
		entries = append(entries, page...)
		if len(page) < listing.Limit {
			return cl.printEntries(entries, c.Bool("json"))
		}
		listing.After = page[len(page)-1].Address()
	}
}

var propertyTest = regexp.MustCompile(`^\s*([^\s<>=!]+)\s*(<=|>=|!=|==|=|<|>)\s*(\S.*?)\s*$`)

func constraintsOf(c *cli.Context) (constraints []kqml.Value, err error) {
	for _, name := range c.StringSlice("speaks") {
		constraints = append(constraints, kqml.List(kqml.Word("speaks"), kqml.Word(name)))
	}
	for _, test := range c.StringSlice("where") {
		parts := propertyTest.FindStringSubmatch(test)
		if parts == nil {
			return nil, cmdline.Usagef("--where %q: write a property, a comparison and a value, as in 'value >= 3'", test)
		}
		value, err := argumentValue(parts[3])
		if err != nil {
			return nil, cmdline.Usagef("--where: %v", err)
		}
		constraints = append(constraints, directory.Where(parts[1], parts[2], value))
	}
	if c.IsSet("policy") {
		constraints = append(constraints, directory.By(c.String("policy")))
	}
	return constraints, nil
}

func (cl *client) printEntries(entries []directory.Entry, asJSON bool) error {
	if asJSON {
		return cl.printJSON(entries)
	}
	table := tabwriter.NewWriter(cl.out, 0, 0, 2, ' ', 0)
	for _, e := range entries {
		fmt.Fprintf(table, "%s\t%s\n", cmdline.OneLine(e.Address()), cmdline.OneLine(strings.Join(e.URLs, " ")))
	}
	return table.Flush()
}
