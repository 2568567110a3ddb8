package core

import (
	"cmp"
	"runtime"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/kqml"
)

// This file gives names to objects and agents, in the table of package names.

// A meaning is all that a name stands for here.
type meaning = names.Meaning[*Object, *Link]

// nameListener passes changes of names on to the monitors and the directory.
type nameListener struct{ exe *Executable }

func (l nameListener) ObjectChanged(o *Object, present bool) {
	what := observe.ObjectRemoved
	if present {
		what = observe.ObjectAdded
	}
	l.exe.monitor.Announce(what, o.name, o.class.Kind)
	if !o.class.Unlisted {
		l.exe.finder.nameChanged(o.name, present)
	}
}

func (l nameListener) AgentChanged(name string, present bool) {
	if !present {
		l.exe.memory.Release(nameCost)
	}
	l.exe.finder.nameChanged(name, present)
}

// Add hosts an object.
func (e *Executable) Add(name string, kind *Kind, state any) (*Object, error) {
	if err := names.CheckObject(name); err != nil {
		return nil, err
	}
	o, err := newObject(e, name, kind, state)
	if err != nil {
		return nil, err
	}
	defer runtime.KeepAlive(e.storage.recall(name)) // This is for checkFree to see.
	if err := e.names.AddObject(name, o, func(now meaning) error { return e.checkFree(name, now) }); err != nil {
		return nil, err
	}
	return o, nil
}

// checkFree is called within a claim of the name.
func (e *Executable) checkFree(name string, now meaning) error {
	switch {
	case e.closing.Load():
		return e.closedError()
	case strings.EqualFold(name, e.name) && e.procedures.class.HasHandlers:
		return failure.NameTaken.Errorf("%s is the executable's own name, and taking it would hide its procedures", name)
	case now.Object != nil:
		return failure.NameTaken.Errorf("%s already has an object named %s", e.name, name)
	case e.storage.holds(name):
		return e.storage.takenError(name)
	case now.Agent != nil:
		return failure.NameTaken.Errorf("%s already has an agent named %s", e.name, name)
	}
	return nil
}

// lookup returns the object that name or name@executable means here, or nil.
func (e *Executable) lookup(full string) *Object {
	name, host := names.Split(full)
	if !e.names.IsHere(host) {
		return nil
	}
	found := e.names.Lookup(name)
	switch {
	case host == "" && found.Yielded:
		return nil
	case found.Object != nil || found.Agent != nil:
		return found.Object
	case host != "" && e.routes.IsReturnAddress(name):
		return nil
	case strings.EqualFold(name, e.name):
		return cmp.Or(e.storage.namesake.Load(), e.procedures)
	}
	return e.storage.recall(name)
}

// Object returns the object that has the name here, active or passive, or nil.
func (e *Executable) Object(name string) *Object {
	if o := e.lookup(e.names.Pinned(name)); o != e.procedures {
		return o
	}
	return nil
}

// ListedObjects returns the active objects here, in no order, apart from unlisted ones.
func (e *Executable) ListedObjects() []*Object {
	return slices.DeleteFunc(e.names.Objects(), func(o *Object) bool { return o.class.Unlisted })
}

// Peer returns a link to the Bond executable with that name, or nil.
func (e *Executable) Peer(name string) *Link { return e.names.Peer(name, nil) }

// nameCost is roughly the memory that a registered name holds.
const nameCost = 2 * names.MaxLength

// Register gives the agent at the other end a name, which may be any word
// without an @, until the link breaks. Messages to that name then go down the
// link. Its oldest name becomes, in upper case, the :sender of its messages
// that have none. Registering a name that the link holds does nothing.
func (l *Link) Register(name string) error {
	e := l.exe
	if kqml.Word(name).Kind() != kqml.KindWord || strings.Contains(name, "@") || len(name) > names.MaxLength {
		return failure.BadArgument.Errorf("%q cannot name an agent: use a word without @, of %d bytes at most", clip.Text(name, 80), names.MaxLength)
	}
	if err := l.MayName(name); err != nil {
		return err
	}
	name = strings.Clone(name)
	defer runtime.KeepAlive(e.storage.recall(name)) // This is for checkFree to see.
	return e.names.Register(&l.holder, name, func(now meaning, held int) error {
		if l.wire.IsBroken() {
			return l.brokenError()
		}
		if held >= e.limits.Subscriptions {
			l.noteRefusal()
			return failure.Limit.Errorf("too many names: the limit for one link is %d", e.limits.Subscriptions)
		}
		if err := e.checkFree(name, now); err != nil {
			return err
		}
		if !e.memory.Reserve(nameCost) {
			l.noteRefusal()
			return failure.NoMemory(e.memory.Limit())
		}
		return nil
	})
}

// Unregister frees one of the link's names, and reports whether it had it.
func (l *Link) Unregister(name string) bool {
	had := l.exe.names.Unregister(&l.holder, name)
	if had {
		l.misses.Add(1) // This makes shadows look again.
	}
	return had
}

// Names returns the link's registered names, oldest first.
func (l *Link) Names() []string { return l.exe.names.NamesOf(&l.holder) }
