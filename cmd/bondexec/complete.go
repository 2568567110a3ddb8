package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/subprotocol"
)

// This file completes words at the shell's prompt. It asks anew at each Tab, and offers nothing
// where it gets no answer.

const completionTimeout = 2 * time.Second

var shellCommands = []string{"ask", "describe", "exit", "get", "help", "set", "use", "watch"}

// complete takes the place of the cursor in characters.
func (sh *shell) complete(ctx context.Context, line string, at int) (head string, completions []string, tail string) {
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	typed := string([]rune(line)[:at])
	tail = string([]rune(line)[at:])
	head = typed[:strings.LastIndexAny(typed, " \t(")+1]
	for _, word := range sh.candidates(ctx, strings.Fields(strings.ReplaceAll(head, "(", " "))) {
		matches := strings.HasPrefix(fold.Case(word), fold.Case(typed[len(head):]))
		canBeTyped := kqml.Word(word).Kind() == kqml.KindWord && cmdline.OneLine(word) == word
		if matches && canBeTyped {
			completions = append(completions, word+" ")
		}
	}
	slices.Sort(completions)
	return head, slices.Compact(completions), tail
}

// candidates returns the words that may follow those given.
func (sh *shell) candidates(ctx context.Context, words []string) []string {
	if len(words) == 0 {
		return shellCommands
	}
	command := words[0]
	name := sh.object
	rest := words[1:]
	switch {
	case !slices.Contains(shellCommands, command) || command == "help" || command == "exit":
		return nil
	case len(rest) == 0 && (name == "" || command == "use"):
		return sh.objectNames(ctx)
	case name == "":
		name = rest[0]
		rest = rest[1:]
	}
	if command == "ask" || command == "describe" {
		all, _ := subprotocol.DescribeAll(ctx, sh.connection.Shadow(name))
		return describedWords(all, command, rest)
	}
	if command == "use" || len(rest) > 0 {
		return nil
	}
	var properties []string
	question := kqml.NewMessage(kqml.AskAll, kqml.List(kqml.Word("get")))
	reply, _ := sh.connection.Shadow(name).Ask(ctx, question)
	for pair := range reply.Content().Items() {
		properties = append(properties, pair.At(0).Text())
	}
	return properties
}

func (sh *shell) objectNames(ctx context.Context) []string {
	names := []string{"resident"}
	entries, _ := directory.List.Call(ctx, sh.connection.Shadow(directory.Name), directory.Listing{})
	for _, e := range entries {
		names = append(names, string(e.Name))
	}
	return names
}

// describedWords offers subprotocols, operations, or the keywords that an operation still lacks.
func describedWords(all []subprotocol.Description, command string, rest []string) (words []string) {
	for _, d := range all {
		if command == "describe" && len(rest) == 0 {
			words = append(words, string(d.Name))
		}
		for _, op := range d.Operations {
			switch {
			case command != "ask" || op.Verb == kqml.Subscribe:
			case len(rest) == 0:
				words = append(words, string(op.Name))
			case strings.EqualFold(rest[0], string(op.Name)) && !op.Positional && !strings.HasPrefix(rest[len(rest)-1], ":"):
				for _, a := range op.Arguments {
					if keyword := ":" + string(a.Name); !slices.Contains(rest, keyword) {
						words = append(words, keyword)
					}
				}
			}
		}
	}
	return words
}
