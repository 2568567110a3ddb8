package checkpoint

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A move has one moment of decision: the commit in which the destination
// records its verdict. The source stops serving, on disk, before it asks, and
// serves again only after a verdict of no.

// ErrUndecided says that a move may or may not have happened. The object serves
// in one place at most, and the store keeps asking until it knows.
const ErrUndecided = object.ErrUndecided

// moveTimeout bounds how long messages wait for a move.
const moveTimeout = 10 * time.Second

// Move takes a stored object, with its name, state and checkpoint, to the named
// executable, which must be one that [object.Executable.Find] can reach. Messages
// that come meanwhile wait, and then follow it, as later ones do. After any error
// but [ErrUndecided], the object is still here. An executable without a data
// directory refuses an object that is on disk, with [object.ErrDenied].
func (s *Store) Move(ctx context.Context, name, executable string) error {
	if err := s.move(ctx, name, executable); err != nil {
		return err
	}
	s.names.flush(ctx)
	return nil
}

func (s *Store) move(ctx context.Context, name, executable string) error {
	e := s.entry(name)
	switch {
	case e == nil:
		return s.notStored(name)
	case strings.EqualFold(executable, s.exe.Name()):
		return fault.Errorf(object.ErrBadArgument, "%s is in %s already", name, executable)
	case object.Self(ctx) == e.object:
		return fault.Errorf(object.ErrCycle, "%s cannot move while its own handler waits", name)
	}
	ctx, cancel := context.WithTimeout(ctx, moveTimeout)
	defer cancel()
	name = e.object.Name()
	if err := e.storeIfBlank(ctx); err != nil {
		return err
	}
	if s.shared != nil {
		return e.bequeath(ctx, executable)
	}
	destination, err := s.exe.Find(ctx, arrivalsName+"@"+executable)
	switch {
	case errors.Is(err, object.ErrUnknownReceiver) && inside.Executable(s.exe).Peer(executable) != nil:
		return fault.Errorf(object.ErrDenied, "%s accepts no objects", executable)
	case errors.Is(err, object.ErrUnknownReceiver):
		return fault.Errorf(object.ErrUnknownReceiver, "%s knows of no executable named %.80s that accepts objects", s.exe.Name(), executable)
	case err != nil:
		return fmt.Errorf("cannot move %s to %.80s: %w", name, executable, err)
	}
	r, err := e.freeze(ctx)
	if err != nil {
		return err
	}
	defer e.disk.Unlock()
	r.movedTo = executable
	r.move = rand.Text()
	movingObject, err := r.movingObject()
	movingObject.InMemory = !s.onDisk
	if err == nil {
		err = s.pack(&movingObject, r.agenda)
	}
	if err == nil {
		err = s.db.Write(r.put(), store.Change{Bucket: departuresBucket, Key: fold.Case(name), Value: []byte{}})
	}
	if err != nil {
		e.ready.Store(true) // The object goes on with the state that it had.
		return err
	}
	s.active.remove(e)
	_, err = adopt.Call(ctx, destination, movingObject)
	doubt := err
	if err == nil || isRefusal(err) {
		doubt = e.recordVerdict(&r, err == nil)
	}
	if doubt != nil {
		s.exe.Go(func(ctx context.Context) { s.retryVerdict(ctx, name) })
		return fault.Errorf(ErrUndecided, "%s may or may not have moved to %s, and %s will keep asking: %v", name, executable, s.exe.Name(), doubt)
	}
	if err == nil {
		// If this is lost, the destination only keeps a few bytes for nothing.
		_ = forget.Send(ctx, destination, moveID{r.move})
	}
	return err
}

// isRefusal reports whether err proves that the destination has not taken the
// object. A busy link, say, may have lost only the answer.
func isRefusal(err error) bool {
	return slices.ContainsFunc([]object.Code{
		object.ErrDenied, object.ErrUnknownReceiver, object.ErrUnknownOperation, object.ErrBadArgument,
		object.ErrNameTaken, object.ErrLimit, ErrFull,
	}, func(code object.Code) bool { return errors.Is(err, code) })
}

// freeze stops the object between two messages, and returns its record with
// disk held.
func (e *entry) freeze(ctx context.Context) (r record, err error) {
	frozen := false
	err = e.object.Do(ctx, func(context.Context) (err error) {
		if err := e.Capture(); err != nil {
			return err
		}
		r = e.latestRecord()
		r.state = e.image.saved
		frozen = e.disk.TryLock()
		if !frozen {
			return fault.Errorf(object.ErrBusy, "%s is being moved or destroyed", r.name)
		}
		e.ready.Store(false)
		return nil
	})
	if err != nil && frozen {
		e.disk.Unlock()
	}
	return r, err
}

func (r *record) movingObject() (p movingObject, err error) {
	p = movingObject{ID: r.move, Name: kqml.Symbol(r.name)}
	if p.Now, err = r.state.snapshot(r.kind); err == nil && r.checkpoint.text != "" {
		p.Checkpoint = new(Snapshot)
		*p.Checkpoint, err = r.checkpoint.snapshot(r.kind)
	}
	return p, err
}

// recordVerdict records the verdict on a move. disk is held.
func (e *entry) recordVerdict(r *record, arrived bool) error {
	after := record{name: r.name, kind: r.kind, state: r.state, checkpoint: r.checkpoint, agenda: r.agenda, revision: r.revision}
	changes := []store.Change{{Bucket: departuresBucket, Key: fold.Case(r.name)}}
	if arrived {
		after = record{name: r.name, kind: r.kind, movedTo: r.movedTo}
		changes = slices.Concat(changes, wakeChanges(r.name, r.agenda.wake(), 0), burial(r.agenda))
	}
	if err := e.store.db.Write(append(changes, after.put())...); err != nil {
		return err
	}
	if arrived {
		e.reset(record{})
		e.store.overdue.note(r.name, nil)
		blocking.Nudge(e.store.buried)
		e.store.names.changed(r.name, "")
		inside.Object(e.object).Redirect(r.movedTo)
	} else {
		e.store.exe.Go(e.wake)
	}
	return nil
}

func (s *Store) resumeMoves() error {
	names, err := s.db.Keys(departuresBucket)
	for _, name := range names {
		s.exe.Go(func(ctx context.Context) { s.retryVerdict(ctx, name) })
	}
	return err
}

func (s *Store) retryVerdict(ctx context.Context, name string) {
	lastLogged := ""
	pauses := retry.Backoff{First: 20 * time.Millisecond, Longest: 2 * time.Second}
	for {
		err := s.askVerdict(ctx, name)
		if err == nil || ctx.Err() != nil {
			return
		}
		if err.Error() != lastLogged {
			lastLogged = err.Error()
			s.exe.Logger().Warn("a move is undecided; will keep asking", "object", name, "cause", err)
		}
		select {
		case <-time.After(pauses.Next()):
		case <-ctx.Done():
			return
		}
	}
}

func (s *Store) askVerdict(ctx context.Context, name string) error {
	r, err := s.read(name)
	e := s.entry(name)
	if r == nil || e == nil || !r.isMoving() {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, moveTimeout)
	defer cancel()
	destination, err := s.exe.Find(ctx, arrivalsName+"@"+r.movedTo)
	if err != nil {
		return err
	}
	arrived, err := settle.Call(ctx, destination, moveID{r.move})
	if err != nil {
		return err
	}
	e.disk.Lock()
	defer e.disk.Unlock()
	if err = e.recordVerdict(r, arrived); err == nil && arrived {
		// If this is lost, the destination only keeps a few bytes for nothing.
		_ = forget.Send(ctx, destination, moveID{r.move})
	}
	return err
}
