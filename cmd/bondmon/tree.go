package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/bondkqml/bond/cmd/bondmon/internal/trace"
	"github.com/bondkqml/bond/internal/cmdline"
)

const (
	barWidth  = 24
	maxIndent = 12
	barLegend = "; . queued  # handler  - waiting for others  = disk  ~ idle time, cut short"
)

// A treePrinter prints the waterfall of each request that has a message which passes its filter.
type treePrinter struct {
	out      *bufio.Writer
	filter   trace.Filter
	requests *trace.Requests
	left     uint // left is 0 if there is no limit.

	hasPrinted bool
}

func (p *treePrinter) print(entries []trace.Entry) error {
	now := time.Now()
	p.requests.AddSteps(entries, now)
	for _, e := range entries {
		if p.filter.Takes(e) {
			p.requests.Want(e)
		}
		// These are the notes that tell why steps may be missing, or that an entry is damaged.
		if e.Note != "" && e.Mark != trace.Filtered && e.Mark != trace.Unfiltered {
			fmt.Fprintln(p.out, "; "+cmdline.OneLine(e.Note))
		}
	}
	return p.printRequests(p.requests.TakeSettled(now))
}

func (p *treePrinter) finish() error {
	if err := p.printRequests(p.requests.TakeAll()); err != nil {
		return err
	}
	if !p.hasPrinted {
		fmt.Fprintln(os.Stderr, "there are no steps of any such request")
	}
	return nil
}

func (p *treePrinter) printRequests(requests []trace.Request) (err error) {
	defer func() { err = cmp.Or(p.out.Flush(), err) }()
	for _, r := range requests {
		if !p.hasPrinted {
			fmt.Fprintln(p.out, barLegend)
			p.hasPrinted = true
		}
		printRequest(p.out, r)
		if p.left > 0 {
			p.left--
			if p.left == 0 {
				return errEnough
			}
		}
	}
	return nil
}

func printRequest(out io.Writer, r trace.Request) {
	w := trace.Arrange(r.Steps)
	first := w.Rows[slices.IndexFunc(w.Rows, func(row trace.Row) bool { return !row.IsMissing })]
	title := fmt.Sprintf("%s -> %s %s", first.Caller, first.Object, first.Operation)
	missing := "(still running, or not seen)"
	if began := r.Continues; began != nil {
		title = fmt.Sprintf("%s -> %s %s, continued after %s", began.Caller, began.Object, began.Operation, span(first.At.Sub(began.At)))
		missing = "(printed before, or not seen)"
	}
	if first.Trace != "" {
		title += "  trace " + first.Trace
	}
	fmt.Fprintf(out, "\n%s  %s\n", first.At.Local().Format("15:04:05.000000"), cmdline.OneLine(title))

	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "STEP\tWAY\tSTART\tQUEUED\tHANDLER\tWAITING\tDISK\t")
	for _, row := range w.Rows {
		if row.IsMissing {
			fmt.Fprintln(table, missing+"\t\t\t\t\t\t\t")
			continue
		}
		indent := strings.Repeat("  ", min(row.Depth, maxIndent))
		cells := []string{
			indent + cmdline.OneLine(row.Object+" "+row.Operation), cmdline.OneLine(string(row.Way)), span(row.Start),
			span(row.Queued), span(row.Handler), span(row.Waiting), span(row.Disk), bar(row, w.Cuts) + remarks(row),
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // A strings.Builder cannot fail.
	for line := range strings.Lines(text.String()) {
		fmt.Fprintln(out, strings.TrimRight(line, " \n"))
	}
}

func remarks(row trace.Row) string {
	text := ""
	if row.IsSlowest {
		text += " slowest"
	}
	if row.Code != "" {
		text += " failed: " + cmdline.OneLine(string(row.Code))
	}
	return text
}

// bar draws a step in one character at least. Each shows the part of the step that is at its middle.
func bar(row trace.Row, cuts []trace.Cut) string {
	cells := []byte(strings.Repeat(" ", barWidth))
	cellAt := func(x float64) int { return max(0, min(barWidth-1, int(x*barWidth))) }
	if len(cuts) <= barWidth/4 { // More would hide the bars.
		for _, cut := range cuts {
			cells[cellAt(cut.Left+cut.Width/2)] = '~'
		}
	}
	first := cellAt(row.Left)
	n := max(1, min(barWidth-first, int(math.Round(row.Width*barWidth))))
	for i := range n {
		at := time.Duration(float64(row.Took()) * (float64(i) + 0.5) / float64(n))
		switch {
		case at < row.Queued:
			cells[first+i] = '.'
		case at <= row.Queued+row.Handler:
			cells[first+i] = '#'
		case at < row.Took()-row.Disk:
			cells[first+i] = '-'
		default:
			cells[first+i] = '='
		}
	}
	return "|" + string(cells) + "|"
}
