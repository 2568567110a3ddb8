// Package failure has the coded errors of the core, and their form on the wire.
//
// Users see them as package object's Error and Code. That package converts what it returns, and its
// two types turn into an [*Error] under [errors.As]. So the functions here read either kind.
package failure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/kqml"
)

// A Code is a kind of failure that survives the wire.
type Code string

// These are the codes that the core uses. Package object says what each means.
const (
	Malformed        Code = "malformed"
	Limit            Code = "limit"
	Busy             Code = "busy"
	UnknownReceiver  Code = "unknown-receiver"
	UnknownOperation Code = "unknown-operation"
	BadArgument      Code = "bad-argument"
	NameTaken        Code = "name-taken"
	Cycle            Code = "cycle"
	Timeout          Code = "timeout"
	Unreachable      Code = "unreachable"
	Closed           Code = "closed"
	Panic            Code = "panic"
	Failed           Code = "failed"
	Sorry            Code = "sorry"
	Denied           Code = "denied"
	Gap              Code = "gap"
	KeyReused        Code = "key-reused"
	Undecided        Code = "undecided"
	TakenOver        Code = "taken-over"
	LateReply        Code = "late-reply"
)

// Errorf returns an error with the code.
func (c Code) Errorf(format string, args ...any) *Error {
	return &Error{Code: c, Comment: fmt.Sprintf(format, args...)}
}

// An Error is a failure as it travels.
type Error struct {
	Code    Code
	Comment string

	Chosen bool // A handler here chose the code itself, as opposed to passing up a call's.
	NotRun bool // The message was refused before its handler.

	// Remedy is nil, or an error that e also matches, from which a command can tell what to advise. It
	// does not travel.
	Remedy error
}

func (e *Error) Error() string { return cmp.Or(e.Comment, string(e.Code)) }

// Is matches one of package object's codes, ignoring case, and a timeout with the context package's.
func (e *Error) Is(target error) bool {
	if target == context.DeadlineExceeded {
		return e.Code == Timeout
	}
	if target == e.Remedy {
		return true
	}
	other := converted(target)
	return other != nil && other.Comment == "" && strings.EqualFold(string(other.Code), string(e.Code))
}

// converted returns err if that is itself one of package object's errors or codes, and otherwise nil.
func converted(err error) (e *Error) {
	if public, ok := err.(interface{ As(any) bool }); ok { // What err wraps does not count.
		public.As(&e)
	}
	return e
}

// Is reports whether err has the code.
func Is(err error, code Code) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && strings.EqualFold(string(e.Code), string(code))
}

// Of reduces any error to what the wire carries.
func Of(err error) *Error {
	code := Failed
	if coded, ok := errors.AsType[*Error](err); ok && coded.Code != "" {
		code = coded.Code
	} else if errors.Is(err, context.DeadlineExceeded) {
		code = Timeout
	}
	return &Error{Code: code, Comment: err.Error()}
}

// OfHandler is [Of] for what a handler returned. UnknownReceiver promises the caller that its
// message was not handled, which lets it send again, so a handler cannot pass that code on from a
// call of its own.
func OfHandler(err error) *Error {
	e := Of(err)
	if e.Code == UnknownReceiver {
		e.Code = Unreachable
	}
	return e
}

// NotRunKey marks a failure whose message reached no handler. Only Bond executables are sent it.
const NotRunKey = ":not-run"

// Message returns e as an error, sorry or deny message.
func (e *Error) Message() kqml.Message {
	var m kqml.Message
	switch e.Code {
	case Sorry:
		m = kqml.NewMessage(kqml.Sorry, kqml.Value{})
	case Denied:
		m = kqml.NewMessage(kqml.Deny, kqml.Value{})
	default:
		m = kqml.NewMessage(kqml.Error, kqml.Value{}).With(kqml.Code, kqml.Word(string(e.Code)))
	}
	return m.With(kqml.Comment, kqml.String(clip.Text(e.Error(), 4<<10)))
}

// InMessage returns the [*Error] that m reports, or nil if m is not an error, sorry or deny.
func InMessage(m kqml.Message) error {
	var code Code
	switch verb := m.Verb(); {
	case strings.EqualFold(verb, kqml.Error):
		code = Code(strings.ToLower(cmp.Or(m.Get(kqml.Code).Text(), string(Failed))))
	case strings.EqualFold(verb, kqml.Sorry):
		code = Sorry
	case strings.EqualFold(verb, kqml.Deny):
		code = Denied
	default:
		return nil
	}
	comment := cmp.Or(m.Get(kqml.Comment), m.Content()).Text()
	return &Error{Code: code, Comment: comment, NotRun: m.Get(NotRunKey).Is("t")}
}

// Interrupted explains why ctx has ended a wait for something.
func Interrupted(ctx context.Context, what string) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return Timeout.Errorf("timed out waiting for %s", what)
	}
	return context.Cause(ctx)
}

// NoMemory says that a memory budget of limit bytes is spent.
func NoMemory(limit int64) *Error {
	return Busy.Errorf("the executable's buffers are full: the memory limit is %d bytes", limit)
}

// Brief shortens a value that a sender chose, so that an error can quote it.
func Brief(v kqml.Value) string { return clip.Text(v.String(), 80) }
