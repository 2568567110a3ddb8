// Package checkpoint lets objects outlive their process. A [Store] keeps them
// on disk, activates one when a message comes for it, and passivates those that
// have been idle longest.
//
//	store, err := checkpoint.Open(exe, checkpoint.Config{
//		Dir:   "data",
//		Kinds: []checkpoint.Kind{checkpoint.Of[Counter]{Kind: counterKind, Durable: true}},
//	})
//	_, err = store.Ensure(ctx, "counter", "counter", &Counter{Value: 1})
//
// What is saved of a state is what [kqml.Marshal] writes: its exported fields.
package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/bondkqml/bond/internal/store"
	"github.com/bondkqml/bond/object"
)

// The ways in which a store fails. Nothing on disk is changed by any of them.
const (
	ErrFull    = store.ErrFull    // the disk is full, or Config.MaxBytes is reached
	ErrDamaged = store.ErrDamaged // the file or one object's record is damaged
	ErrNewer   = store.ErrNewer   // a newer program wrote the file or the state
	ErrInUse   = store.ErrInUse   // another executable has the directory open

	ErrUnknownKind object.Code = "unknown-kind" // it is not in Config.Kinds
)

// Config describes a store.
type Config struct {
	// Dir holds the data. Without one, objects can be made, copied and moved, but
	// they end with the process and do not speak checkpoint.
	Dir string

	// Kinds are those whose objects the store can hold. [Record] is always one.
	Kinds []Kind

	// Accept names the kinds whose objects other executables may move here.
	Accept []string

	// Active is how many objects stay in memory: 10,000 by default. Busy, pinned
	// and watched ones are not passivated, and may exceed it. Without a Dir, it is
	// how many objects there can be.
	Active int

	// MaxBytes, if not 0, bounds the file.
	MaxBytes int
}

// A Store holds the stored objects of one executable. Closing the executable
// saves the active ones and closes the store. Its methods are safe for
// concurrent use, and wait for the disk.
type Store struct {
	exe    *object.Executable
	db     *store.Store
	onDisk bool
	kinds  map[string]*kind // by folded name
	lost   *kind            // stands in for the kind of an object that cannot be read
	unsure *kind            // likewise, where it is not even known that there is one
	active activeSet

	mu       sync.Mutex
	deleting map[string]int // keys whose deletion is yet to be committed
}

// Open gives exe a store. It reads no object until one is asked for.
func Open(exe *object.Executable, config Config) (*Store, error) {
	if config.Active < 0 || config.MaxBytes < 0 {
		return nil, errors.New("a limit cannot be negative")
	}
	s := &Store{exe: exe, onDisk: config.Dir != "", deleting: map[string]int{}}
	s.active.init(cmp.Or(config.Active, 10_000))
	err := s.defineKinds(config)
	if err != nil {
		return nil, err
	}
	if !s.onDisk {
		s.db = store.InMemory()
	} else if s.db, err = store.Open(config.Dir, config.MaxBytes); err != nil {
		return nil, err
	}
	if err := exe.SetStorage(storage{s}); err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	if s.onDisk || len(config.Accept) > 0 {
		if err := s.hostArrivals(); err != nil {
			return nil, err
		}
	}
	return s, s.resumeMoves()
}

// In returns the store of exe, or nil.
func In(exe *object.Executable) *Store {
	s, _ := exe.Storage().(storage)
	return s.Store
}

// storage keeps the methods that only the executable calls out of the API.
type storage struct{ *Store }

func (s storage) Recall(name string) *object.Object {
	r, err := s.read(name)
	if r == nil && (err == nil || errors.Is(err, object.ErrClosed)) {
		return nil
	}
	k := s.lost
	if r != nil {
		name, k = r.name, cmp.Or(s.kinds[fold(r.kind)], s.lost)
	} else if found, _ := s.db.Get(objectsBucket, fold(name)); found == nil {
		k = s.unsure
	}
	e, err := s.newEntry(name, k)
	if err != nil {
		return nil
	}
	defer e.disk.Unlock()
	if r != nil && r.hasMoved() {
		e.object.Redirect(r.movedTo)
	}
	return e.object
}

func (s storage) Close() error {
	var saving sync.WaitGroup
	var once sync.Once
	var failure error
	for _, e := range s.active.close() {
		if e.object.Backlog() > 0 || !e.Ready() { // its handler is stuck
			continue
		}
		saving.Add(1)
		e.save(func(err error) {
			defer saving.Done()
			if err != nil {
				once.Do(func() { failure = fmt.Errorf("cannot save %s: %w", e.object.Name(), err) })
			}
		})
	}
	saving.Wait()
	return errors.Join(failure, s.db.Close())
}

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
	if err = s.db.Write(append(with, r.put())...); err != nil {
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
// One that has moved away, or is damaged, is left so; its handle refuses Do.
func (s *Store) Ensure(ctx context.Context, name, kind string, state any) (*object.Object, error) {
	o, err := s.Add(ctx, name, kind, state)
	e := s.entry(name)
	if !errors.Is(err, object.ErrNameTaken) || e == nil {
		return o, err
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

// read returns nil if there is no record.
func (s *Store) read(name string) (*record, error) {
	key := fold(name)
	s.mu.Lock()
	deleted := s.deleting[key] > 0
	s.mu.Unlock()
	if deleted {
		return nil, nil
	}
	data, err := s.db.Get(objectsBucket, key)
	if data == nil || err != nil {
		return nil, err
	}
	return decodeRecord(name, data)
}

// delete hides a record at once, and deletes it with the next commit.
func (s *Store) delete(name string, done func(error)) {
	key := fold(name)
	count := func(n int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.deleting[key] += n; s.deleting[key] == 0 {
			delete(s.deleting, key)
		}
	}
	count(1)
	end := func(err error) {
		count(-1)
		done(err)
	}
	if err := s.db.Queue(func() []store.Change { return deletion(name) }, end); err != nil {
		end(err)
	}
}

func fold(name string) string { return strings.ToLower(name) }
