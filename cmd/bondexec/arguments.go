package main

import (
	"errors"
	"strings"

	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/kqml"
)

// typedValue parses what a person typed as one value.
func typedValue(text string) (kqml.Value, error) {
	const prefix = "(typed :value (\n"
	m, err := kqml.NewFileReader(strings.NewReader(prefix + text + "\n))")).Read()
	fault, ok := errors.AsType[*kqml.SyntaxError](err)
	lastLine := strings.Count(text, "\n") + 2
	isInText := ok && fault.Line > 1 && fault.Line <= lastLine
	if isInText {
		return kqml.Value{}, cmdline.Usagef("%s: column %d: %w", text, fault.Column, fault.Err)
	}
	// Text that is unbalanced, or is more than one value, fails here.
	if _, err := kqml.Parse(text); err != nil {
		return kqml.Value{}, cmdline.Usagef("%s: %w", text, errors.Unwrap(err))
	}
	return m.Get("value").At(0), err
}

// contentOf takes an operation with or without its parentheses.
func contentOf(words []string) (kqml.Value, error) {
	if len(words) == 1 {
		if text := strings.TrimSpace(words[0]); !strings.HasPrefix(text, "(") {
			return typedValue("(" + text + ")")
		}
	}
	if text := strings.Join(words, " "); strings.HasPrefix(strings.TrimSpace(text), "(") {
		return typedValue(text)
	}
	items := make([]kqml.Value, len(words))
	for i, word := range words {
		var err error
		if items[i], err = argumentValue(word); err != nil {
			return kqml.Value{}, err
		}
	}
	return kqml.List(items...), nil
}

// argumentValue reads one shell argument: KQML if it starts as a list or string
// does, and otherwise plain text, which the shell has already unquoted.
func argumentValue(text string) (kqml.Value, error) {
	if strings.IndexAny(text, `("“`) == 0 {
		return typedValue(text)
	}
	return kqml.Word(text), nil
}
