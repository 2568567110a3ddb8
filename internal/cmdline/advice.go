package cmdline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/object"
)

// remedies says what to do about each cause, and the first that matches is given. A cause that can
// mean several things, or a code that an object may well have chosen for itself, has no place here.
// A command that knows more uses [Advise].
var remedies = []struct {
	cause  error
	advice string
}{
	{context.Canceled, "what it had sent may still be carried out, so check before you repeat it"},
	{syscall.EADDRINUSE, "stop what has that address, or choose another; port 0 picks a free one"},
	{syscall.ECONNREFUSED, "start a server there with bondexec serve, or give the URL that yours printed"},
	{transport.ErrNeedsIdentity, "the flag is --identity"},
	{core.ErrUnguarded, "the flags are --identity and --insecure"},
	{core.ErrUnencrypted, "the flag is --insecure"},
	{core.ErrClusterURL, "give it to --nats"},
	{keys.ErrIncomplete, "give a file that bondexec keys new or keys join wrote"},
	{keys.ErrNoKey, "list the identities with bondexec keys list"},
	{object.ErrUnreachable, "check the URL, and that the server is running"},
	{object.ErrClosed, "try again once the executable is back"},
	{object.ErrTimeout, "it may still be carried out; allow longer with --timeout, or see what waits with bondmon status"},
	{object.ErrBusy, "try again in a while"},
	{object.ErrLimit, "stay within it, or see docs/configuration.md for the limits that can be raised"},
	{object.ErrUnknownReceiver, "list the objects with bondexec find"},
	{object.ErrUnknownOperation, "list the operations with bondexec describe OBJECT"},
	{object.ErrUnknownProperty, "list the properties with bondexec get OBJECT"},
	{object.ErrBadArgument, "see what it takes with bondexec describe OBJECT"},
	{object.ErrReadOnly, "look for an operation that changes it with bondexec describe OBJECT"},
	{object.ErrOutOfTurn, "bring it to the right state with bondexec reach"},
	{object.ErrKeyReused, "repeat the first message exactly, or give a new one a --key of its own"},
	{object.Code("undecided"), "read the data back before you repeat the change"},
	{object.Code("unknown-kind"), "use a server that is built with that kind"},
	{object.Code("no-way"), "see its states and steps with bondexec describe OBJECT"},
	{object.Code("missing-fact"), "add it after the state, as :FACT VALUE"},
	{object.ErrMalformed, "check the message with bondexec fmt --check"},
	{object.ErrCycle, "have one of those handlers ask without waiting"},
	{object.ErrPanic, "find its stack in the server's log"},
	{store.ErrInUse, "stop the executable that has it, or give another --data"},
	{store.ErrFull, "make room on the disk, or raise the store's limit"},
	{store.ErrDamaged, "restore a backup, or give another --data"},
	{store.ErrNewer, "use the release that wrote it"},
	{store.ErrDisk, "check the disk, and that --data is a folder that you may write to"},
	{fs.ErrNotExist, "check the path"},
	{fs.ErrExist, "use what is there, or give another path"},
	{syscall.EISDIR, "name a file in it"},
	{fs.ErrPermission, "check the file's owner and mode"},
}

type advised struct {
	error
	advice string
}

func (a advised) Unwrap() error { return a.error }

// Advise attaches what to do about err, where the caller knows better than its
// cause tells. It leaves nil, and a file that cannot be opened or read, as they are.
func Advise(err error, format string, args ...any) error {
	if _, unread := errors.AsType[*fs.PathError](err); err == nil || unread {
		return err
	}
	return advised{err, fmt.Sprintf(format, args...)}
}

// Explain returns one line: what went wrong, any code, which scripts can look for,
// and what to do next, if that is known.
func Explain(err error) string {
	text := err.Error()
	if failure, ok := errors.AsType[*object.Error](err); ok && failure.Comment != "" {
		text += " [" + string(failure.Code) + "]"
	}
	if advice := adviceFor(err); advice != "" {
		text += "; " + advice
	}
	return OneLine(text)
}

func adviceFor(err error) string {
	if a, ok := errors.AsType[advised](err); ok {
		return a.advice
	}
	for _, r := range remedies {
		if errors.Is(err, r.cause) {
			return r.advice
		}
	}
	return ""
}
