package checkpoint

import (
	"context"
	"errors"
	"time"

	"github.com/bondkqml/bond/object"
)

// This file is for a store in a cluster, whose objects other executables may take over.

// holder keeps the methods that only the cluster calls out of the API.
type holder struct{ *Store }

func (h holder) Accepts(value []byte, bequeathed bool) error {
	r, err := decodeRecord("an object", value)
	if err != nil {
		return err
	}
	k := h.kinds[fold(r.kind)]
	if k == nil || bequeathed && !k.accepted {
		return object.ErrDenied.Errorf("%s does not accept objects of kind %.80s", h.exe.Name(), r.kind)
	} else if o := h.exe.Object(r.name); o != nil && entryOf(o) == nil {
		return h.taken(o)
	}
	return k.decode(r.state, k.blank())
}

func (h holder) Gained(key string) {
	if e := h.entry(key); e != nil && e.left.Load() { // it has come straight back
		e.abandon()
	}
	if e := h.entry(key); e != nil {
		h.exe.Go(e.wake)
	}
}

func (h holder) Lost(key string) {
	if e := h.entry(key); e != nil {
		e.abandon()
	}
}

// abandon removes an object from this executable, and leaves its record to others.
func (e *entry) abandon() {
	e.left.Store(true)
	e.object.Remove()
}

// takeOver returns the entry of an object that is stored already, or nil if another executable
// serves it.
func (s *Store) takeOver(ctx context.Context, name string) (*entry, error) {
	err := s.shared.TakeOver(ctx, fold(name))
	if errors.Is(err, object.ErrNameTaken) {
		s.exe.Logger().Info("a stored object is served elsewhere; this executable stands by", "object", name, "cause", err)
		return nil, nil
	}
	return s.entry(name), err
}

// absentee returns a handle that refuses Do.
func (s *Store) absentee(name string) (*object.Object, error) {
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
	undecided, err := s.shared.Bequeath(ctx, fold(r.name), r.put().Value, executable)
	if undecided {
		return ErrUndecided.Errorf("%s may or may not have moved to %s: %v", r.name, executable, err)
	} else if err != nil {
		e.ready.Store(true) // with the state that it had
		s.active.add(e)
		return err
	}
	e.left.Store(true)
	e.object.Redirect(executable)
	s.exe.Go(func(ctx context.Context) { // once its queue has followed it, the directory knows better
		select {
		case <-e.object.Idle():
		case <-time.After(movePatience):
		case <-ctx.Done():
		}
		e.abandon()
	})
	return nil
}
