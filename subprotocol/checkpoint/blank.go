package checkpoint

import (
	"context"
	"errors"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// This file is about an object of a family that has no record yet. It is blank: it has the zero state,
// and holds its name only by a reservation. Its first change stores it.

// readOrBegin returns the object's record, or the first of a blank object, or nil if there can be
// neither. The caller holds disk.
func (e *entry) readOrBegin(ctx context.Context) (*record, error) {
	s := e.store
	name := e.object.Name()
	r, err := s.read(name)
	if r != nil || err != nil || s.familyOf(name) != e.kind || e.deletion() != nil {
		return r, err
	}
	if err := e.reserve(ctx); err != nil {
		if errors.Is(err, object.ErrNameTaken) {
			e.abandon() // Its messages then look for the real one.
		}
		return nil, err
	}
	if s.shared != nil {
		if r, err := s.read(name); r != nil || err != nil { // It has just been taken over.
			e.releaseName()
			return r, err
		}
	}
	zero, err := e.kind.initial(nil)
	return &record{name: name, kind: e.kind.name(), state: zero, isBlank: true}, err
}

// reserve keeps the name for a blank object, so that no other executable makes one too.
func (e *entry) reserve(ctx context.Context) error {
	s := e.store
	name := e.object.Name()
	e.mu.Lock()
	isReserved := e.endReservation != nil
	e.mu.Unlock()
	if isReserved {
		return nil
	}
	if err := s.checkRoomInMemory(); err != nil {
		return err
	}
	release, err := s.names.reserve(ctx, name)
	if err != nil {
		return err
	}
	e.mu.Lock()
	e.endReservation = release
	e.mu.Unlock()

	// A passive object in JetStream holds no name, so only its record can tell whether there is one.
	if s.shared != nil {
		if err := s.shared.TakeOver(ctx, fold.Case(name)); err != nil && !errors.Is(err, object.ErrSorry) {
			e.releaseName()
			return err
		}
	}
	if e.deletion() != nil {
		e.releaseName()
	}
	return nil
}

// releaseName ends the reservation, if there is one. By then the object is stored, or has gone.
func (e *entry) releaseName() {
	e.mu.Lock()
	release := e.endReservation
	e.endReservation = nil
	e.mu.Unlock()
	if release != nil {
		release()
	}
}

// giveWay removes the object if it is blank, so that one with a state of its own can take its name. It
// reports whether the object has gone.
func (e *entry) giveWay(ctx context.Context) bool {
	if r, err := e.store.read(e.object.Name()); r != nil || err != nil || e.store.familyOf(e.object.Name()) != e.kind {
		return false
	}
	if e.disk.TryLock() {
		isUnused := !e.Ready() && !e.resting.Load() && e.object.Backlog() == 0
		if isUnused {
			e.abandon()
		}
		e.disk.Unlock()
		if isUnused {
			return true
		}
	}
	// If it cannot take a turn, it stays, unless that is because it has gone.
	_ = e.object.Do(ctx, func(context.Context) error {
		if e.latestRecord().isBlank && e.isSaved() {
			e.abandon()
		}
		return nil
	})
	return e.deletion() != nil
}

// storeIfBlank gives the object a record, so that there is something to move.
func (e *entry) storeIfBlank(ctx context.Context) error {
	if e.kind.family == nil {
		return nil
	}
	stored := make(chan error, 1)
	err := e.object.Do(ctx, func(context.Context) error {
		e.flushAs(func(r *record) { r.isBlank = false }, func(err error) { stored <- err })
		return nil
	})
	if err != nil {
		return err
	}
	select {
	case err := <-stored:
		return err
	case <-ctx.Done():
		return fault.From(failure.Interrupted(ctx, e.object.Name()+" to be stored"))
	}
}
