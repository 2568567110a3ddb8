// Package parsing has the error that the parsers of rules and of views' queries share.
package parsing

import (
	"fmt"

	"github.com/alecthomas/participle/v2/lexer"
)

// An Error is a mistake at one place in a text.
type Error struct {
	At      lexer.Position
	Message string

	// Subject names the text, as "the query" does. If it is empty, the text is taken to be
	// short, and its first line goes without a number.
	Subject string
}

// Errorf returns an Error that has no subject.
func Errorf(at lexer.Position, format string, args ...any) *Error {
	return &Error{At: at, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string {
	place := fmt.Sprintf("column %d", e.At.Column)
	if e.At.Line > 1 || e.Subject != "" {
		place = fmt.Sprintf("line %d, %s", e.At.Line, place)
	}
	if e.Subject != "" {
		place += " of " + e.Subject
	}
	return place + ": " + e.Message
}
