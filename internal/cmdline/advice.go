package cmdline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"syscall"

	"github.com/bondkqml/bond/internal/store"
	"github.com/bondkqml/bond/object"
)

// remedies says what to do about each cause; the first that fits is given. One
// fits by its cause, by its text where the wire or a dial has kept no more, or by both.
var remedies = []struct {
	cause        error
	text, advice string
}{
	{context.Canceled, "", "what it had sent may still be carried out, so check before you repeat it"},
	{nil, "cannot listen on", "stop what has that address, or choose another; port 0 picks a free one"},
	{nil, "cannot reach NATS", "see that nats-server is running there, and takes these credentials"},
	{nil, "cannot ask the authority", "see that it is running there, as bondexec serve --authority DIR"},
	{nil, " may not use ", "use an --identity that a [[trust.allow]] rule in the server's configuration allows, or add such a rule"},
	{nil, "does not prove", "give --identity a key from that server's authority"},
	{nil, "is not a whole key file", "give a file that bondexec keys new or keys join wrote"},
	{nil, "the authority has no key", "list the identities with bondexec keys list"},
	{nil, "connection refused", "start a server there with bondexec serve, or give the URL that yours printed"},
	{object.ErrDenied, "", "check your key with bondexec keys list, at the authority"},
	{nil, "cannot connect to", "see that the server is running, and give the URL that it printed, with its scheme"},
	{object.ErrUnreachable, "", "check the URL, and that the executable is running"},
	{object.ErrClosed, "", "try again once the executable is back"},
	{object.ErrTimeout, "", "it may still be carried out; allow longer with --timeout, or see what waits with bondmon status"},
	{object.ErrBusy, "", "try again in a while"},
	{object.ErrLimit, "", "stay within it, or see docs/configuration.md for the limits that can be raised"},
	{object.ErrUnknownReceiver, "", "list the objects with bondexec find"},
	{object.ErrUnknownOperation, "", "list the operations with bondexec describe OBJECT"},
	{object.ErrUnknownProperty, "", "list the properties with bondexec get OBJECT"},
	{object.ErrBadArgument, "; it has ", "choose one of those"},
	{object.ErrBadArgument, "", "see what it takes with bondexec describe OBJECT"},
	{object.ErrReadOnly, "", "look for an operation that changes it with bondexec describe OBJECT"},
	{object.ErrOutOfTurn, "", "bring it to the right state with bondexec reach"},
	{object.ErrNameTaken, "revoke", "bondexec keys revoke NAME does so"},
	{object.ErrSorry, "does not speak", "name one of those, or none"},
	{object.ErrSorry, "in the directory", "list the objects with bondexec find"},
	{object.ErrSorry, "no provider", "start one, or ask for less"},
	{object.ErrSorry, "", "check the names that you gave"},
	{object.Code("constraint"), "", "change the values to suit the table's keys and checks"},
	{object.Code("conflict"), "", "read the row again, and repeat the change"},
	{object.Code("overdue"), "", "do less at a time"},
	{object.Code("disconnected"), "", "see that the database server is running"},
	{object.Code("undecided"), "", "read the data back before you repeat the change"},
	{object.Code("unknown-kind"), "", "use a server that is built with that kind"},
	{object.Code("expired"), "", "subscribe anew"},
	{object.Code("moved"), "", "use a --state file in one command at a time"},
	{object.Code("no-way"), "", "see its states and steps with bondexec describe OBJECT"},
	{object.Code("missing-fact"), "", "add it after the state, as :FACT VALUE"},
	{object.ErrNameTaken, "", "choose another name"},
	{object.ErrMalformed, "", "check the message with bondexec fmt --check"},
	{object.ErrCycle, "", "have one of those handlers ask without waiting"},
	{object.ErrPanic, "", "find its stack in the server's log"},
	{object.ErrFailed, "", "the object's handler said so: see to that, and try again"},
	{store.ErrInUse, "", "stop the executable that has it, or give another --data"},
	{store.ErrFull, "", "make room on the disk, or raise the store's limit"},
	{store.ErrDamaged, "", "restore a backup, or give another --data"},
	{store.ErrNewer, "", "use the release that wrote it"},
	{store.ErrDisk, "", "check the disk, and that --data is a folder that you may write to"},
	{fs.ErrNotExist, "", "check the path"},
	{fs.ErrExist, "", "use what is there, or give another path"},
	{syscall.EISDIR, "", "name a file in it"},
	{fs.ErrPermission, "", "check the file's owner and mode"},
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

// ownAdvice matches the errors that name the flag or command that is wanted.
var ownAdvice = regexp.MustCompile(`[ (]--[a-z]|bondexec [a-z]`)

// Explain returns one line: what went wrong, any code, which scripts can look for,
// and what to do next. The fallback is the advice for an unknown cause, except
// for an object's own code, of which only its author can say more.
func Explain(err error, fallback string) string {
	text := err.Error()
	if failure, ok := errors.AsType[*object.Error](err); ok && failure.Comment != "" {
		text, fallback = text+" ["+string(failure.Code)+"]", ""
	}
	if a, ok := errors.AsType[advised](err); ok {
		text += "; " + a.advice
	} else if advice := cmp.Or(remedy(err), fallback); advice != "" && !ownAdvice.MatchString(text) {
		text += "; " + advice
	}
	return OneLine(text)
}

func remedy(err error) string {
	for _, r := range remedies {
		if (r.cause == nil || errors.Is(err, r.cause)) && strings.Contains(err.Error(), r.text) {
			return r.advice
		}
	}
	return ""
}
