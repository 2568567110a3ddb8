package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/cmd/bondmon/internal/fleet"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/kqml"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:        "status",
		Usage:       "report once on every executable",
		Description: "The exit code is 1 if any is unreachable, or answers but cannot do its job.\n\nExample:\n  bondmon status --json --match counter",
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
	}
	if limit := c.Uint("limit"); limit < 1 || limit > observe.MaxPage {
		return cmdline.Usagef("--limit takes 1 to %d", observe.MaxPage)
	}
	query := sortedBy(c.String("sort"))
	query.Match = c.String("match")
	query.Limit = uint32(c.Uint("limit"))
	query.Offset = uint32(min(c.Uint("offset"), 1<<31))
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
				e.State = fleet.Down
				e.Error = err.Error()
			}
		}
		reports[i].Executable = *e
		if e.State != fleet.Up {
			fmt.Fprintln(os.Stderr, "bondmon:", cmdline.Explain(outage(*e)))
			failed = cmdline.ErrReported
		}
	}
	clashes, err := f.Clashes(c.Context)
	if err != nil {
		fmt.Fprintln(os.Stderr, "bondmon:", cmdline.Explain(err))
	}
	for _, problem := range problems(c.Context, f, all, clashes) {
		fmt.Fprintln(os.Stderr, "bondmon:", cmdline.OneLine(problem))
		failed = cmdline.ErrReported
	}
	if c.Bool("json") {
		err = cmdline.PrintJSON(os.Stdout, struct {
			Executables []report          `json:"executables"`
			Waits       []fleet.Wait      `json:"waits"`
			Clashes     []directory.Clash `json:"clashes"`
		}{reports, fleet.Waits(all), clashes})
	} else {
		_, err = fmt.Println(strings.Join(statusLines(all, clashes, reports), "\n"))
	}
	if err != nil {
		return err
	}
	return failed
}

// problems says what keeps the executables that answer from doing their jobs.
func problems(ctx context.Context, f *fleet.Fleet, all []fleet.Executable, clashes []directory.Clash) (found []string) {
	for _, e := range all {
		if e.State != fleet.Up {
			continue
		}
		for _, problem := range e.Status.Problems {
			found = append(found, e.Name+": "+problem)
		}
	}
	shown := 0
	for _, clash := range clashes {
		for _, loser := range clash.Others {
			if shown < shownClashes && !f.IsDemoObject(ctx, string(loser), string(clash.Name)) {
				shown++
				found = append(found, fmt.Sprintf("%s: its stored object %s has the same name as one in %s; destroy one of them", loser, clash.Name, clash.Owner))
			}
		}
	}
	return found
}

func statusLines(all []fleet.Executable, clashes []directory.Clash, reports []report) []string {
	lines := slices.Concat(executableTable(all), deadlockLines(all), storeLines(all), clashLines(clashes))
	for _, r := range reports {
		if r.State == fleet.Up {
			heading := fmt.Sprintf("%s: %d of %d objects", r.Name, len(r.Objects.Items), r.Objects.Total)
			lines = append(lines, "", cmdline.OneLine(heading))
			lines = append(lines, objectTable(r.Objects.Items)...)
		}
	}
	return lines
}

// storeLines names each executable's families, and says what is overdue there.
func storeLines(all []fleet.Executable) (lines []string) {
	for _, e := range all {
		if e.State != fleet.Up {
			continue
		}
		s := e.Status
		var families []string
		for _, family := range s.Families {
			families = append(families, family.Name)
		}
		if len(families) > 0 {
			lines = append(lines, cmdline.OneLine(fmt.Sprintf("families in %s: %s", e.Name, strings.Join(families, ", "))))
		}
		if s.OverdueAlarms > 0 || s.OverduePosts > 0 {
			lines = append(lines, cmdline.OneLine(fmt.Sprintf("overdue in %s: alarms %d, posts %d", e.Name, s.OverdueAlarms, s.OverduePosts)))
		}
	}
	return lines
}

// shownClashes keeps a copied data directory from burying the rest of the report.
const shownClashes = 20

func clashLines(clashes []directory.Clash) (lines []string) {
	for i, clash := range clashes {
		if i == shownClashes {
			return append(lines, "clash: there are more; list them with bondexec ask directory clashes")
		}
		var others []string
		for _, other := range clash.Others {
			others = append(others, string(clash.Name+"@"+other))
		}
		line := fmt.Sprintf("clash: %s belongs to %s, and is also stored as %s", clash.Name, clash.Owner, strings.Join(others, ", "))
		lines = append(lines, cmdline.OneLine(line))
	}
	return lines
}
