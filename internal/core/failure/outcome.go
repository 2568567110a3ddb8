package failure

import (
	"errors"
	"strings"
)

// This file tells from an error what has happened to a message.

// MayHaveRun reports whether the handler of a call that ended with err may have begun.
func MayHaveRun(err error) bool {
	if _, unsent := errors.AsType[unsentError](err); unsent {
		return false
	}
	if e, ok := errors.AsType[*Error](err); ok && e.NotRun {
		return false
	}
	return !Is(err, UnknownReceiver)
}

// An unsentError is why a message never left its caller, if that has no code of its own.
type unsentError struct{ error }

func (e unsentError) Unwrap() error { return e.error }

// As keeps a code inside it from being taken for one that a handler chose.
func (e unsentError) As(target any) bool {
	reason, ok := target.(**Error)
	if ok {
		*reason = Of(e.error).BeforeHandler()
	}
	return ok
}

// Unsent marks err, which may be nil, as having kept a message from being sent.
func Unsent(err error) error {
	if err == nil {
		return nil
	}
	if e, ok := err.(*Error); ok { //nolint:errorlint // A wrapped one must keep its wrapping.
		return e.BeforeHandler()
	}
	if e := converted(err); e != nil {
		return e.BeforeHandler()
	}
	return unsentError{err}
}

// BeforeHandler returns a copy of e that says that no handler has run.
func (e *Error) BeforeHandler() *Error {
	return &Error{Code: e.Code, Comment: e.Comment, NotRun: true, Remedy: e.Remedy}
}

// IsRefusal reports whether a handler that returned err has decided something, as opposed to having
// failed. It has if it chose the code itself, unless that only says that work was cut short.
func IsRefusal(err error) bool {
	e, coded := errors.AsType[*Error](err)
	if !coded || !e.Chosen {
		return false
	}
	switch Code(strings.ToLower(string(e.Code))) {
	case "", Failed, Panic, Timeout, Unreachable, UnknownReceiver, Closed, Cycle, Gap:
		return false
	}
	return true
}
