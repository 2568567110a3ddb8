package core

import (
	"cmp"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/core/stored"
	"github.com/bondkqml/bond/internal/core/storednames"
)

// This file finds passive objects.

// A Store holds objects outside memory. Package checkpoint has one.
type Store interface {
	// Recall returns the result of [Executable.AddPassive] for the stored object with that name, or
	// nil. It may block.
	Recall(name string) *Object

	// Close is called when the executable closes, after its handlers have ended.
	Close() error

	storednames.Store
}

// storage is an executable's store, if it has one, and those of its objects that are in memory.
type storage struct {
	exe      *Executable
	store    atomic.Pointer[Store]
	inMemory *stored.Table[Object]

	// namesake is a stored object with the executable's own name. It is held even while it is passive,
	// so that a message to the executable need not ask the store.
	namesake atomic.Pointer[Object]

	mu             sync.Mutex
	knownStore     storednames.Store
	knownDirectory storednames.Directory
}

func (s *storage) init(e *Executable) {
	s.exe = e
	s.inMemory = new(stored.Table[Object])
}

// SetStore lets messages reach the objects in a store, and has Close close it. It fails if the
// executable has one already.
func (e *Executable) SetStore(store Store) error {
	if !e.storage.store.CompareAndSwap(nil, &store) {
		return failure.NameTaken.Errorf("%s already has a storage", e.name)
	}
	e.storage.introduce(store, nil)
	return nil
}

// Store returns what SetStore was given, or nil.
func (e *Executable) Store() Store {
	if store := e.storage.store.Load(); store != nil {
		return *store
	}
	return nil
}

// introduce is given the store or the directory, and connects the two once it has both.
func (s *storage) introduce(store storednames.Store, directory storednames.Directory) {
	s.mu.Lock()
	s.knownStore = cmp.Or(store, s.knownStore)
	s.knownDirectory = cmp.Or(directory, s.knownDirectory)
	store, directory = s.knownStore, s.knownDirectory
	s.mu.Unlock()
	if store != nil && directory != nil {
		store.ReportTo(directory)
		directory.Attach(store)
	}
}

func (s *storage) close() error {
	if store := s.exe.Store(); store != nil {
		return store.Close()
	}
	return nil
}

// AddPassive is [Executable.Add] for a [Store]: the first message has the keeper fill in the state.
// It calls keeperOf before anyone else can find the object.
func (e *Executable) AddPassive(name string, kind *Kind, state any, keeperOf func(*Object) stored.Keeper) (*Object, error) {
	if err := names.CheckObject(name); err != nil {
		return nil, err
	}
	o, err := newObject(e, name, kind, state)
	if err != nil {
		return nil, err
	}
	if o.class.Router != nil {
		return nil, failure.BadArgument.Errorf("kind %s routes, so its objects cannot be passive", o.class.Kind)
	}
	o.makeStored(keeperOf(o))
	err = e.names.Decide(name, func(now meaning) error {
		if err := e.checkFree(name, now); err != nil {
			return err
		}
		return e.storage.add(o)
	})
	if err != nil {
		return nil, err
	}
	return o, nil
}

// add is called within a claim of the object's name.
func (s *storage) add(o *Object) error {
	if s.inMemory.Get(o.name) != nil {
		return s.takenError(o.name)
	}
	s.inMemory.Add(o.name, o)
	if strings.EqualFold(o.name, s.exe.name) {
		s.namesake.Store(o)
	}
	return nil
}

// forget is called as any object gives up its name.
func (s *storage) forget(o *Object) {
	if o.stored {
		s.namesake.CompareAndSwap(o, nil)
		s.inMemory.Remove(o.name, o)
	}
}

// holds reports whether a stored object that has been recalled has the name.
func (s *storage) holds(name string) bool {
	o := s.inMemory.Get(name)
	return o != nil && o.storedState().keeper.Exists()
}

func (s *storage) takenError(name string) error {
	return failure.NameTaken.Errorf("%s already has a stored object named %s", s.exe.name, name)
}

// recall returns the passive object with that name, or nil.
func (s *storage) recall(name string) *Object {
	store := s.exe.Store()
	if store == nil || !names.IsValidObject(name) {
		return nil
	}
	if o := s.inMemory.Get(name); o != nil {
		return o
	}
	s.exe.scheduler.HandOverAny() // The caller may be a handler.
	if o := store.Recall(name); o != nil {
		return o
	}
	return s.inMemory.Get(name) // Another caller may have come first.
}
