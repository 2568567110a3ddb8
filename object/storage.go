package object

import (
	"context"
	"runtime"
	"sync"
	"weak"

	"github.com/bondkqml/bond/internal/fields"
	"github.com/bondkqml/bond/internal/observe"
)

// This file finds passive objects. A passive object is only a shell: a name, a
// queue and a blank state. The executable holds it weakly, so it lasts just as
// long as a shadow, a link or a queued message refers to it. There is thus
// never more than one queue for a name, and passivation cannot lose or reorder
// a message.

// A Storage holds objects outside memory. Package checkpoint has one.
type Storage interface {
	// Recall returns the result of [Executable.AddPassive] for the stored object
	// with that name, or nil. It may block.
	Recall(name string) *Object

	// Close is called when the executable closes, after its handlers have ended.
	Close() error
}

// A Keeper moves one object's state between memory and a [Storage]. Its methods,
// apart from Exists and Removed, are called one at a time, with the object to
// themselves.
type Keeper interface {
	// Exists is false if the storage is too damaged to tell whether there is such
	// an object. The name may then be given to an ordinary one.
	Exists() bool

	// Ready reports whether the state is fit for a handler.
	Ready() bool

	// Activate makes it so, or says why the message must be refused. It may block.
	Activate(ctx context.Context) error

	// Durable reports whether replies must wait until the state is stored.
	Durable() bool

	// Handled follows each handler. A durable keeper calls stored once the state
	// as it is now is safe, or cannot be made so: once, in order, and from any
	// goroutine. For any other, stored is nil.
	Handled(stored func(error))

	// Passivate follows [Object.Passivate], and reports whether it has let go of
	// the state. It may do so only if the object is free.
	Passivate(free bool) bool

	// Removed follows [Object.Remove]. It must not block.
	Removed()
}

// SetStorage lets messages reach the objects in s, and has Close close it. It
// fails if the executable has a storage already.
func (e *Executable) SetStorage(s Storage) error {
	if !e.storage.CompareAndSwap(nil, &s) {
		return ErrNameTaken.errorf("%s already has a storage", e.name)
	}
	return nil
}

// Storage returns what [Executable.SetStorage] was given, or nil.
func (e *Executable) Storage() Storage {
	if s := e.storage.Load(); s != nil {
		return *s
	}
	return nil
}

// AddPassive is [Executable.Add] for a [Storage]: the first message has the
// keeper fill in the state.
func (e *Executable) AddPassive(name string, kind *Kind, state any, keeper Keeper) (*Object, error) {
	if err := checkName("an object", name); err != nil {
		return nil, err
	}
	o, err := e.newObject(name, kind, state)
	if err != nil {
		return nil, err
	}
	if kind.routes {
		return nil, ErrBadArgument.errorf("kind %s routes, so its objects cannot be passive", kind.name)
	}
	o.stored, o.extra().kept = true, &kept{Keeper: keeper, durable: keeper.Durable()}
	e.names.mu.Lock()
	defer e.names.mu.Unlock()
	if err := e.checkFree(name); err != nil {
		return nil, err
	} else if e.shells.get(name) != nil {
		return nil, ErrNameTaken.errorf("%s already has a stored object named %s", e.name, name)
	}
	e.shells.add(o)
	return o, nil
}

// recall returns the passive object with that name, or nil.
func (e *Executable) recall(name string) *Object {
	s := e.Storage()
	if s == nil || !fields.IsName(name) || len(name) > maxName {
		return nil
	}
	if o := e.shells.get(name); o != nil {
		return o
	}
	e.scheduler.handOverAny() // the caller may be a handler
	if o := s.Recall(name); o != nil {
		return o
	}
	return e.shells.get(name) // another caller may have come first
}

// setListed makes a stored object one of the active ones, or takes it out.
func (o *Object) setListed(listed bool) {
	e, key := o.exe, fold(o.name)
	e.names.mu.Lock()
	defer e.names.mu.Unlock()
	if listed && e.names.objects.Get(key) == nil && !o.removed.Load() {
		e.list(o)
	} else if !listed {
		e.unlist(o)
	}
}

// list and unlist are called with names.mu held.
func (e *Executable) list(o *Object) {
	e.names.objects.Set(fold(o.name), o)
	if e.announce(observe.ObjectAdded, o.name, o.class.kind.name); !o.class.kind.unlisted {
		e.names.announce(o.name, true)
	}
}

func (e *Executable) unlist(o *Object) {
	if key := fold(o.name); e.names.objects.Get(key) == o {
		e.announce(observe.ObjectRemoved, o.name, o.class.kind.name)
		if e.names.objects.Delete(key); !o.class.kind.unlisted {
			e.names.announce(o.name, false)
		}
	}
}

// shells holds the stored objects that are in memory, active or not. It refers
// to nothing strongly, as the garbage collector's clean-ups refer to it.
type shells struct {
	mu     sync.Mutex
	byName map[string]weak.Pointer[Object]
}

func (s *shells) add(o *Object) {
	key, pointer := fold(o.name), weak.Make(o)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byName = with(s.byName, key, pointer)
	runtime.AddCleanup(o, func(key string) { s.remove(key, pointer) }, key)
}

func (s *shells) remove(key string, pointer weak.Pointer[Object]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byName[key] == pointer {
		delete(s.byName, key)
	}
}

func (s *shells) get(name string) *Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byName[fold(name)].Value()
}
