package checkpoint

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/store"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A move has one moment of decision: the commit in which the destination
// records its verdict. The source stops serving, on disk, before it asks, and
// serves again only after a verdict of no.

// ErrUndecided says that a move may or may not have happened. The object serves
// in one place at most, and the store keeps asking until it knows.
const ErrUndecided object.Code = "undecided"

// movePatience bounds how long messages wait for a move.
const movePatience = 10 * time.Second

// Move takes a stored object, with its name, state and checkpoint, to the named
// executable, which must be one that [object.Executable.Find] can reach. Messages
// that come meanwhile wait, and then follow it, as later ones do. After any error
// but [ErrUndecided], the object is still here.
func (s *Store) Move(ctx context.Context, name, executable string) error {
	e := s.entry(name)
	switch {
	case e == nil:
		return s.notStored(name)
	case strings.EqualFold(executable, s.exe.Name()):
		return object.ErrBadArgument.Errorf("%s is in %s already", name, executable)
	case object.Self(ctx) == e.object:
		return object.ErrCycle.Errorf("%s cannot move while its own handler waits", name)
	}
	ctx, cancel := context.WithTimeout(ctx, movePatience)
	defer cancel()
	if s.shared != nil {
		return e.bequeath(ctx, executable)
	}
	door, err := s.exe.Find(ctx, arrivalsName+"@"+executable)
	switch {
	case errors.Is(err, object.ErrUnknownReceiver) && s.exe.Peer(executable) != nil:
		return object.ErrDenied.Errorf("%s accepts no objects", executable)
	case errors.Is(err, object.ErrUnknownReceiver):
		return object.ErrUnknownReceiver.Errorf("%s knows of no executable named %.80s that accepts objects", s.exe.Name(), executable)
	case err != nil:
		return fmt.Errorf("cannot move %s to %.80s: %w", name, executable, err)
	}
	r, err := e.freeze(ctx)
	if err != nil {
		return err
	}
	defer e.disk.Unlock()
	r.movedTo, r.move = executable, rand.Text()
	parcel, err := r.parcel()
	if err == nil {
		err = s.db.Write(r.put(), store.Change{Bucket: departuresBucket, Key: fold(name), Value: []byte{}})
	}
	if err != nil {
		e.ready.Store(true) // with the state that it had
		return err
	}
	s.active.remove(e)
	_, err = adopt.Call(ctx, door, parcel)
	doubt := err
	if err == nil || isRefusal(err) {
		doubt = e.conclude(&r, err == nil)
	}
	if doubt != nil {
		s.exe.Go(func(ctx context.Context) { s.keepAsking(ctx, name) })
		return ErrUndecided.Errorf("%s may or may not have moved to %s, and %s will keep asking: %v", name, executable, s.exe.Name(), doubt)
	}
	if err == nil {
		_ = forget.Send(ctx, door, moveID{r.move}) // if it is lost, a few bytes are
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
		r = e.latestRecord()
		if r.state, err = e.kind.encode(e.object.State()); err != nil {
			return err
		}
		if frozen = e.disk.TryLock(); !frozen {
			return object.ErrBusy.Errorf("%s is being moved or destroyed", r.name)
		}
		e.ready.Store(false)
		return nil
	})
	if err != nil && frozen {
		e.disk.Unlock()
	}
	return r, err
}

func (r *record) parcel() (p parcel, err error) {
	p = parcel{ID: r.move, Name: kqml.Symbol(r.name)}
	if p.Now, err = r.state.snapshot(r.kind); err == nil && r.checkpoint.text != "" {
		p.Checkpoint = new(Snapshot)
		*p.Checkpoint, err = r.checkpoint.snapshot(r.kind)
	}
	return p, err
}

// conclude records the verdict on a move. disk is held.
func (e *entry) conclude(r *record, arrived bool) error {
	after := record{name: r.name, kind: r.kind, state: r.state, checkpoint: r.checkpoint}
	if arrived {
		after = record{name: r.name, kind: r.kind, movedTo: r.movedTo}
	}
	if err := e.store.db.Write(after.put(), store.Change{Bucket: departuresBucket, Key: fold(r.name)}); err != nil {
		return err
	}
	if arrived {
		e.object.Redirect(r.movedTo)
	} else {
		e.store.exe.Go(e.wake)
	}
	return nil
}

func (s *Store) resumeMoves() error {
	names, err := s.db.Keys(departuresBucket)
	for _, name := range names {
		s.exe.Go(func(ctx context.Context) { s.keepAsking(ctx, name) })
	}
	return err
}

func (s *Store) keepAsking(ctx context.Context, name string) {
	complaint := ""
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		err := s.askVerdict(ctx, name)
		if err == nil || ctx.Err() != nil {
			return
		} else if err.Error() != complaint {
			complaint = err.Error()
			s.exe.Logger().Warn("a move is undecided; will keep asking", "object", name, "cause", err)
		}
		select {
		case <-time.After(pause):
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
	ctx, cancel := context.WithTimeout(ctx, movePatience)
	defer cancel()
	door, err := s.exe.Find(ctx, arrivalsName+"@"+r.movedTo)
	if err != nil {
		return err
	}
	arrived, err := settle.Call(ctx, door, moveID{r.move})
	if err != nil {
		return err
	}
	e.disk.Lock()
	defer e.disk.Unlock()
	if err = e.conclude(r, arrived); err == nil && arrived {
		_ = forget.Send(ctx, door, moveID{r.move}) // if it is lost, a few bytes are
	}
	return err
}
