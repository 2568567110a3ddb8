package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/syntax/grammar"
	"github.com/bondkqml/bond/internal/syntax/textfile"
	"github.com/bondkqml/bond/kqml"
)

func fmtCommand() *cli.Command {
	return &cli.Command{
		Name: "fmt", ArgsUsage: "[FILE]...",
		Usage:       "print each message on one line, in canonical form",
		Description: "Without FILE, or for -, it reads standard input.\n\nExample:\n  bondexec fmt --pretty conversation.kqml",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "pretty", Usage: "spread long messages over several lines"},
			&cli.BoolFlag{Name: "check", Usage: "print only the errors, with what the grammar expected"},
		},
		Action: format,
	}
}

func format(c *cli.Context) error {
	out := kqml.NewWriter(cmdline.Stdout(c.Context))
	out.Pretty = c.Bool("pretty")
	use := out.Write
	detail := (func(*kqml.SyntaxError) string)(nil)
	if c.Bool("check") {
		use = func(kqml.Message) error { return nil }
		detail = expectation
	}
	paths := c.Args().Slice()
	if len(paths) == 0 {
		paths = []string{"-"}
	}
	var failure error
	for _, path := range paths {
		err := withFile(c.Context, path, func(name string, in io.Reader) error { return eachMessage(name, in, detail, use) })
		if errors.Is(err, context.Canceled) {
			return cmdline.Advise(err, "the output is incomplete, so run it again")
		}
		if err != nil && !errors.Is(err, cmdline.ErrReported) {
			fmt.Fprintln(os.Stderr, "bondexec:", cmdline.Explain(err))
		}
		if err != nil {
			failure = cmdline.ErrReported
		}
	}
	return failure
}

func withFile(ctx context.Context, path string, use func(name string, in io.Reader) error) error {
	if path == "-" {
		return use("<stdin>", cmdline.Input(ctx, os.Stdin))
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return use(path, cmdline.Input(ctx, f))
}

// eachMessage passes the messages of a typed file to use. It reports each fault
// on standard error, with detail if there is any, and carries on.
func eachMessage(name string, in io.Reader, detail func(*kqml.SyntaxError) string, use func(kqml.Message) error) error {
	return eachMessageOf(name, kqml.NewFileReader(in), detail, use)
}

// eachMessageOf is eachMessage for a reader that has limits of its own.
func eachMessageOf(name string, messages *kqml.Reader, detail func(*kqml.SyntaxError) string, use func(kqml.Message) error) error {
	var failure error
	for {
		m, err := messages.Read()
		if fault, ok := errors.AsType[*kqml.SyntaxError](err); ok {
			text := name + ":" + fault.Error()
			if detail != nil {
				text += detail(fault)
			}
			fmt.Fprintln(os.Stderr, cmdline.OneLine(text))
			failure = cmdline.ErrReported
			continue
		}
		if errors.Is(err, io.EOF) {
			return failure
		}
		if errors.Is(err, textfile.ErrUnmarked) {
			return fmt.Errorf("%s: %w", name, err)
		}
		if err == nil {
			err = use(m)
		}
		if err != nil {
			return err
		}
	}
}

// expectation asks the reference grammar about a faulty message, unless it is
// so long that the grammar would take seconds.
func expectation(fault *kqml.SyntaxError) string {
	if fault.Text == "" || len(fault.Text) > 64<<10 || errors.Is(fault, kqml.ErrTooLarge) {
		return ""
	}
	if _, err := grammar.Parse(fault.Text, kqml.DefaultMaxDepth); err != nil {
		return fmt.Sprintf(" [grammar: %.120s]", err)
	}
	return ""
}
