package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/storednames"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
)

// A Family is a kind whose objects are known by an id, and come to exist at their first message.
// Declare it once, for both callers and servers, and give it to [Of] where it is hosted.
//
//	var Accounts = checkpoint.NewFamily("account")
//
//	balance, err := Deposit.Call(ctx, Accounts.Get(exe, "Ann@example.com"), Amount{5})
type Family struct{ name string }

// NewFamily returns the family of the kind with that name.
func NewFamily(kind string) *Family { return &Family{kind} }

// Name returns the name of the family's kind.
func (f *Family) Name() string { return f.name }

// Get returns a shadow of the object with that id, wherever it is or will be. An id is any text of up
// to 200 bytes, and keeps its case. Get asks nobody, so a wrong id fails only when the shadow is used.
func (f *Family) Get(exe *object.Executable, id string) *object.Shadow {
	finder := inside.Executable(exe).Finder()
	if err := storednames.CheckID(id); err != nil {
		return (*object.Shadow)(finder.Invalid(f.name+"/", badID(f.name, err)))
	}
	return (*object.Shadow)(finder.Lazy(storednames.MemberName(f.name, id)))
}

func badID(family string, cause error) error {
	return fault.Errorf(object.ErrBadArgument, "no %s can have that name: %v", family, cause)
}

// ID returns the id of the object that a handler's context belongs to. For an object that is of no
// family, that is its name.
func ID(ctx context.Context) string {
	o := object.Self(ctx)
	if o == nil {
		return ""
	}
	if e := entryOf(o); e != nil {
		return e.id()
	}
	return o.Name()
}

func (e *entry) id() string {
	name := e.object.Name()
	if e.store.familyOf(name) != e.kind {
		return name
	}
	id, err := storednames.IDOf(name)
	if err != nil { // It was stored before its kind became a family.
		return name
	}
	return id
}

func (k *kind) checkFamily() error {
	switch {
	case k.family == nil:
		return nil
	case !strings.EqualFold(k.family.name, k.name()):
		return fmt.Errorf("the family %s cannot have a kind named %s: give both one name", k.family.name, k.name())
	case strings.Contains(k.name(), "/"):
		return fmt.Errorf("the kind %s cannot be a family, as a slash comes between that name and an id", k.name())
	}
	return nil
}

// familyOf returns the kind of the family that a name is in, or nil if none is hosted here.
func (s *Store) familyOf(name string) *kind {
	if k := s.kinds[storednames.FamilyOf(name)]; k != nil && k.family != nil {
		return k
	}
	return nil
}

// recallUnstored is Recall for a name that has no record. It returns nil unless that is in a family.
func (s *Store) recallUnstored(name string) *object.Object {
	k := s.familyOf(name)
	if k == nil {
		return nil
	}
	id, err := storednames.IDOf(name)
	if err != nil {
		return s.addPassive(name, s.lost, badID(k.name(), err))
	}
	usual := storednames.MemberName(k.name(), id)
	switch {
	case !strings.EqualFold(name, usual):
		return s.exe.Object(usual)
	case s.names.isShared():
		return nil
	}
	return s.addPassive(usual, k, nil)
}

// IsUnmade is false if the store cannot be read, so that activating the object reports that failure.
func (e *entry) IsUnmade() bool {
	name := e.object.Name()
	if e.hasState() || e.store.familyOf(name) == nil {
		return false
	}
	r, err := e.store.readWith(decodeHead, name)
	return r == nil && err == nil
}

// addPassive returns nil if the name has been taken meanwhile. A refusal that is not nil is what all
// the object's messages get.
func (s *Store) addPassive(name string, k *kind, refusal error) *object.Object {
	e, err := s.newEntry(name, k)
	if err != nil {
		return nil
	}
	defer e.disk.Unlock()
	e.refusal = refusal
	return e.object
}

var _ storednames.Families = storage{}

func (s storage) Families() (all []storednames.Family) {
	for _, name := range slices.Sorted(maps.Keys(s.kinds)) {
		if k := s.kinds[name]; k.family != nil {
			all = append(all, storednames.Family{Name: k.name(), Durable: k.durable && s.onDisk})
		}
	}
	return all
}

func (s storage) Place(ctx context.Context, name string) error {
	k := s.familyOf(name)
	if k == nil {
		return fault.Errorf(ErrUnknownKind, "%s does not host the family of %.80s", s.exe.Name(), name)
	}
	o := s.exe.Object(name)
	if o == nil {
		o = cmp.Or(s.addPassive(name, k, nil), s.exe.Object(name))
	}
	if o == nil {
		return fault.Errorf(object.ErrBusy, "%s cannot make %.80s just now", s.exe.Name(), name)
	}
	e := entryOf(o)
	if e == nil || e.Ready() {
		return nil
	}
	// Activating would reserve the name too, but its messages are told only that the object has gone.
	e.disk.Lock()
	_, err := e.readOrBegin(ctx)
	e.disk.Unlock()
	if err != nil {
		return err
	}
	return o.Do(ctx, func(context.Context) error { return nil })
}

func (s storage) Members(kind, after string, limit int) (names []string, err error) {
	prefix := fold.Case(kind) + "/"
	after = max(after, prefix)
	for len(names) < limit {
		keys, err := s.db.KeysAfter(objectsBucket, after, limit-len(names))
		if err != nil || len(keys) == 0 {
			return names, err
		}
		for _, key := range keys {
			if !strings.HasPrefix(key, prefix) {
				return names, nil
			}
			switch r, err := s.read(key); {
			case errors.Is(err, ErrDamaged):
				names = append(names, key)
			case err != nil:
				return nil, err
			case r != nil && !r.hasMoved() && strings.EqualFold(r.kind, kind):
				names = append(names, r.name)
			}
			after = key
		}
	}
	return names, nil
}
