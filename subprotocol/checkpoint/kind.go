package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/fields"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A Kind is an [object.Kind] whose objects can be stored. Write one as an [Of].
type Kind interface{ define() *kind }

// Of says how to store objects whose state is the struct S.
//
// S may gain and lose fields from one program to the next: a new field starts
// as zero, and an old one is dropped. Any other change needs a Version and a
// Migrate.
type Of[S any] struct {
	Kind *object.Kind

	// Durable saves the state before each reply. Otherwise it is saved by
	// [Checkpoint], on passivation and when the executable closes.
	Durable bool

	// Version is stored with each state. A state of a higher one is refused.
	Version uint

	// Migrate, if not nil, turns a state of a lower version into a current one.
	Migrate func(from uint, old kqml.Value) (kqml.Value, error)

	// Prepare, if not nil, is called whenever saved fields have been loaded, to
	// set up the others. Those are lost when the object is passivated.
	Prepare func(*S)
}

func (of Of[S]) define() *kind {
	k := &kind{base: of.Kind, state: reflect.TypeFor[S](), durable: of.Durable, version: uint64(of.Version), migrate: of.Migrate}
	if of.Prepare != nil {
		k.prepare = func(state any) { of.Prepare(state.(*S)) }
	}
	return k
}

// Record is the name of the built-in kind that is just properties: those in the
// state that it is made with, as in (:room "hall" :target 21). It is durable.
const Record = "record"

type kind struct {
	base, extended *object.Kind // without and with this package's subprotocols
	state          reflect.Type
	fields         []fields.Field
	durable        bool
	accepted       bool
	version        uint64
	migrate        func(uint, kqml.Value) (kqml.Value, error)
	prepare        func(any)
}

func (k *kind) name() string { return k.base.Name() }

func (s *Store) defineKinds(config Config) error {
	record, _ := object.NewKind(Record) // these two are sound
	lost, _ := object.NewKind("unreadable")
	s.lost = &kind{base: lost, extended: lost, state: reflect.TypeFor[struct{}]()}
	s.unsure = new(*s.lost)
	s.kinds = map[string]*kind{}
	for _, given := range append([]Kind{Of[object.Properties]{Kind: record, Durable: true}}, config.Kinds...) {
		k := given.define()
		if k.base == nil || k.state.Kind() != reflect.Struct {
			return fmt.Errorf("checkpoint.Of[%v] needs a struct type and a Kind", k.state)
		} else if s.kinds[fold(k.name())] != nil {
			return fmt.Errorf("two kinds are named %s", k.name())
		}
		var errKind, errFields error
		k.extended, errKind = object.NewKind(k.name(), append([]object.Option{object.Extends(k.base)}, handlers(s.onDisk)...)...)
		k.fields, errFields = fields.Of(k.state)
		if err := errors.Join(errKind, errFields); err != nil {
			return err
		}
		k.durable = k.durable && s.onDisk
		s.kinds[fold(k.name())] = k
	}
	for _, name := range config.Accept {
		k, err := s.kind(name)
		if err != nil {
			return err
		}
		k.accepted = true
	}
	return nil
}

func (s *Store) kind(name string) (*kind, error) {
	if k := s.kinds[fold(name)]; k != nil {
		return k, nil
	}
	return nil, ErrUnknownKind.Errorf("%s has no kind %.80s; it has %s", s.exe.Name(), name, strings.Join(slices.Sorted(maps.Keys(s.kinds)), ", "))
}

// maxState leaves room for a state and its checkpoint in one message of the
// default size, so that whatever is stored can move.
const maxState = 7 << 20

// contained turns a panic in a kind's own code into an error.
func contained(err *error) {
	if cause := recover(); cause != nil {
		*err = object.ErrPanic.Errorf("saving or loading a state panicked: %v", cause)
	}
}

func (k *kind) encode(state any) (_ saved, err error) {
	defer contained(&err)
	v, err := kqml.Marshal(state)
	if err != nil {
		return saved{}, object.ErrFailed.Errorf("the state of a %s cannot be saved: %v", k.name(), err)
	} else if size := len(v.String()); size > maxState {
		return saved{}, object.ErrLimit.Errorf("the state of a %s cannot be saved: it has %d bytes, and the limit is %d", k.name(), size, maxState)
	}
	return saved{k.version, v.String()}, nil
}

// current returns a saved state in the form of this version.
func (k *kind) current(from saved) (_ kqml.Value, err error) {
	defer contained(&err)
	v, err := kqml.Parse(from.text)
	switch {
	case from.version > k.version:
		return v, ErrNewer.Errorf("the state has version %d, from a newer program; this one reads a %s up to version %d", from.version, k.name(), k.version)
	case err == nil && from.version < k.version && k.migrate != nil:
		v, err = k.migrate(uint(from.version), v)
	}
	if err != nil {
		return v, object.ErrFailed.Errorf("cannot bring a %s from version %d to %d: %v", k.name(), from.version, k.version, err)
	}
	return v, nil
}

// decode replaces the saved fields of state, or leaves it as it is.
func (k *kind) decode(from saved, state any) (err error) {
	defer contained(&err)
	v, err := k.current(from)
	if err != nil {
		return err
	}
	if err := kqml.Unmarshal(v, k.blank()); err != nil {
		return object.ErrFailed.Errorf("the saved state does not fit a %s, which needs a migration: %s", k.name(), k.misfit(err))
	}
	k.clear(state)
	if err = kqml.Unmarshal(v, state); err == nil && k.prepare != nil {
		k.prepare(state)
	}
	return err
}

// misfit explains a decoding error without quoting a secret.
func (k *kind) misfit(err error) string {
	if field, ok := errors.AsType[*kqml.FieldError](err); ok && slices.ContainsFunc(k.fields, isSecret) {
		return field.Path + " is unknown, missing or has the wrong form"
	}
	return err.Error()
}

func isSecret(f fields.Field) bool { return f.Has("secret") }

func (k *kind) blank() any { return reflect.New(k.state).Interface() }

// clear works in place, as handlers may have kept the pointer.
func (k *kind) clear(state any) {
	for _, f := range k.fields {
		if field := fields.Reach(reflect.ValueOf(state).Elem(), f.Index, false); field.IsValid() {
			field.SetZero()
		}
	}
}

// initial turns what [Store.Add] was given into a saved state.
func (k *kind) initial(given any) (_ saved, err error) {
	defer contained(&err)
	var v kqml.Value
	read := kqml.UnmarshalStrict
	switch given := given.(type) {
	case nil:
	case kqml.Value:
		v = given
	case Snapshot:
		read = kqml.Unmarshal
		v, err = k.current(given.saved())
	default:
		v, err = kqml.Marshal(given)
	}
	state := k.blank()
	if err == nil && !v.IsZero() {
		err = read(v, state)
	}
	if err != nil {
		return saved{}, object.ErrBadArgument.Errorf("that is no state for a %s: %s", k.name(), k.misfit(err))
	}
	return k.encode(state)
}

// public returns a state without its secret properties.
func (k *kind) public(state kqml.Value) kqml.Value {
	if !slices.ContainsFunc(k.fields, isSecret) {
		return state
	}
	var items []kqml.Value
	for key, value := range state.Params() {
		if !slices.ContainsFunc(k.fields, func(f fields.Field) bool { return isSecret(f) && strings.EqualFold(":"+f.Name, key) }) {
			items = append(items, kqml.Word(key), value)
		}
	}
	return kqml.List(items...)
}

// gainProperties gives a record the properties in wanted that it lacks.
func (e *entry) gainProperties(wanted any) error {
	properties, isRecord := e.object.State().(*object.Properties)
	if !isRecord {
		return nil
	}
	declared, errWanted := e.kind.initial(wanted)
	have, errHave := properties.MarshalKQML()
	if err := cmp.Or(errWanted, errHave); err != nil {
		return err
	}
	items := slices.Collect(have.Items())
	for key, value := range kqml.MustParse(declared.text).Params() {
		if have.Get(key).IsZero() {
			items = append(items, kqml.Word(key), value)
		}
	}
	return properties.UnmarshalKQML(kqml.List(items...))
}
