package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/cmd/bondmon/internal/fleet"
	"github.com/bondkqml/bond/cmd/bondmon/internal/trace"
	"github.com/bondkqml/bond/internal/cmdline"
)

func traceCommand() *cli.Command {
	return &cli.Command{
		Name:      "trace",
		Usage:     "print messages as they are sent",
		ArgsUsage: "[PATTERN]",
		Description: "PATTERN is matched against whole messages, as in a facilitator subscription. A bare word\n" +
			"stands for the messages that hold it.\n\nExample:\n" +
			"  bondmon trace counter\n  bondmon trace '(achieve &key :content (add . *))'\n  bondmon trace --kqml > run.kqml\n" +
			"  bondmon trace --tree counter",
		Flags: connectFlags(
			&cli.BoolFlag{Name: "kqml", Usage: "print a trace that can be opened later"},
			&cli.BoolFlag{Name: "json", Usage: "print a JSON object a line"},
			&cli.BoolFlag{Name: "tree", Usage: "print the steps of each request that has a matching message"},
			&cli.UintFlag{Name: "count", Usage: "exit after `N` messages, or with --tree after N requests"},
			&cli.StringFlag{Name: "file", Usage: "read a saved trace or a facilitator.log at `PATH` instead"},
		),
		Action: cmdline.Endless(runTrace),
	}
}

var errEnough = errors.New("enough messages")

func runTrace(c *cli.Context) error {
	if c.Bool("kqml") && c.Bool("json") {
		return cmdline.Usagef("choose one of --kqml and --json")
	}
	if c.Bool("tree") && (c.Bool("kqml") || c.Bool("json")) {
		return cmdline.Usagef("--tree goes with neither --kqml nor --json: --kqml saves the steps without it")
	}
	if c.NArg() > 1 {
		return cmdline.Usagef("unexpected argument %q: put the pattern in quotes", c.Args().Get(1))
	}
	filter, err := trace.ParseFilter(c.Args().First())
	if err != nil {
		return cmdline.Usagef("the pattern: %v", err)
	}
	show := traceLive
	if c.IsSet("file") {
		show = traceFile
	}
	if err := show(c, filter, newTracePrinter(c, filter)); !errors.Is(err, errEnough) {
		return err
	}
	return nil
}

// A tracePrinter prints a trace in one of its forms. Its methods return errEnough once --count is reached.
type tracePrinter interface {
	print(entries []trace.Entry) error

	// finish prints what has been held back.
	finish() error
}

func newTracePrinter(c *cli.Context, filter trace.Filter) tracePrinter {
	out := bufio.NewWriter(cmdline.Output(c.Context, os.Stdout))
	count := c.Uint("count")
	requests := trace.NewRequests(!c.IsSet("file"))
	if c.Bool("tree") {
		requests.WantsAll = filter.TakesAll()
		return &treePrinter{out: out, filter: filter, requests: requests, left: count}
	}
	p := &printer{out: out, format: readable, filter: filter, left: count}
	if c.Bool("json") {
		p.format = asJSON
	} else if c.Bool("kqml") {
		p.format = saved
		requests.WantsAll = filter.TakesAll() && count == 0
		p.requests = requests
		if !filter.TakesAll() {
			p.preface = []trace.Entry{filter.Note()}
		}
	}
	return p
}

func traceFile(c *cli.Context, _ trace.Filter, p tracePrinter) error {
	file, err := os.Open(c.String("file"))
	if err != nil {
		return err
	}
	defer file.Close()
	entries, fault := trace.Read(file)
	if err := p.print(entries); err != nil {
		return err
	}
	if err := p.finish(); err != nil || fault == nil {
		return err
	}
	return cmdline.Advise(fmt.Errorf("%s: %w", file.Name(), fault), "give a whole trace, file of KQML messages or facilitator.log")
}

func traceLive(c *cli.Context, filter trace.Filter, p tracePrinter) error {
	f, err := watch(c, 1)
	if err != nil {
		return err
	}
	defer f.Close()
	all, changed := f.Snapshot()
	for ; !slices.ContainsFunc(all, func(e fleet.Executable) bool { return e.State == fleet.Up }); all, changed = f.Snapshot() {
		if !slices.ContainsFunc(all, func(e fleet.Executable) bool { return e.State != fleet.Down }) {
			return outage(all[0])
		}
		select {
		case <-changed:
			// This comes in time, as each poll has a deadline.
		case <-c.Done():
			return nil
		}
	}
	var tracing []string
	withSteps := c.Bool("tree") || c.Bool("kqml")
	query := fleet.TraceQuery{Pattern: filter.Pattern(), WithSteps: withSteps, EvenIdle: withSteps}
	err = f.Trace(c.Context, query, func(news fleet.TraceNews) error {
		for _, name := range news.Tracing {
			if !slices.Contains(tracing, name) {
				fmt.Fprintln(os.Stderr, "tracing", cmdline.OneLine(name))
			}
		}
		tracing = news.Tracing
		if news.Lost > 0 {
			news.Entries = append(news.Entries, trace.Lost(news.Lost))
		}
		return p.print(news.Entries)
	})
	if err != nil {
		return err
	}
	return p.finish()
}

// A printer prints a line for each entry.
type printer struct {
	out     *bufio.Writer
	format  func(trace.Entry) (string, error)
	filter  trace.Filter
	preface []trace.Entry // preface tells whoever opens the output that it was filtered.
	left    uint          // left is 0 if there is no limit.

	// requests holds the steps until it is known that their messages are printed. It is nil if no steps are.
	requests *trace.Requests
}

func (p *printer) print(entries []trace.Entry) (err error) {
	defer func() { err = cmp.Or(p.out.Flush(), err) }()
	if len(entries) > 0 {
		entries = append(p.preface, entries...)
		p.preface = nil
	}
	if p.requests != nil {
		// The steps go in first, as --count may end the output before their places are reached.
		p.requests.AddSteps(entries, time.Now())
	}
	for _, e := range entries {
		if e.Step != nil || !p.filter.Takes(e) {
			continue
		}
		if err := p.printEntry(e); err != nil {
			return err
		}
		if !e.Message.IsZero() && p.left > 0 {
			p.left--
			if p.left == 0 {
				return cmp.Or(p.finish(), errEnough)
			}
		}
	}
	if p.requests == nil {
		return nil
	}
	return p.printSteps(p.requests.TakeSettled(time.Now()))
}

func (p *printer) printEntry(e trace.Entry) error {
	isShown := !e.IsAboutSteps()
	if p.requests != nil {
		isShown = p.requests.Want(e)
	}
	if !isShown {
		return nil
	}
	return p.printLine(e)
}

func (p *printer) printLine(e trace.Entry) error {
	line, err := p.format(e)
	if err == nil {
		fmt.Fprintln(p.out, line)
	}
	return err
}

func (p *printer) printSteps(requests []trace.Request) error {
	for _, r := range requests {
		for _, step := range r.Steps {
			if err := p.printLine(trace.Entry{Step: &step}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *printer) finish() error {
	if p.requests == nil {
		return nil
	}
	err := p.printSteps(p.requests.TakeAll())
	return cmp.Or(p.out.Flush(), err)
}

// readable escapes control characters even for a pipe, which often ends at a terminal.
func readable(e trace.Entry) (string, error) {
	line := "; " + e.Note
	if e.Note == "" {
		line = fmt.Sprintf("%s -> %s  %s", e.From, e.To, e.Message)
	}
	if e.Took > 0 {
		line += "  +" + span(e.Took)
	}
	if !e.At.IsZero() {
		line = e.At.Local().Format("15:04:05.000000  ") + line
	} else if e.Elapsed != nil {
		d := *e.Elapsed
		line = fmt.Sprintf("+%02d:%02d:%06.3f  ", d/time.Hour, d/time.Minute%60, (d%time.Minute).Seconds()) + line
	}
	return cmdline.OneLine(line), nil
}

// saved keeps the exact text, unless it goes to a terminal.
func saved(e trace.Entry) (string, error) {
	line, err := e.Line()
	if cmdline.IsTerminal(os.Stdout) {
		line = cmdline.Printable(line)
	}
	return line, err
}

func asJSON(e trace.Entry) (string, error) {
	line, err := json.Marshal(e)
	return cmdline.EscapeJSON(string(line)), err
}
