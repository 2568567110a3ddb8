package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/fleet"
	"github.com/bondkqml/bond/internal/trace"
	"github.com/bondkqml/bond/kqml"
)

func traceCommand() *cli.Command {
	return &cli.Command{
		Name:      "trace",
		Usage:     "print messages as they are sent",
		ArgsUsage: "[PATTERN]",
		Description: "PATTERN is matched against whole messages, as in a facilitator subscription. A bare word\n" +
			"stands for the messages that hold it.\n\nExample:\n" +
			"  bondmon trace counter\n  bondmon trace '(achieve &key :content (add . *))'\n  bondmon trace --kqml > run.kqml",
		Flags: connectFlags(
			&cli.BoolFlag{Name: "kqml", Usage: "print a trace that can be opened later"},
			&cli.BoolFlag{Name: "json", Usage: "print a JSON object a line"},
			&cli.UintFlag{Name: "count", Usage: "exit after `N` messages"},
			&cli.StringFlag{Name: "file", Usage: "read a saved trace or a facilitator.log at `PATH` instead"},
		),
		Action: cmdline.Endless(runTrace),
	}
}

var errEnough = errors.New("enough messages")

func runTrace(c *cli.Context) error {
	if c.Bool("kqml") && c.Bool("json") {
		return cmdline.Usagef("choose one of --kqml and --json")
	} else if c.NArg() > 1 {
		return cmdline.Usagef("unexpected argument %q: put the pattern in quotes", c.Args().Get(1))
	}
	p := &printer{out: bufio.NewWriter(cmdline.Output(c.Context, os.Stdout)), format: readable, left: c.Uint("count")}
	if err := p.filterBy(cmp.Or(c.Args().First(), "*")); err != nil {
		return cmdline.Usagef("the pattern: %v", err)
	}
	if c.Bool("json") {
		p.format = asJSON
	} else if c.Bool("kqml") {
		p.format = saved
	}
	show := traceLive
	if c.IsSet("file") {
		show = traceFile
	}
	if err := show(c, p); !errors.Is(err, errEnough) {
		return err
	}
	return nil
}

func traceFile(c *cli.Context, p *printer) error {
	file, err := os.Open(c.String("file"))
	if err != nil {
		return err
	}
	defer file.Close()
	entries, fault := trace.Read(file)
	entries = slices.DeleteFunc(entries, func(e trace.Entry) bool { return e.Note == "" && !p.pattern.Match(e.Message.Value()) })
	if err := p.print(entries); err != nil || fault == nil {
		return err
	}
	return cmdline.Advise(fmt.Errorf("%s: %w", file.Name(), fault), "give a whole trace, file of KQML messages or facilitator.log")
}

func traceLive(c *cli.Context, p *printer) error {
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
		case <-changed: // each poll has a deadline
		case <-c.Done():
			return nil
		}
	}
	var tracing []string
	return f.Trace(c.Context, p.pattern.Value(), func(news fleet.TraceNews) error {
		for _, name := range news.Tracing {
			if !slices.Contains(tracing, name) {
				fmt.Fprintln(os.Stderr, "tracing", cmdline.OneLine(name))
			}
		}
		if tracing = news.Tracing; news.Lost > 0 {
			news.Entries = append(news.Entries, trace.Entry{Note: fmt.Sprintf("%d messages lost", news.Lost)})
		}
		return p.print(news.Entries)
	})
}

type printer struct {
	out     *bufio.Writer
	format  func(trace.Entry) (string, error)
	pattern kqml.Pattern
	word    string // if not empty, what a message must mention
	left    uint   // 0 for no end
}

func (p *printer) filterBy(text string) error {
	v, err := kqml.Parse(text)
	if err != nil {
		return err
	}
	if v.Kind() != kqml.KindList && !v.Is("*") {
		p.word, v = v.Text(), kqml.Word("*")
	}
	p.pattern, err = kqml.CompilePattern(v)
	return err
}

func (p *printer) print(entries []trace.Entry) (err error) {
	defer func() { err = cmp.Or(p.out.Flush(), err) }()
	for _, e := range entries {
		if e.Note == "" && !e.Mentions(p.word) {
			continue
		}
		line, err := p.format(e)
		if err != nil {
			return err
		}
		fmt.Fprintln(p.out, line)
		if e.Note == "" && p.left > 0 {
			if p.left--; p.left == 0 {
				return errEnough
			}
		}
	}
	return nil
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
