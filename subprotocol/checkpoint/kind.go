package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/shape"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A Kind is an [object.Kind] whose objects can be stored. Write one as an [Of].
type Kind interface{ define() *kind }

// Of says how to store objects whose state is the struct S.
//
// The exported fields of S are stored. [Open] refuses a type that could not be
// read back, and a value that would not come back equal is never saved.
//
// S may gain fields from one program to the next, and they start as zero. A
// stored field that S lacks is kept, and never shown. To drop it, raise Version.
// Any other change needs a Migrate too.
type Of[S any] struct {
	Kind *object.Kind

	// Durable makes each handler all or nothing: its changes are saved before its
	// replies, sends and events leave, or are undone if it fails. Otherwise the state is saved by
	// [Checkpoint], on passivation and when the executable closes.
	Durable bool

	// Family, if not nil, makes the kind's objects come to exist at their first message. It must have the
	// kind's name.
	Family *Family

	// Version is stored with each state. A state of a higher one is refused, and
	// one of a lower one loses the fields that S lacks when it next changes.
	Version uint

	// Migrate, if not nil, turns a state of a lower version into a current one.
	// It runs at each load until the state changes, and must give the same each time.
	Migrate func(from uint, old kqml.Value) (kqml.Value, error)

	// Prepare, if not nil, is called whenever saved fields have been loaded, to
	// set up the others. Those are lost when the object is passivated.
	Prepare func(*S)

	// Activate, if not nil, runs like a handler when the object has been loaded, before the message that
	// has woken it. It is given the object's [ID]. If it fails, so does that message, and the next one
	// tries again.
	Activate func(state *S, ctx context.Context, id string) error

	// Passivate, if not nil, runs like a handler before an idle object leaves memory, and when the
	// executable closes. If it fails, an idle object stays. It does not run for a move, a destroy or a crash.
	Passivate func(state *S, ctx context.Context, id string) error
}

func (of Of[S]) define() *kind {
	k := &kind{
		base:      of.Kind,
		state:     reflect.TypeFor[S](),
		durable:   of.Durable,
		version:   uint64(of.Version),
		migrate:   of.Migrate,
		family:    of.Family,
		activate:  hookOf(of.Activate),
		passivate: hookOf(of.Passivate),
	}
	if of.Prepare != nil {
		k.prepare = func(state any) { of.Prepare(state.(*S)) }
	}
	return k
}

// Record is the name of the built-in kind that is just properties: those in the
// state that it is made with, as in (:room "hall" :target 21). It is durable.
const Record = "record"

type kind struct {
	base, extended      *object.Kind // base lacks this package's subprotocols, and extended has them.
	state               reflect.Type
	shape               *shape.Shape
	fields              []fields.Field
	parts               [][]int // parts is what storedParts returns for the state.
	durable             bool
	accepted            bool
	version             uint64
	migrate             func(uint, kqml.Value) (kqml.Value, error)
	prepare             func(any)
	family              *Family
	activate, passivate hook
}

func (k *kind) name() string { return k.base.Name() }

func (s *Store) defineKinds(config Config) error {
	record, _ := object.NewKind(Record) // These two declarations are known to be sound.
	lost, _ := object.NewKind("unreadable")
	s.lost = &kind{base: lost, extended: lost, state: reflect.TypeFor[struct{}]()}
	s.lost.shape = shape.Of(s.lost.state)
	s.uncertainKind = new(*s.lost)
	s.kinds = map[string]*kind{}
	for _, given := range append([]Kind{Of[object.Properties]{Kind: record, Durable: true}}, config.Kinds...) {
		k := given.define()
		if k.base == nil || k.state.Kind() != reflect.Struct {
			return fmt.Errorf("checkpoint.Of[%v] needs a struct type and a Kind", k.state)
		}
		if s.kinds[fold.Case(k.name())] != nil {
			return fmt.Errorf("two kinds are named %s", k.name())
		}
		if err := k.inspect(); err != nil {
			return fmt.Errorf("the state of a %s cannot be stored: %w; change the type, or tag the field `kqml:\"-\"`", k.name(), err)
		}
		err := k.checkFamily()
		if err != nil {
			return err
		}
		options := append([]object.Option{object.Extends(k.base)}, handlers(s.onDisk, k.durable)...)
		k.extended, err = object.NewKind(k.name(), options...)
		if err != nil {
			return err
		}
		s.kinds[fold.Case(k.name())] = k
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

// inspect learns the type of the state, and fails if that cannot be read back.
func (k *kind) inspect() (err error) {
	k.shape = shape.Of(k.state)
	k.fields, err = fields.Of(k.state)
	if err != nil {
		return err
	}
	stored := k.fields
	// A hidden field is stored as zero.
	if !k.shape.HasOwnForm() {
		stored = slices.Concat(stored, fields.Hidden(k.state))
	}
	k.parts = storedParts(stored)
	return k.shape.Check()
}

func (s *Store) kind(name string) (*kind, error) {
	if k := s.kinds[fold.Case(name)]; k != nil {
		return k, nil
	}
	known := strings.Join(slices.Sorted(maps.Keys(s.kinds)), ", ")
	return nil, fault.Errorf(ErrUnknownKind, "%s has no kind %.80s; it has %s", s.exe.Name(), name, known)
}

func (k *kind) blank() any { return reflect.New(k.state).Interface() }

// clear works in place, as handlers may have kept the pointer.
func (k *kind) clear(state any) {
	for _, index := range k.parts {
		part(state, index).SetZero()
	}
}

// storedParts returns the index of each part of a state that loading replaces. An
// embedded pointer is replaced whole, as others may share what it points to.
func storedParts(stored []fields.Field) [][]int {
	var parts [][]int
	for _, f := range stored {
		if len(f.Pointers) > 0 {
			parts = append(parts, f.Pointers[0])
		} else {
			parts = append(parts, f.Index)
		}
	}
	return slices.CompactFunc(parts, slices.Equal)
}

func part(state any, index []int) reflect.Value {
	return fields.Settable(reflect.ValueOf(state).Elem().FieldByIndex(index))
}

// initial turns what [Store.Add] was given into a saved state.
func (k *kind) initial(given any) (_ saved, err error) {
	defer contained(&err)
	var v kqml.Value
	switch given := given.(type) {
	case nil:
	case Snapshot:
		return k.fromSnapshot(given)
	case kqml.Value:
		v = given
	default:
		v, err = k.marshalGiven(given)
	}
	state := k.blank()
	if err == nil && !v.IsZero() {
		err = kqml.UnmarshalStrict(v, state)
	}
	_, inField := errors.AsType[*kqml.FieldError](err)
	if inField && slices.ContainsFunc(k.fields, isSecret) {
		err = withoutValues(err)
	}
	if err != nil {
		return saved{}, fault.Errorf(object.ErrBadArgument, "that is no state for a %s: %v", k.name(), err)
	}
	return k.encode(state)
}

// marshalGiven holds the kind's own struct to the rules of a stored state. Any
// other type only spells out a text, as it would in a message.
func (k *kind) marshalGiven(given any) (kqml.Value, error) {
	t := reflect.TypeOf(given)
	if t == k.state || t == reflect.PointerTo(k.state) {
		return marshal(given)
	}
	return kqml.Marshal(given)
}

// fromSnapshot returns the state of a copy, or of an object that is moving here.
func (k *kind) fromSnapshot(s Snapshot) (saved, error) {
	if s.Partial {
		return saved{}, fault.Errorf(object.ErrDenied, "the snapshot is partial, so a copy would have fields zeroed: "+
			"the original's executable must list %s as creatable, and its program must know all the stored fields", k.name())
	}
	state := k.blank()
	loaded, err := k.read(s.saved(), state)
	if err != nil {
		return saved{}, fault.Errorf(object.ErrBadArgument, "that is no state for a %s: %v", k.name(), err)
	}
	if loaded.hasUnknown {
		return k.bounded(loaded.saved.text)
	}
	return k.encode(state)
}

// addMissingProperties gives a record the properties in wanted that it lacks.
func (e *entry) addMissingProperties(wanted any) error {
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
