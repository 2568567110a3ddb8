package checkpoint

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/bondkqml/bond/object"
)

// An entry is the [object.Keeper] of one stored object.
type entry struct {
	store  *Store
	kind   *kind
	object *object.Object

	// disk is held while the record is read to activate the object, and while the
	// object is made, moved or destroyed. Its messages wait meanwhile.
	disk  gate
	ready atomic.Bool
	left  atomic.Bool // in a cluster, the record is no longer this entry's

	saver
}

// A gate is a mutex that may be held across a wait for the network, which under
// testing/synctest a sync.Mutex may not.
type gate chan struct{}

func (g gate) Lock()   { g <- struct{}{} }
func (g gate) Unlock() { <-g }

func (g gate) TryLock() bool {
	select {
	case g <- struct{}{}:
		return true
	default:
		return false
	}
}

// newEntry adds a passive object, and returns with disk held.
func (s *Store) newEntry(name string, k *kind) (_ *entry, err error) {
	e := &entry{store: s, kind: k, disk: make(gate, 1)}
	e.disk.Lock()
	e.mu.Lock() // for Removed, which does not wait for disk
	defer e.mu.Unlock()
	e.object, err = s.exe.AddPassive(name, k.extended, k.blank(), e)
	return e, err
}

func entryOf(o *object.Object) *entry {
	e, _ := o.Keeper().(*entry)
	return e
}

// wake activates the object, so that it is listed. If that fails, the first
// message learns why.
func (e *entry) wake(ctx context.Context) {
	_ = e.object.Do(ctx, func(context.Context) error { return nil })
}

func (e *entry) Exists() bool  { return e.kind != e.store.unsure }
func (e *entry) Ready() bool   { return e.ready.Load() }
func (e *entry) Durable() bool { return e.kind.durable }

func (e *entry) Activate(ctx context.Context) error {
	e.disk.Lock()
	defer e.disk.Unlock()
	e.awaitWrites()
	s, name := e.store, e.object.Name()
	s.active.remove(e)
	r, err := s.read(name)
	switch {
	case err != nil:
		return err
	case r == nil:
		e.left.Store(s.shared != nil)
		e.object.Remove()
		fallthrough
	case e.deletion() != nil: // while this waited for disk; the record may be a successor's
		return object.ErrUnknownReceiver.Errorf("%s has been removed from %s", name, s.exe.Name())
	case r.isMoving():
		return r.movingError()
	case r.hasMoved():
		e.object.Redirect(r.movedTo)
		return object.ErrUnknownReceiver
	case e.kind == s.lost || e.kind == s.unsure:
		_, err = s.kind(r.kind)
		return ErrUnknownKind.Errorf("%s cannot be activated: %v", name, err)
	}
	if s.onDisk {
		if err := s.active.makeRoom(ctx); err != nil {
			return err
		}
	}
	if err := e.kind.decode(r.state, e.object.State()); err != nil {
		return fmt.Errorf("%s cannot be activated: %w", name, err)
	}
	e.reset(*r)
	e.ready.Store(true)
	if s.active.add(e); e.deletion() != nil { // meanwhile
		s.active.remove(e)
	}
	return nil
}

func (e *entry) Handled(stored func(error)) {
	if e.store.active.touch(e); stored != nil {
		e.save(stored)
	}
}

// Passivate lets go of a state only once the disk has it. It takes two turns if
// the state must be saved first, and a message in between cancels it.
func (e *entry) Passivate(free bool) bool {
	active := &e.store.active
	if !free || !e.Ready() || !active.isLeaving(e) {
		active.stay(e, nil)
		return false
	}
	if e.isSaved() {
		e.unload()
		return true
	}
	e.save(func(err error) {
		if err != nil || !e.object.Passivate() {
			active.stay(e, err)
		}
	})
	return false
}

func (e *entry) unload() {
	e.ready.Store(false)
	e.kind.clear(e.object.State())
	e.reset(record{})
	e.store.active.remove(e)
}

func (e *entry) Removed() {
	deleted := make(chan error, 1)
	e.mu.Lock()
	e.deleted = deleted
	name := e.object.Name()
	e.mu.Unlock()
	e.store.active.remove(e)
	if e.left.Load() {
		close(deleted)
		return
	}
	e.store.delete(name, func(err error) {
		if deleted <- err; err != nil {
			e.store.exe.Logger().Error("a removed object is still stored", "object", name, "error", err)
		}
		close(deleted)
	})
}

// deletion is nil until the object is removed, and then yields how that went.
func (e *entry) deletion() <-chan error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.deleted
}
