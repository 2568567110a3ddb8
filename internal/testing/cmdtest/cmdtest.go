// Package cmdtest holds the tests that both programs must pass.
package cmdtest

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/testing/is"
)

// walk visits the program and each command, with the words that name it.
func walk(app *cli.App, visit func(path []string, c *cli.Command)) {
	var descend func([]string, *cli.Command)
	descend = func(path []string, c *cli.Command) {
		visit(path, c)
		for _, sub := range c.Subcommands {
			descend(append(slices.Clip(path), sub.Name), sub)
		}
	}
	descend([]string{app.Name}, &cli.Command{Flags: app.Flags, Subcommands: app.Commands})
}

var (
	exampleBlock = regexp.MustCompile(`(?m)^ *Examples?:\n((?: +\S.*\n)+)`)
	shellWord    = regexp.MustCompile(`'[^']*'|\S+`)
	optional     = regexp.MustCompile(`\[.*\](\.\.\.)?`)
)

// Examples checks that each --help shows an example of its own command, and that
// every example names a command, with flags and arguments that it takes.
func Examples(t *testing.T, newApp func() *cli.App) {
	walk(newApp(), func(path []string, _ *cli.Command) {
		t.Run(strings.Join(path, " "), func(t *testing.T) {
			var help strings.Builder
			app := newApp()
			app.Writer = &help
			is.Equal(t, cmdline.Run(app, append(slices.Clip(path), "--help")), 0)
			block := exampleBlock.FindStringSubmatch(help.String())
			if block == nil {
				t.Fatalf("no example in:\n%s", &help)
			}
			shown := false
			for line := range strings.Lines(block[1]) {
				if args := wordsOf(line); args[0] == app.Name {
					reached := parse(t, newApp(), args)
					shown = shown || len(reached) >= len(path) && slices.Equal(reached[:len(path)], path)
				}
			}
			if !shown {
				t.Fatalf("no example is of this command:\n%s", block[1])
			}
		})
	})
}

// wordsOf splits a line as a shell would, up to any redirection.
func wordsOf(line string) (words []string) {
	for _, word := range shellWord.FindAllString(line, -1) {
		if strings.ContainsAny(word[:1], "<>|&") {
			break
		}
		words = append(words, strings.Trim(word, "'"))
	}
	return words
}

// parse runs app without its actions, and returns the command that args reach.
func parse(t *testing.T, app *cli.App, args []string) (reached []string) {
	walk(app, func(path []string, command *cli.Command) {
		command.SkipFlagParsing = false
		command.Action = func(c *cli.Context) error {
			reached = path
			least := len(strings.Fields(optional.ReplaceAllString(command.ArgsUsage, "")))
			most := len(strings.Fields(command.ArgsUsage))
			if c.NArg() < least || c.NArg() > most && !strings.HasSuffix(command.ArgsUsage, "...") {
				return cmdline.Usagef("%q are not %q", c.Args().Slice(), command.ArgsUsage)
			}
			return nil
		}
		if len(path) == 1 {
			app.Action = command.Action
		}
	})
	if cmdline.Run(app, args) != 0 {
		t.Fatalf("the example %q does not parse", args)
	}
	return reached
}

// Record compares the commands and flags with testdata/commands.golden.
func Record(t *testing.T, app *cli.App) {
	is.Printed(t, func() { is.Equal(t, cmdline.Run(app, []string{app.Name, "--version"}), 0) }) // which adds the shared flags
	var lines []string
	walk(app, func(path []string, c *cli.Command) {
		name := strings.Join(path, " ")
		lines = append(lines, strings.TrimSpace(name+" "+c.ArgsUsage))
		for _, flag := range c.Flags {
			if flag != cli.HelpFlag {
				lines = append(lines, name+" "+describe(flag.(cli.DocGenerationFlag)))
			}
		}
	})
	slices.Sort(lines)
	const path = "testdata/commands.golden"
	if os.Getenv("BOND_UPDATE") != "" {
		is.OK(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644))
	}
	recorded := strings.FieldsFunc(string(is.Must(os.ReadFile(path))), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range recorded {
		if !slices.Contains(lines, line) {
			t.Errorf("gone or changed, which breaks users' scripts: %s", line)
		}
	}
	for _, line := range lines {
		if !slices.Contains(recorded, line) {
			t.Errorf("new, so record it with BOND_UPDATE=1: %s", line)
		}
	}
}

func describe(flag cli.DocGenerationFlag) string {
	kind := strings.TrimSuffix(strings.TrimPrefix(fmt.Sprintf("%T", flag), "*cli."), "Flag")
	text := "--" + strings.Join(flag.Names(), ",") + " " + strings.ToLower(kind)
	if value := flag.GetValue(); value != "" {
		text += " = " + value
	}
	for _, variable := range flag.GetEnvVars() {
		text += " $" + variable
	}
	return text
}
