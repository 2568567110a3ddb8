package object

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/kqml"
)

// A Code is a kind of failure that survives the wire, as an error's :code.
// Declare your own as constants, return or wrap them in a handler, and test for
// them in the caller with [errors.Is].
type Code string

func (c Code) Error() string { return string(c) }

// The codes that Bond uses.
const (
	ErrMalformed        Code = "malformed"         // The text is not a KQML message.
	ErrLimit            Code = "limit"             // One of the Limits was passed.
	ErrBusy             Code = "busy"              // A queue is full, so try again later.
	ErrUnknownReceiver  Code = "unknown-receiver"  // Nothing has that name.
	ErrUnknownOperation Code = "unknown-operation" // The object does not understand the message.
	ErrUnknownProperty  Code = "unknown-property"  // The object has no such property.
	ErrBadArgument      Code = "bad-argument"      // An argument is missing or has the wrong type.
	ErrReadOnly         Code = "read-only"         // The property cannot be set.
	ErrNameTaken        Code = "name-taken"        // Something else has that name.
	ErrOutOfTurn        Code = "out-of-turn"       // The object's state does not allow the operation.
	ErrCycle            Code = "cycle"             // The wait could never end.
	ErrTimeout          Code = "timeout"           // This also matches context.DeadlineExceeded.
	ErrUnreachable      Code = "unreachable"       // There is no link, or it broke.
	ErrClosed           Code = "closed"            // The executable or the slot was closed.
	ErrPanic            Code = "panic"             // The handler panicked.
	ErrFailed           Code = "failed"            // The handler's error had no code.
	ErrSorry            Code = "sorry"             // The question is understood, but has no answer. It is sent as sorry.
	ErrDenied           Code = "denied"            // The service is refused. It is sent as deny.
	ErrKeyReused        Code = "key-reused"        // The idempotency key has been used for other content.
	ErrUndecided        Code = "undecided"         // It is not known whether the message has taken effect.
	ErrGap              Code = "gap"               // A subscription was renewed and may have missed events.
)

// Errorf returns an error with code c and the given comment.
func (c Code) Errorf(format string, args ...any) error {
	return &Error{Code: c, Comment: fmt.Sprintf(format, args...)}
}

// errorf is Errorf for the runtime's own errors.
func (c Code) errorf(format string, args ...any) *Error {
	return &Error{Code: c, Comment: fmt.Sprintf(format, args...), fromBond: true}
}

// An Error is a failure as it travels: all that a caller learns of a handler's
// error, whether the object is local or remote.
type Error struct {
	Code    Code
	Comment string

	fromBond bool  // It came from a call or from the runtime, so no handler here chose its code.
	notRun   bool  // The message was refused before its handler.
	remedy   error // A command can tell from this, if it is not nil, what to advise.
}

func (e *Error) Error() string { return cmp.Or(e.Comment, string(e.Code)) }

// Unwrap returns the Code.
func (e *Error) Unwrap() error { return e.Code }

// Is matches the Code ignoring case, and a timeout with the context package's.
func (e *Error) Is(target error) bool {
	if code, ok := target.(Code); ok {
		return strings.EqualFold(string(code), string(e.Code))
	}
	return target == e.remedy || target == context.DeadlineExceeded && e.Code == ErrTimeout
}

// As lets the runtime read the error. Programs have no use for it.
func (e *Error) As(target any) bool {
	inner, ok := target.(**failure.Error)
	if ok {
		*inner = e.inner()
	}
	return ok
}

// As lets the runtime read the code. Programs have no use for it.
func (c Code) As(target any) bool { return (&Error{Code: c}).As(target) }

func (e *Error) inner() *failure.Error {
	return &failure.Error{Code: failure.Code(e.Code), Comment: e.Comment, Chosen: !e.fromBond, NotRun: e.notRun, Remedy: e.remedy}
}

// public returns an error of the runtime as an [*Error], and any other as it is.
func public(err error) error {
	inner, ok := err.(*failure.Error) //nolint:errorlint // A wrapped one must keep its wrapping.
	if !ok {
		return err
	}
	return &Error{Code: Code(inner.Code), Comment: inner.Comment, fromBond: !inner.Chosen, notRun: inner.NotRun, remedy: inner.Remedy}
}

// unsent marks err as having kept a message from being sent.
func unsent(err error) error { return public(failure.Unsent(err)) }

// Message returns e as an error, sorry or deny message.
func (e *Error) Message() kqml.Message { return e.inner().Message() }

// ErrorOf returns the [*Error] that m reports, or nil if m is not an error,
// sorry or deny.
func ErrorOf(m kqml.Message) error { return public(failure.InMessage(m)) }

// MayHaveRun reports whether the handler of a call that ended with err may have
// begun. If not, the call has had no effect, and it is safe to make again.
//
// It is false where Bond knows that the message was not sent, or was refused
// before its handler: for an unknown receiver, a full queue, a denial or a
// malformed argument, say. It is true after a timeout or a broken link, for any
// error that a handler returned, whatever its code, and for nil.
func MayHaveRun(err error) bool {
	if e, ok := errors.AsType[*Error](err); ok && e.notRun {
		return false
	}
	return failure.MayHaveRun(err) && !errors.Is(err, ErrUnknownReceiver)
}
