package checkpoint

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/core/stored"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
)

// An entry is the [stored.Keeper] of one stored object.
type entry struct {
	store  *Store
	kind   *kind
	object *object.Object

	// disk is held while the record is read to activate the object, and while the
	// object is made, moved or destroyed. Its messages wait meanwhile.
	disk  chanMutex
	ready atomic.Bool
	left  atomic.Bool // left says that, in a cluster, the record is no longer this entry's.
	// takenOver says that it was lost to another executable, rather than given away.
	takenOver atomic.Bool

	resting atomic.Bool // resting says that its Passivate has run, and that it still has its state.
	refusal error       // refusal is nil, or why nothing can have its name. Disk guards it.

	// Only whoever has the object to itself uses these. The image and the agenda are as they were last
	// loaded or captured. The drafts are what the open turn has done since.
	image                     image
	agenda, draft             *agenda
	capturedNotes, draftNotes []note

	saver
}

// A chanMutex is a mutex that may be held across a wait for the network, which under
// testing/synctest a sync.Mutex may not.
type chanMutex chan struct{}

func (g chanMutex) Lock()   { g <- struct{}{} }
func (g chanMutex) Unlock() { <-g }

func (g chanMutex) TryLock() bool {
	select {
	case g <- struct{}{}:
		return true
	default:
		return false
	}
}

// newEntry adds a passive object, and returns with disk held.
func (s *Store) newEntry(name string, k *kind) (*entry, error) {
	e := &entry{store: s, kind: k, disk: make(chanMutex, 1)}
	e.disk.Lock()
	_, err := inside.AddPassive(s.exe, name, k.extended, k.blank(), func(o *object.Object) stored.Keeper {
		e.object = o
		return e
	})
	return e, err
}

func entryOf(o *object.Object) *entry {
	e, _ := inside.Object(o).Keeper().(*entry)
	return e
}

// wake activates the object, so that it is listed. If that fails, the first
// message learns why.
func (e *entry) wake(ctx context.Context) {
	_ = e.object.Do(ctx, func(context.Context) error { return nil })
}

func (e *entry) Exists() bool  { return e.kind != e.store.uncertainKind }
func (e *entry) Ready() bool   { return e.ready.Load() }
func (e *entry) Durable() bool { return e.kind.durable }

func (e *entry) Activate(ctx context.Context) error {
	if err := e.makeReady(ctx); err != nil {
		return err
	}
	return e.beginUse()
}

func (e *entry) makeReady(ctx context.Context) error {
	e.disk.Lock()
	defer e.disk.Unlock()
	e.awaitWrites()
	if e.refusal != nil || e.resume() {
		return e.refusal
	}
	s := e.store
	name := e.object.Name()
	s.active.remove(e)
	r, err := e.readOrBegin(ctx)
	switch {
	case err != nil:
		return err
	case r == nil:
		e.left.Store(s.shared != nil)
		e.object.Remove()
		fallthrough
	case e.deletion() != nil:
		// It was deleted while this waited for disk, so the record may be a successor's.
		return fault.Errorf(object.ErrUnknownReceiver, "%s has been removed from %s", name, s.exe.Name())
	case r.isMoving():
		return r.movingError()
	case r.hasMoved():
		inside.Object(e.object).Redirect(r.movedTo)
		return object.ErrUnknownReceiver
	case e.kind == s.lost || e.kind == s.uncertainKind:
		_, err = s.kind(r.kind)
		return fault.Errorf(ErrUnknownKind, "%s cannot be activated: %v", name, err)
	}
	if s.onDisk {
		if err := s.active.makeRoom(ctx); err != nil {
			return err
		}
	}
	if err := e.load(r.state); err != nil {
		return fmt.Errorf("%s cannot be activated: %w", name, err)
	}
	e.setAgenda(r.agenda)
	e.reset(*r)
	e.ready.Store(true)
	s.active.add(e)
	if r.isBlank {
		s.active.noteBlank(e)
	}
	// It has been deleted meanwhile.
	if e.deletion() != nil {
		s.active.remove(e)
	}
	return nil
}

func (e *entry) setAgenda(a *agenda) {
	e.agenda = a
	e.draft = nil
	e.capturedNotes = nil
	e.draftNotes = nil
}

// load replaces the object's state with a saved one.
func (e *entry) load(from saved) error {
	loaded, err := e.kind.load(from, e.object.State())
	if err == nil {
		e.image = loaded
	}
	return err
}

// Capture makes the state as it is now the one to store, and to return to.
func (e *entry) Capture() error {
	now, err := e.kind.capture(e.object.State(), e.image)
	if err == nil {
		e.image = now
		e.captureAgenda()
	}
	return err
}

// Undo loads the last image again. If even that fails, the next message starts
// from the disk.
func (e *entry) Undo() {
	e.draft = nil
	e.draftNotes = nil
	if err := e.load(e.image.saved); err != nil {
		e.ready.Store(false)
	}
}

func (e *entry) Used() {
	e.store.active.touch(e)
	if e.store.shared != nil && !e.kind.durable && e.Ready() {
		e.saveSoon()
	}
}

// Passivate lets go of a state only once the disk has it. It takes two turns if
// the state must be saved first, and a message in between cancels it.
func (e *entry) Passivate(free bool) bool {
	active := &e.store.active
	if !free || !e.hasState() || !active.isLeaving(e) || !e.endUse() {
		active.cancelEviction(e, nil)
		return false
	}
	if e.isSaved() {
		e.unload()
		return true
	}
	e.save(func(err error) {
		if err != nil || !inside.Object(e.object).Passivate() {
			active.cancelEviction(e, err)
		}
	})
	return false
}

// hasState reports whether the state is in memory, and is what its handlers have made of it.
func (e *entry) hasState() bool { return e.Ready() || e.resting.Load() }

func (e *entry) unload() {
	e.ready.Store(false)
	e.resting.Store(false)
	e.setAgenda(nil)
	e.releaseName()
	e.kind.clear(e.object.State())
	e.image = image{}
	e.reset(record{})
	e.store.active.remove(e)
}

func (e *entry) Removed() {
	deleted := make(chan error, 1)
	e.mu.Lock()
	e.deleted = deleted
	name := e.object.Name()
	last := e.latest.agenda
	e.mu.Unlock()
	e.store.active.remove(e)
	e.store.overdue.note(name, nil)
	e.releaseName()
	if e.left.Load() {
		close(deleted)
		return
	}
	e.store.delete(name, last, func(err error) {
		deleted <- err
		if err != nil {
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
