package object

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// A Code is a kind of failure that survives the wire, as an error's :code.
// Declare your own as constants, return or wrap them in a handler, and test for
// them in the caller with [errors.Is].
type Code string

func (c Code) Error() string { return string(c) }

// The codes that Bond uses.
const (
	ErrMalformed        Code = "malformed"         // the text is not a KQML message
	ErrLimit            Code = "limit"             // one of the Limits was passed
	ErrBusy             Code = "busy"              // a queue is full; try again later
	ErrUnknownReceiver  Code = "unknown-receiver"  // nothing has that name
	ErrUnknownOperation Code = "unknown-operation" // the object does not understand the message
	ErrUnknownProperty  Code = "unknown-property"  // the object has no such property
	ErrBadArgument      Code = "bad-argument"      // an argument is missing or has the wrong type
	ErrReadOnly         Code = "read-only"         // the property cannot be set
	ErrNameTaken        Code = "name-taken"        // something else has that name
	ErrOutOfTurn        Code = "out-of-turn"       // the object's state does not allow the operation
	ErrCycle            Code = "cycle"             // the wait could never end
	ErrTimeout          Code = "timeout"           // also matches context.DeadlineExceeded
	ErrUnreachable      Code = "unreachable"       // there is no link, or it broke
	ErrClosed           Code = "closed"            // the executable or the slot was closed
	ErrPanic            Code = "panic"             // the handler panicked
	ErrFailed           Code = "failed"            // the handler's error had no code
	ErrSorry            Code = "sorry"             // understood, but no answer; sent as sorry
	ErrDenied           Code = "denied"            // the service is refused; sent as deny
	ErrGap              Code = "gap"               // a subscription was renewed and may have missed events
)

// Errorf returns an error with code c and the given comment.
func (c Code) Errorf(format string, args ...any) error { return c.errorf(format, args...) }

func (c Code) errorf(format string, args ...any) *Error {
	return &Error{c, fmt.Sprintf(format, args...)}
}

// An Error is a failure as it travels: all that a caller learns of a handler's
// error, whether the object is local or remote.
type Error struct {
	Code    Code
	Comment string
}

func (e *Error) Error() string { return cmp.Or(e.Comment, string(e.Code)) }

// Unwrap returns the Code.
func (e *Error) Unwrap() error { return e.Code }

// Is matches the Code ignoring case, and a timeout with the context package's.
func (e *Error) Is(target error) bool {
	code, ok := target.(Code)
	return ok && strings.EqualFold(string(code), string(e.Code)) ||
		target == context.DeadlineExceeded && e.Code == ErrTimeout
}

// Message returns e as an error, sorry or deny message.
func (e *Error) Message() kqml.Message {
	var m kqml.Message
	switch e.Code {
	case ErrSorry:
		m = kqml.NewMessage(kqml.Sorry, kqml.Value{})
	case ErrDenied:
		m = kqml.NewMessage(kqml.Deny, kqml.Value{})
	default:
		m = kqml.NewMessage(kqml.Error, kqml.Value{}).With(kqml.Code, kqml.Word(string(e.Code)))
	}
	return m.With(kqml.Comment, kqml.String(clip(e.Error(), 4<<10)))
}

// ErrorOf returns the [*Error] that m reports, or nil if m is not an error,
// sorry or deny.
func ErrorOf(m kqml.Message) error {
	var code Code
	switch verbOf(m.Verb()) {
	case verbError:
		code = Code(strings.ToLower(cmp.Or(m.Get(kqml.Code).Text(), string(ErrFailed))))
	case verbSorry:
		code = ErrSorry
	case verbDeny:
		code = ErrDenied
	default:
		return nil
	}
	return &Error{code, cmp.Or(m.Get(kqml.Comment), m.Content()).Text()}
}

// asError reduces err to what the wire carries.
func asError(err error) *Error {
	code, ok := errors.AsType[Code](err)
	switch {
	case ok && code != "":
	case errors.Is(err, context.DeadlineExceeded):
		code = ErrTimeout
	default:
		code = ErrFailed
	}
	return &Error{code, err.Error()}
}

// handlerError is asError for what a handler returned. ErrUnknownReceiver
// promises the caller that its message was not handled, which lets it send
// again, so a handler cannot pass that code on from a call of its own.
func handlerError(err error) *Error {
	e := asError(err)
	if e.Code == ErrUnknownReceiver {
		e.Code = ErrUnreachable
	}
	return e
}

// waitError explains why ctx ended a wait for what.
func waitError(ctx context.Context, what string) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return ErrTimeout.errorf("timed out waiting for %s", what)
	}
	return context.Cause(ctx)
}

// clip shortens text that others wrote before it goes into an error.
func clip(text string, most int) string {
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "..."
	}
	return text
}

func brief(v kqml.Value) string { return clip(v.String(), 80) }
