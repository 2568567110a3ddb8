package checkpoint

import (
	"cmp"
	"context"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	maxAlarms    = 256 // This is for each object.
	maxAlarmName = 200

	// shortestPeriod keeps a repeating alarm from using all of the disk's time.
	shortestPeriod = 10 * time.Millisecond
)

// A Sendable is an [object.Operation] or an [object.Notice] whose arguments are A.
type Sendable[A any] interface {
	Message(args A) (kqml.Message, error)
}

// An alarm is a message that an object will send itself. One with no name tells of a refused post.
type alarm struct {
	Name  string `kqml:",omitempty"`
	Due   int64
	Every int64 `kqml:",omitempty"`
	letter
	setback
}

// next returns when the alarm is to be tried.
func (a *alarm) next() int64 { return max(a.Due, a.TryAt) }

// SetAlarm has the durable object whose handler is running send itself a message after a time. That
// replaces any alarm of the same name. The alarm is part of the handler's changes: it is stored with
// them, or undone with them.
//
// An alarm takes effect once. It wakes a passive object, survives restarts, and follows the object to
// another executable. If its handler fails, it is tried again with back-off. If that refuses, it is over.
func SetAlarm[A any](ctx context.Context, name string, after time.Duration, op Sendable[A], args A) error {
	m, err := op.Message(args)
	if err != nil {
		return err
	}
	return setAlarm(ctx, name, after, 0, m)
}

// RepeatAlarm is [SetAlarm] for an alarm that falls due after each period, until it is cancelled. Of the
// times that pass while the object cannot be served, only one is made up for.
func RepeatAlarm[A any](ctx context.Context, name string, period time.Duration, op Sendable[A], args A) error {
	if period < shortestPeriod {
		return fault.Errorf(object.ErrLimit, "an alarm cannot repeat every %v: the shortest period is %v", period, shortestPeriod)
	}
	m, err := op.Message(args)
	if err != nil {
		return err
	}
	return setAlarm(ctx, name, period, period, m)
}

func setAlarm(ctx context.Context, name string, after, period time.Duration, m kqml.Message) error {
	e, err := runningEntry(ctx, "set an alarm")
	if err != nil {
		return err
	}
	if name == "" || len(name) > maxAlarmName || !utf8.ValidString(name) {
		return fault.Errorf(object.ErrBadArgument, "the name of an alarm must be text of from 1 to %d bytes", maxAlarmName)
	}
	l, err := e.newLetter(ctx, m)
	if err != nil {
		return err
	}
	before := e.currentAgenda()
	if !before.hasAlarm(name) && len(before.Alarms) >= maxAlarms {
		return fault.Errorf(object.ErrLimit, "%s has too many alarms: the limit is %d", e.object.Name(), maxAlarms)
	}
	if err := before.checkRoom(e.object.Name(), len(name)+len(l.Text)); err != nil {
		return err
	}

	a := e.edit()
	a.removeAlarm(name)
	l.Number = a.nextNumber()
	roundedUp := time.Now().Add(max(0, after)).Add(time.Millisecond - 1).UnixMilli()
	a.Alarms = append(a.Alarms, alarm{Name: name, Due: roundedUp, Every: period.Milliseconds(), letter: l})
	return nil
}

// CancelAlarm removes the alarm with that name, if there is one, as part of the running handler's changes.
func CancelAlarm(ctx context.Context, name string) error {
	e, err := runningEntry(ctx, "cancel an alarm")
	if err == nil && name != "" && e.currentAgenda().hasAlarm(name) {
		e.edit().removeAlarm(name)
	}
	return err
}

func (a *agenda) hasAlarm(name string) bool {
	return slices.ContainsFunc(a.Alarms, func(other alarm) bool { return other.Name == name })
}

func (a *agenda) removeAlarm(name string) {
	a.Alarms = slices.DeleteFunc(a.Alarms, func(other alarm) bool { return other.Name == name })
}

// indexOf returns -1 if the alarm has been cancelled, replaced or rung meanwhile.
func (a *agenda) indexOf(wanted alarm) int {
	return slices.IndexFunc(a.Alarms, func(other alarm) bool { return other.Number == wanted.Number && other.Due == wanted.Due })
}

// dueAlarms returns them in the order in which they fell due.
func (a *agenda) dueAlarms(now int64) []alarm {
	due := slices.DeleteFunc(slices.Clone(a.Alarms), func(other alarm) bool { return other.next() > now })
	slices.SortStableFunc(due, func(a, b alarm) int { return cmp.Compare(a.Due, b.Due) })
	return due
}

// ring has the object handle alarms, in order. They are all queued at once, so that they can share a
// commit. It fails only if not even their failures could be stored.
func (e *entry) ring(ctx context.Context, due []alarm) error {
	var waits []func() error
	for _, a := range due {
		waits = append(waits, e.send(ctx, a))
	}
	failures := make([]error, len(due))
	for i, wait := range waits {
		failures[i] = wait()
	}
	if err := cmp.Or(failures...); err == nil || ctx.Err() != nil {
		return err
	}
	return e.object.Do(ctx, func(context.Context) error {
		for i, err := range failures {
			if err != nil {
				e.noteFailedAlarm(due[i], err)
			}
		}
		return nil
	})
}

func (e *entry) send(ctx context.Context, due alarm) (wait func() error) {
	ctx, m, err := due.open(ctx, e.store.exe)
	if err != nil {
		return func() error { return err }
	}
	return inside.Object(e.object).SendToSelf(ctx, m, func() bool { return e.takeAlarm(due) })
}

func (e *entry) noteFailedAlarm(due alarm, cause error) {
	if i := e.currentAgenda().indexOf(due); i >= 0 {
		e.store.warn("an alarm has failed, and will be tried again", "object", e.object.Name(), "alarm", due.Name, "error", cause)
		e.edit().Alarms[i].setback = due.after(cause)
	}
}

// takeAlarm comes before the alarm's handler, in the same turn, so that the handler may set it again.
func (e *entry) takeAlarm(due alarm) bool {
	i := e.currentAgenda().indexOf(due)
	if i < 0 {
		return false
	}
	a := e.edit()
	if due.Every <= 0 {
		a.Alarms = slices.Delete(a.Alarms, i, i+1)
		return true
	}
	missed := max(0, now()-due.Due) / due.Every
	a.Alarms[i].Due += (missed + 1) * due.Every
	a.Alarms[i].setback = setback{}
	return true
}
