// Package fault makes the coded errors of Bond's own packages.
//
// A durable handler keeps its changes if it returns a code that it chose itself,
// and [object.Code.Errorf] is how it does that. If Bond made its errors the same
// way, a handler that only passed one up, from a full tuplespace say, would seem to
// have decided something, and its half-made changes would be stored.
package fault

import (
	"fmt"

	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Errorf returns an [*object.Error] that counts as the error of a call.
func Errorf(code object.Code, format string, args ...any) error {
	return New(code, fmt.Sprintf(format, args...))
}

// New is [Errorf] for a comment that is ready.
func New(code object.Code, comment string) error {
	sent := object.Error{Code: code, Comment: comment}
	return object.ErrorOf(sent.Message())
}

// From returns an error of the core as an [*object.Error], and any other, or nil, as it is.
func From(err error) error {
	inner, ok := err.(*failure.Error) //nolint:errorlint // A wrapped one must keep its wrapping.
	if !ok {
		return err
	}
	m := inner.Message()
	if inner.NotRun {
		m = m.With(failure.NotRunKey, kqml.Word("t"))
	}
	return object.ErrorOf(m)
}
