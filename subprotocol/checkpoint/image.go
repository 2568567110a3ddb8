package checkpoint

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"

	"github.com/bondkqml/bond/internal/core/shape"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/syntax/exact"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// An image is an object's state at one moment, in the two forms that saving it needs.
type image struct {
	saved      saved  // This is what the disk has, or is about to get.
	known      string // This is what the state encodes to, and so tells whether it has changed.
	hasUnknown bool   // The saved text has fields that this program lacks, and must keep.
}

// maxState leaves room for a state and its checkpoint in one message of the
// default size, so that whatever is stored can move.
const maxState = 7 << 20

// load replaces the stored fields of state. If from does not fit, state is left as it is.
func (k *kind) load(from saved, state any) (_ image, err error) {
	defer contained(&err)
	fresh := k.blank()
	loaded, err := k.read(from, fresh)
	if err != nil {
		return image{}, err
	}
	// Only the type knows which of its fields it stores.
	if k.shape.HasOwnForm() {
		k.clear(state)
		if _, err := k.read(from, state); err != nil {
			return image{}, err
		}
	} else {
		for _, index := range k.parts {
			part(state, index).Set(part(fresh, index))
		}
	}
	if k.prepare != nil {
		k.prepare(state) // What this does to stored fields is a change, to be saved like any other.
	}
	return loaded, nil
}

// decode is load for a caller that will not save the state.
func (k *kind) decode(from saved, state any) error {
	_, err := k.load(from, state)
	return err
}

// read fills a state whose stored fields are zero.
func (k *kind) read(from saved, state any) (image, error) {
	v, err := k.current(from)
	if err != nil {
		return image{}, err
	}
	if err := kqml.Unmarshal(v, state); err != nil {
		return image{}, fault.Errorf(object.ErrFailed, "the saved state does not fit a %s, which needs a migration: %v", k.name(), withoutValues(err))
	}
	k.shape.MakeMaps(reflect.ValueOf(state).Elem())

	// A state that cannot be written again may still be mended. Until then it has
	// no known text, and capture reports why.
	known, _ := marshal(state)
	if known.String() == from.text {
		return image{saved: from, known: from.text}, nil
	}
	loaded := image{saved: from, known: known.String()}
	// Raising the version drops unknown fields.
	if from.version < k.version {
		return loaded, nil
	}
	loaded.hasUnknown = k.shape.Unknown(v) != ""

	// Such an object answers before it saves, when it would be too late to refuse.
	if loaded.hasUnknown && !k.durable {
		if nested := k.shape.NestedUnknown(v); nested != "" {
			return image{}, k.wouldDrop(nested)
		}
	}
	return loaded, nil
}

// current returns a saved state in the form of this version.
func (k *kind) current(from saved) (kqml.Value, error) {
	if from.version > k.version {
		return kqml.Value{}, fault.Errorf(ErrNewer, "the state has version %d, from a newer program; this one reads a %s up to version %d", from.version, k.name(), k.version)
	}
	v, err := kqml.Parse(from.text)
	if err == nil && from.version < k.version && k.migrate != nil {
		v, err = k.migrate(uint(from.version), v)
	}
	if err != nil {
		return v, fault.Errorf(object.ErrFailed, "cannot bring a %s from version %d to %d: %v", k.name(), from.version, k.version, err)
	}
	return v, nil
}

// capture returns the image of state, which is last itself if nothing has changed.
func (k *kind) capture(state any, last image) (image, error) {
	now, err := k.encode(state)
	if err != nil || now.text == last.known {
		return last, err
	}
	if !last.hasUnknown {
		return image{saved: now, known: now.text}, nil
	}
	whole, err := k.withUnknown(now.text, last)
	if err != nil {
		return last, err
	}
	return image{saved: whole, known: now.text, hasUnknown: true}, nil
}

// withUnknown adds the unknown fields of last to the text of a changed state.
func (k *kind) withUnknown(text string, last image) (_ saved, err error) {
	defer contained(&err)
	change := shape.Change{Stored: kqml.MustParse(last.saved.text), After: kqml.MustParse(text)}
	if last.known != "" {
		change.Before = kqml.MustParse(last.known)
	}
	whole, dropped := k.shape.Keep(change)
	if dropped != "" {
		return saved{}, k.wouldDrop(dropped)
	}
	return k.bounded(whole.String())
}

func (k *kind) wouldDrop(field string) error {
	return fault.Errorf(ErrNewer, "a change to this %s would drop the stored field %.200s, which this program does not know; "+
		"run a program that does, or raise the kind's Version to drop it", k.name(), field)
}

// encode returns the text of what this program knows of a state.
func (k *kind) encode(state any) (_ saved, err error) {
	defer contained(&err)
	v, err := marshal(state)
	if err != nil {
		return saved{}, fault.Errorf(object.ErrFailed, "the state of a %s cannot be saved: %v", k.name(), withoutKeys(err))
	}
	return k.bounded(v.String())
}

func (k *kind) bounded(text string) (saved, error) {
	if len(text) > maxState {
		return saved{}, fault.Errorf(object.ErrLimit, "the state of a %s cannot be saved: it has %d bytes, and the limit is %d", k.name(), len(text), maxState)
	}
	return saved{k.version, text}, nil
}

// marshal returns a text that reads back as an equal state.
func marshal(state any) (kqml.Value, error) {
	// A record is known to read what it writes, and is spared the trial.
	if record, ok := state.(*object.Properties); ok && record != nil {
		text, err := record.MarshalKQML()
		if err != nil {
			return text, err
		}
		state = text
	}
	return kqml.Marshal(exact.Form{Value: state})
}

// contained turns a panic in a kind's own code into an error.
func contained(err *error) {
	if cause := recover(); cause != nil {
		*err = fault.Errorf(object.ErrPanic, "saving or loading a state panicked: %v", cause)
	}
}

var subscripts = regexp.MustCompile(`(?s)\[.*\]`)

// withoutKeys takes the keys of maps out of an error's path. They are part of the
// state, which whoever gets the error may not be allowed to see.
func withoutKeys(err error) error {
	field, ok := errors.AsType[*kqml.FieldError](err)
	if !ok {
		return err
	}
	return &kqml.FieldError{Path: subscripts.ReplaceAllString(field.Path, "[]"), Err: field.Err}
}

// withoutValues says where unmarshalling failed, without the text that it quotes.
func withoutValues(err error) error {
	where := "a field"
	if field, ok := errors.AsType[*kqml.FieldError](withoutKeys(err)); ok {
		where = field.Path
	}
	return fmt.Errorf("%s is unknown, missing or has the wrong form", where)
}
