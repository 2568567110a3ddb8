package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/bondkqml/bond/internal/store"
	"github.com/bondkqml/bond/object"
)

// Add makes an object of the named kind, and returns once it is stored. The
// state is copied: it may be the kind's struct or a pointer to one, a
// [kqml.Value] such as (:value 5), a [Snapshot], or nil for the zero state. If
// the name is in use, here or on disk, the error is [object.ErrNameTaken].
func (s *Store) Add(ctx context.Context, name, kind string, state any) (*object.Object, error) {
	k, err := s.kind(kind)
	if err != nil {
		return nil, err
	}
	first, err := k.initial(state)
	if err != nil {
		return nil, err
	}
	return s.create(ctx, k, &record{name: name, kind: k.name(), state: first})
}

func (s *Store) create(ctx context.Context, k *kind, r *record, with ...store.Change) (*object.Object, error) {
	if o := s.exe.Object(r.name); o != nil {
		return nil, s.taken(o)
	} else if !s.onDisk && s.active.full() {
		return nil, object.ErrLimit.Errorf("too many objects: without a data directory, the limit is %d", s.active.limit)
	}
	e, err := s.newEntry(r.name, k)
	if _, coded := errors.AsType[object.Code](err); err != nil && !coded {
		return nil, object.ErrBadArgument.Errorf("%v", err)
	} else if err != nil {
		return nil, err
	}
	put := r.put()
	put.First = true
	if err = s.db.Write(append(with, put)...); err != nil {
		e.left.Store(s.shared != nil) // any record is another object's
		e.object.Remove()
	}
	if e.disk.Unlock(); err != nil {
		return nil, err
	}
	e.wake(ctx)
	return e.object, nil
}

func (s *Store) taken(o *object.Object) error {
	if r, err := s.read(o.Name()); err != nil && entryOf(o) != nil {
		return object.ErrNameTaken.Errorf("the name %s cannot be used: %v", o.Name(), err)
	} else if r != nil && r.hasMoved() {
		return object.ErrNameTaken.Errorf("the name %s leads to %s, where that object has moved; destroy it here to free it", o.Name(), r.movedTo)
	}
	return object.ErrNameTaken.Errorf("%s already has an object named %s", s.exe.Name(), o.Name())
}

// Ensure is [Store.Add] for a program's start: an object that is stored already
// keeps its state, except that a [Record] gains the properties that it lacks.
// One that has moved away, is damaged, or is served by another executable of a cluster,
// is left so; its handle refuses Do.
func (s *Store) Ensure(ctx context.Context, name, kind string, state any) (*object.Object, error) {
	o, err := s.Add(ctx, name, kind, state)
	if !errors.Is(err, object.ErrNameTaken) {
		return o, err
	}
	absent := s.exe.Local(name) == nil // first, as a message may have it taken over at any moment
	e := s.entry(name)
	if s.shared != nil && absent && e == nil {
		var failure error
		if e, failure = s.takeOver(ctx, name); failure != nil {
			return nil, failure
		} else if e == nil {
			return s.absentee(name)
		}
	}
	if e == nil {
		return nil, err
	}
	r, err := s.read(name)
	switch {
	case r == nil:
	case !strings.EqualFold(r.kind, kind):
		return nil, object.ErrNameTaken.Errorf("%s is stored as a %s, not a %s", name, r.kind, kind)
	case r.movedTo == "":
		err = e.object.Do(ctx, func(context.Context) error { return e.gainProperties(state) })
	}
	if err != nil {
		s.exe.Logger().Error("a stored object cannot serve", "object", name, "error", err)
	}
	return e.object, nil
}

// Remove destroys a stored object, even a damaged one, and returns once that is
// on disk. Of an object that has moved away it removes the forwarding address.
func (s *Store) Remove(name string) error {
	e := s.entry(name)
	if e == nil {
		return s.notStored(name)
	}
	e.disk.Lock()
	defer e.disk.Unlock()
	if r, _ := s.read(name); r != nil && r.isMoving() {
		return r.movingError()
	}
	if e.object.Remove(); e.deletion() == nil { // someone else's Remove came first
		return nil
	}
	return <-e.deletion()
}

// KindOf returns the kind of a stored object. The error is [ErrDamaged] if its
// record cannot be read.
func (s *Store) KindOf(name string) (string, error) {
	r, err := s.read(name)
	if r == nil {
		return "", cmp.Or(err, s.notStored(name))
	}
	return r.kind, nil
}

func (s *Store) notStored(name string) error {
	return object.ErrSorry.Errorf("%s has no stored object named %.80s", s.exe.Name(), name)
}

// entry returns nil unless the name is that of a stored object.
func (s *Store) entry(name string) *entry {
	if o := s.exe.Object(name); o != nil && strings.EqualFold(o.Name(), name) {
		return entryOf(o)
	}
	return nil
}
