package checkpoint

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file is for a store in a cluster, whose objects other executables may take over.

// holder keeps the methods that only the cluster calls out of the API.
type holder struct{ *Store }

func (h holder) Accepts(value []byte, bequeathed bool) error {
	r, err := decodeRecord("an object", value)
	if err == nil && !r.state.isKQML() {
		err = fault.Errorf(ErrDamaged, "the state of %.80s is damaged", r.name)
	}
	if errors.Is(err, ErrDamaged) && !bequeathed {
		return nil // Its messages learn that it cannot be read, and it can be destroyed here.
	}
	if err != nil {
		return err
	}
	k := h.kinds[fold.Case(r.kind)]
	if k == nil || bequeathed && !k.accepted {
		return fault.Errorf(object.ErrDenied, "%s does not accept objects of kind %.80s", h.exe.Name(), r.kind)
	}
	if o := h.exe.Object(r.name); o != nil && entryOf(o) == nil {
		return h.taken(o)
	}
	return k.decode(r.state, k.blank())
}

func (s saved) isKQML() bool {
	_, err := kqml.Parse(s.text)
	return err == nil
}

func (h holder) Gained(key string) {
	// The object has come straight back.
	if e := h.entry(key); e != nil && e.left.Load() {
		e.abandon()
	}
	if e := h.entry(key); e != nil {
		h.exe.Go(e.wake)
	}
}

func (h holder) Lost(key string) {
	if e := h.entry(key); e != nil {
		e.takenOver.Store(true)
		e.abandon()
	}
}

func (e *entry) IsShared() bool    { return e.store.shared != nil }
func (e *entry) IsTakenOver() bool { return e.takenOver.Load() }

func (h holder) Remembered() map[string][]byte {
	h.active.mu.Lock()
	entries := slices.AppendSeq(h.active.recent.Keys(), maps.Keys(h.active.leaving))
	h.active.mu.Unlock()
	values := make(map[string][]byte, len(entries))
	for _, e := range entries {
		if value := e.lastWritten(); value != nil {
			values[fold.Case(e.object.Name())] = value
		}
	}
	return values
}

// lastWritten returns the value of the record, or nil if there is none. It counts a write that is under
// way, as that may have reached the store already.
func (e *entry) lastWritten() []byte {
	e.mu.Lock()
	defer e.mu.Unlock()
	r := e.synced
	if len(e.writing) > 0 && e.waitingErr == nil {
		r = e.written
	}
	if r.name == "" || r.isBlank {
		return nil
	}
	return e.sharedValue(r)
}

// abandon removes an object from this executable, and leaves its record to others.
func (e *entry) abandon() {
	e.left.Store(true)
	e.object.Remove()
}

// takeOver returns the entry of an object that is stored already, or nil if another executable
// serves it, or if it may have been lost.
func (s *Store) takeOver(ctx context.Context, name string) (*entry, error) {
	err := s.shared.TakeOver(ctx, fold.Case(name))
	if errors.Is(err, store.ErrDataLost) {
		s.exe.Logger().Error("a stored object is neither served nor created", "object", name, "cause", err)
		return nil, nil
	}
	if errors.Is(err, object.ErrNameTaken) {
		s.exe.Logger().Info("a stored object is served elsewhere; this executable stands by", "object", name, "cause", err)
		return nil, nil
	}
	return s.entry(name), err
}

// absentHandle returns a handle that refuses Do.
func (s *Store) absentHandle(name string) (*object.Object, error) {
	e, err := s.newEntry(name, s.lost)
	if err != nil {
		return nil, err
	}
	defer e.disk.Unlock()
	e.abandon()
	return e.object, nil
}

// bequeath is a move within the cluster: the record stays where it is, and changes hands.
func (e *entry) bequeath(ctx context.Context, executable string) error {
	s := e.store
	r, err := e.freeze(ctx)
	if err != nil {
		return err
	}
	defer e.disk.Unlock()
	e.awaitWrites()
	s.active.remove(e)
	e.mu.Lock()
	value := e.sharedValue(r)
	e.mu.Unlock()
	undecided, err := s.shared.Bequeath(ctx, fold.Case(r.name), value, executable)
	if undecided {
		return fault.Errorf(ErrUndecided, "%s may or may not have moved to %s: %v", r.name, executable, err)
	}
	if err != nil {
		e.ready.Store(true) // The object goes on with the state that it had.
		s.active.add(e)
		return err
	}
	e.left.Store(true)
	inside.Object(e.object).Redirect(executable)
	// Once the object's queue has followed it, the directory knows better where it is.
	s.exe.Go(func(ctx context.Context) {
		select {
		case <-inside.Object(e.object).Idle():
		case <-time.After(moveTimeout):
		case <-ctx.Done():
		}
		e.abandon()
	})
	return nil
}
