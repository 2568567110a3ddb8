package kqml

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The limits that a [SyntaxError] can wrap.
var (
	ErrTooLarge = errors.New("message is too large")
	ErrTooDeep  = errors.New("message is nested too deeply")
)

// A SyntaxError describes text that is not KQML or that passes a limit.
type SyntaxError struct {
	Line, Column int // Both count from 1, and the column counts characters.
	Err          error

	// Text is the faulty message, as far as it was kept.
	Text string
	// Partial holds the verb and the parameters that came before the fault, so
	// that an answer can quote the label. A [Reader] adds any :sender, :receiver,
	// :reply-with and :in-reply-to that came after it. It must not be acted on.
	Partial Message
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("%d:%d: %v", e.Line, e.Column, e.Err) }

func (e *SyntaxError) Unwrap() error { return e.Err }

// A position counts the lines and characters before a place in the input.
type position struct{ line, column int }

func (p position) after(text string) position {
	if last := strings.LastIndexByte(text, '\n'); last >= 0 {
		p = position{line: p.line + strings.Count(text, "\n")}
		text = text[last+1:]
	}
	// This goes by bytes, because text may end inside a character.
	for i := range len(text) {
		if utf8.RuneStart(text[i]) {
			p.column++
		}
	}
	return p
}

func (p position) fault(err error) *SyntaxError {
	return &SyntaxError{Line: p.line + 1, Column: p.column + 1, Err: err}
}

// A FieldError says where in a Go value [Marshal] or [Unmarshal] failed.
type FieldError struct {
	Path string // Path is written as in items[2].price.
	Err  error
}

func (e *FieldError) Error() string { return "field " + excerptPath(e.Path) + ": " + e.Err.Error() }

func (e *FieldError) Unwrap() error { return e.Err }

func excerptPath(path string) string {
	if len(path) > 200 {
		return excerpt(path)
	}
	return path
}

// within prefixes the path of err with one step: a name, or an index in
// brackets.
func within(step string, err error) error {
	inner, ok := err.(*FieldError) //nolint:errorlint // only our own, unwrapped, is extended
	if !ok {
		return &FieldError{step, err}
	}
	if !strings.HasPrefix(inner.Path, "[") {
		step += "."
	}
	return &FieldError{step + inner.Path, inner.Err}
}

func withinIndex(i int, err error) error { return within("["+strconv.Itoa(i)+"]", err) }
