package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/fleet"
	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/kqml"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:        "status",
		Usage:       "report once on every executable",
		Description: "The exit code is 1 if any is unreachable.\n\nExample:\n  bondmon status --json --match counter",
		Flags: connectFlags(
			&cli.BoolFlag{Name: "json", Usage: "print JSON"},
			&cli.StringFlag{Name: "match", Usage: "list only objects whose name or kind holds this `TEXT`"},
			&cli.StringFlag{Name: "sort", Value: "name", Usage: "list objects by " + strings.Join(sortKeys, ", ")},
			&cli.UintFlag{Name: "limit", Value: 20, Usage: "list `N` objects of each executable"},
			&cli.UintFlag{Name: "offset", Usage: "skip the first `N` objects"},
		),
		Action: runStatus,
	}
}

var sortKeys = []string{"name", "kind", "handled", "handler-time", "queued", "take-overs"}

// sortedBy puts words in order, and the largest figures first.
func sortedBy(key string) observe.ObjectQuery {
	return observe.ObjectQuery{Sort: kqml.Symbol(key), Descending: key != "name" && key != "kind"}
}

type report struct {
	fleet.Executable
	Objects observe.Page[observe.Object] `json:"objects,omitzero"`
}

func runStatus(c *cli.Context) error {
	if !slices.Contains(sortKeys, c.String("sort")) {
		return cmdline.Usagef("--sort takes %s, not %q", strings.Join(sortKeys, ", "), c.String("sort"))
	} else if limit := c.Uint("limit"); limit < 1 || limit > observe.MaxPage {
		return cmdline.Usagef("--limit takes 1 to %d", observe.MaxPage)
	}
	query := sortedBy(c.String("sort"))
	query.Match, query.Limit, query.Offset = c.String("match"), uint32(c.Uint("limit")), uint32(min(c.Uint("offset"), 1<<31))
	f, err := watch(c, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	all, err := f.Settled(c.Context)
	if err != nil {
		return err
	}
	var failed error
	reports := make([]report, len(all))
	for i := range all {
		e := &all[i]
		if e.State == fleet.Up {
			if reports[i].Objects, err = f.Objects(c.Context, e.Name, query); err != nil {
				e.State, e.Error = fleet.Down, err.Error()
			}
		}
		if reports[i].Executable = *e; e.State != fleet.Up {
			fmt.Fprintln(os.Stderr, "bondmon:", cmdline.Explain(outage(*e), "see that it is running, and read its log"))
			failed = cmdline.ErrReported
		}
	}
	if c.Bool("json") {
		err = cmdline.PrintJSON(os.Stdout, struct {
			Executables []report     `json:"executables"`
			Waits       []fleet.Wait `json:"waits"`
		}{reports, fleet.Waits(all)})
	} else {
		_, err = fmt.Println(strings.Join(statusLines(all, reports), "\n"))
	}
	if err != nil {
		return err
	}
	return failed
}

func statusLines(all []fleet.Executable, reports []report) []string {
	lines := append(executableTable(all), deadlockLines(all)...)
	for _, r := range reports {
		if r.State == fleet.Up {
			lines = append(lines, "", cmdline.OneLine(fmt.Sprintf("%s: %d of %d objects", r.Name, len(r.Objects.Items), r.Objects.Total)))
			lines = append(lines, objectTable(r.Objects.Items)...)
		}
	}
	return lines
}
