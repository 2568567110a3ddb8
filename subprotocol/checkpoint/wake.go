package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/object"
)

// This file looks at agendas when they are due. Each object that has something pending has one wake,
// which is stored apart from its record and in order of time. So nothing is loaded before it is needed.

// wakeKey sorts by time.
func wakeKey(at int64, name string) string { return fmt.Sprintf("%012x %s", at, fold.Case(name)) }

// parseWakeKey has a damaged key be due. Its place in the order says nothing of its time, so waiting for
// it would hold up the wakes behind it.
func parseWakeKey(key string) (at int64, name string) {
	digits, name, _ := strings.Cut(key, " ")
	at, err := strconv.ParseInt(digits, 16, 64)
	if err != nil || wakeKey(at, "") != digits+" " {
		return 0, name
	}
	return at, name
}

// wakeChanges moves an object's wake on a local store. Either time is 0 for none.
func wakeChanges(name string, from, to int64) (changes []store.Change) {
	if from != to && from != 0 {
		changes = append(changes, store.Change{Bucket: wakesBucket, Key: wakeKey(from, name)})
	}
	if from != to && to != 0 {
		changes = append(changes, store.Change{Bucket: wakesBucket, Key: wakeKey(to, name), Value: []byte{}})
	}
	return changes
}

// replaceDamagedWake takes the time from the object's record. If the object changes its wake meanwhile,
// the one written here is found stale like any other.
func (s *Store) replaceDamagedWake(key, name string) error {
	r, err := s.read(name)
	if err != nil {
		return err
	}
	s.warn("the time of an object's next alarm or post is damaged, so its record is used", "object", name)
	changes := []store.Change{{Bucket: wakesBucket, Key: key}}
	if r != nil && !r.hasMoved() {
		changes = append(changes, wakeChanges(name, 0, r.agenda.wake())...)
	}
	return s.db.Write(changes...)
}

// errNoAgenda says that a wake has no object.
var errNoAgenda = errors.New("the object is not stored here")

// wake does what is due on an object's agenda, and replaces the wake that has led here.
func (s *Store) wake(ctx context.Context, name string, at int64) error {
	e := s.entry(name)
	if e == nil {
		return s.explainAbsence(name)
	}
	var due []alarm
	err := e.object.Do(ctx, func(context.Context) error {
		if !e.kind.durable {
			return fault.Errorf(object.ErrFailed, "%s has alarms or posts, but its kind is no longer durable", name)
		}
		if e.latestRecord().isBlank && e.agenda == nil {
			return errNoAgenda
		}
		due = e.currentAgenda().dueAlarms(now())
		if len(due) == 0 || e.agenda.wake() != at { // Otherwise ringing replaces the wake.
			e.replaceWake(at)
		}
		return nil
	})
	if errors.Is(err, object.ErrUnknownReceiver) {
		return s.explainAbsence(name)
	}
	if err != nil {
		return err
	}
	e.sendPosts()
	return e.ring(ctx, due)
}

// explainAbsence is for a wake whose object cannot be found.
func (s *Store) explainAbsence(name string) error {
	r, err := s.read(name)
	switch {
	case err != nil:
		return err
	case r == nil || r.hasMoved():
		return errNoAgenda
	}
	return fault.Errorf(object.ErrBusy, "%s is stored, but cannot be served", name)
}

// replaceWake has the open turn work out the object's wake again. One that the agenda does not know of
// was left by a write that failed, and goes with that turn's.
func (e *entry) replaceWake(at int64) {
	if e.edit().Wake != at {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.staleWakes = append(e.staleWakes, at)
	}
}

// serveSharedWakes is how a cluster calls wake.
func (s *Store) serveSharedWakes(ctx context.Context, name string, at time.Time) error {
	select {
	case <-inside.Executable(s.exe).Connector().Accepted():
	case <-ctx.Done():
		return ctx.Err()
	}
	return s.wake(ctx, name, at.UnixMilli())
}
