package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/object"
)

// Add makes an object of the named kind, and returns once it is stored. The
// state is copied: it may be the kind's struct or a pointer to one, a
// [kqml.Value] such as (:value 5), a [Snapshot], or nil for the zero state. If
// the name is in use, here, on disk or anywhere in the executable's directory,
// the error is [object.ErrNameTaken]. While that directory is out of reach, it is
// [object.ErrUnreachable].
func (s *Store) Add(ctx context.Context, name, kind string, state any) (*object.Object, error) {
	k, r, err := s.firstRecord(name, kind, state)
	if err != nil {
		return nil, err
	}
	// Check this first, so that the directory is not asked in vain.
	if err := s.checkRoom(ctx, name); err != nil {
		return nil, err
	}
	var made *object.Object
	err = s.names.withReserved(ctx, name, func() (err error) {
		made, err = s.create(ctx, k, r, "")
		return err
	})
	return made, err
}

func (s *Store) firstRecord(name, kindName string, state any) (*kind, *record, error) {
	k, err := s.kind(kindName)
	if err != nil {
		return nil, nil, err
	}
	first, err := k.initial(state)
	if err != nil {
		return nil, nil, err
	}
	return k, &record{name: name, kind: k.name(), state: first}, nil
}

// checkRoom returns why an object of that name cannot be made here, or nil.
func (s *Store) checkRoom(ctx context.Context, name string) error {
	if !fields.IsName(name) {
		return fault.Errorf(object.ErrBadArgument, "%.80q cannot name an object: %s", name, fields.NameRule)
	}
	if o := s.exe.Object(name); o != nil {
		if e := entryOf(o); e == nil || !strings.EqualFold(o.Name(), name) || !e.giveWay(ctx) {
			return s.taken(o)
		}
	}
	return s.checkRoomInMemory()
}

func (s *Store) checkRoomInMemory() error {
	if !s.onDisk && s.active.full() {
		return fault.Errorf(object.ErrLimit, "too many objects: without a data directory, the limit is %d", s.active.limit)
	}
	return nil
}

// create writes a new object without asking the directory. If the object has arrived by a move,
// from is the executable that it left.
func (s *Store) create(ctx context.Context, k *kind, r *record, from string, with ...store.Change) (*object.Object, error) {
	if err := s.checkRoom(ctx, r.name); err != nil {
		return nil, err
	}
	e, err := s.newEntry(r.name, k)
	if _, coded := errors.AsType[object.Code](err); err != nil && !coded {
		return nil, fault.Errorf(object.ErrBadArgument, "%v", err)
	}
	if err != nil {
		return nil, err
	}
	put := r.put()
	put.First = true
	if err = s.db.Write(append(with, put)...); err != nil {
		e.left.Store(s.shared != nil) // Any record that is there belongs to another object.
		e.object.Remove()
	}
	e.disk.Unlock()
	if err != nil {
		return nil, err
	}
	s.names.changed(r.name, from)
	s.waker.expect(r.agenda.wake())
	e.wake(ctx)
	return e.object, nil
}

func (s *Store) taken(o *object.Object) error {
	if r, err := s.read(o.Name()); err != nil && entryOf(o) != nil {
		return fault.Errorf(object.ErrNameTaken, "the name %s cannot be used: %v", o.Name(), err)
	} else if r != nil && r.hasMoved() {
		return fault.Errorf(object.ErrNameTaken, "the name %s leads to %s, where that object has moved; destroy it here to free it", o.Name(), r.movedTo)
	}
	return fault.Errorf(object.ErrNameTaken, "%s already has an object named %s", s.exe.Name(), o.Name())
}

// Ensure is [Store.Add] for a program's start: an object that is stored already
// keeps its state, except that a [Record] gains the properties that it lacks.
// One that has moved away, is damaged, or is served by another executable of a cluster,
// is left so; its handle refuses Do.
//
// Ensure never waits for the directory. If that turns out to have the name for
// another executable's stored object, this one is reached as name@executable.
func (s *Store) Ensure(ctx context.Context, name, kind string, state any) (*object.Object, error) {
	k, first, err := s.firstRecord(name, kind, state)
	if err != nil {
		return nil, err
	}
	o, err := s.create(ctx, k, first, "")
	if !errors.Is(err, object.ErrNameTaken) {
		return o, err
	}
	absent := s.exe.Local(name) == nil // Look first, because a message may have the object taken over at any moment.
	e := s.entry(name)
	if s.shared != nil && absent && e == nil {
		var failure error
		e, failure = s.takeOver(ctx, name)
		if failure != nil {
			return nil, failure
		}
		if e == nil {
			return s.absentHandle(name)
		}
	}
	if e == nil {
		return nil, err
	}
	r, err := s.read(name)
	switch {
	case r == nil:
	case !strings.EqualFold(r.kind, kind):
		return nil, fault.Errorf(object.ErrNameTaken, "%s is stored as a %s, not a %s", name, r.kind, kind)
	case r.movedTo == "":
		err = e.object.Do(ctx, func(context.Context) error { return e.addMissingProperties(state) })
	}
	if err != nil {
		s.exe.Logger().Error("a stored object cannot serve", "object", name, "error", err)
	}
	return e.object, nil
}

// Remove destroys a stored object, even a damaged one, and returns once that is
// on disk. Of an object that has moved away it removes the forwarding address.
// While the object has posts that it has yet to deliver, the error is [object.ErrBusy].
func (s *Store) Remove(name string) error {
	if err := s.remove(name); err != nil {
		return err
	}
	s.names.flush(context.Background())
	return nil
}

func (s *Store) remove(name string) error {
	e := s.entry(name)
	if e == nil {
		return s.notStored(name)
	}
	e.disk.Lock()
	defer e.disk.Unlock()
	r, _ := s.read(e.object.Name()) // A damaged one can be destroyed too.
	if r != nil && r.isMoving() {
		return r.movingError()
	}
	if err := e.doom(r); err != nil {
		return err
	}
	e.object.Remove()
	// Someone else's Remove came first.
	if e.deletion() == nil {
		return nil
	}
	return <-e.deletion()
}

// doom lets the object store nothing more, unless it has posts pending. The record is the stored one, or nil.
func (e *entry) doom(r *record) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if r != nil && e.latest.name == "" { // It is passive.
		e.latest.agenda = r.agenda
		e.synced.agenda = r.agenda
	}
	for _, a := range []*agenda{e.latest.agenda, e.synced.agenda} {
		if a.hasPosts() {
			return errPostsPending(e.object.Name(), a)
		}
	}
	e.doomed = true
	return nil
}

// KindOf returns the kind of a stored object. The error is [ErrDamaged] if its
// record cannot be read.
func (s *Store) KindOf(name string) (string, error) {
	r, err := s.read(name)
	if e := s.entry(name); r == nil && err == nil && e != nil && e.kind.family != nil {
		return e.kind.name(), nil // It is blank, or has been named in another way.
	}
	if r == nil {
		return "", cmp.Or(err, s.notStored(name))
	}
	return r.kind, nil
}

func (s *Store) notStored(name string) error {
	return fault.Errorf(object.ErrSorry, "%s has no stored object named %.80s", s.exe.Name(), name)
}

// entry returns nil unless the name is that of a stored object.
func (s *Store) entry(name string) *entry {
	if o := s.exe.Object(name); o != nil && !strings.Contains(name, "@") {
		return entryOf(o)
	}
	return nil
}
