package checkpoint

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A Snapshot is the state of an object at one moment.
type Snapshot struct {
	Kind    kqml.Symbol `kqml:",required"`
	Version uint        `kqml:",omitempty"`
	State   kqml.Value  `kqml:",required"`

	// Partial says that State lacks more than secret properties: fields that are
	// not properties, or stored ones that the object's program does not know.
	// [Store.Add] refuses such a snapshot.
	Partial bool `kqml:",omitempty"`
}

func (s Snapshot) saved() saved { return saved{uint64(s.Version), s.State.Clone().String()} }

// snapshot parses text that this package has written.
func (s saved) snapshot(kind string) (Snapshot, error) {
	state, err := kqml.Parse(s.text)
	return Snapshot{Kind: kqml.Symbol(kind), Version: uint(s.version), State: state}, err
}

func snapshot(ctx context.Context, _ struct{}) (Snapshot, error) {
	e := entryOf(object.Self(ctx))
	now, err := e.kind.encode(e.object.State())
	if err != nil {
		return Snapshot{}, err
	}
	s, err := now.snapshot(e.kind.name())
	if err != nil {
		return Snapshot{}, err
	}
	s.State = e.kind.withoutSecrets(s.State)
	if !e.kind.accepted {
		s.State, s.Partial = e.kind.onlyProperties(s.State, e.object.State())
	}
	s.Partial = s.Partial || e.image.hasUnknown
	return s, nil
}

func isSecret(f fields.Field) bool { return f.Has("secret") }

// hasField reports whether the keyword names a field that passes the test.
func (k *kind) hasField(keyword string, test func(fields.Field) bool) bool {
	return slices.ContainsFunc(k.fields, func(f fields.Field) bool {
		return strings.EqualFold(f.Name, keyword[1:]) && test(f)
	})
}

func (k *kind) withoutSecrets(text kqml.Value) kqml.Value {
	if !slices.ContainsFunc(k.fields, isSecret) {
		return text
	}
	return filterParams(text, func(keyword string) bool { return !k.hasField(keyword, isSecret) })
}

// onlyProperties cuts the text of state down to what get would show. Whether that
// is partial goes by the type too, so that it says nothing of a hidden field's value.
func (k *kind) onlyProperties(text kqml.Value, state any) (shown kqml.Value, partial bool) {
	isProperty := func(f fields.Field) bool { return f.Property }
	loose := looseProperties(state)
	shown = filterParams(text, func(keyword string) bool {
		return loose[fold.Case(keyword)] || k.hasField(keyword, isProperty)
	})
	hasOthers := slices.ContainsFunc(k.fields, func(f fields.Field) bool { return !f.Property })
	return shown, hasOthers || shown != text
}

// looseProperties returns the folded keywords of the [object.Properties] that
// state is, or embeds.
func looseProperties(state any) map[string]bool {
	v := reflect.ValueOf(state).Elem()
	if f, found := v.Type().FieldByName("Properties"); found && f.Anonymous {
		v = reflect.Indirect(fields.Reach(v, f.Index, false))
	}
	if !v.IsValid() || v.Type() != reflect.TypeFor[object.Properties]() {
		return nil
	}
	text, _ := v.Addr().Interface().(*object.Properties).MarshalKQML() // Marshalling properties never fails.
	keywords := map[string]bool{}
	for keyword := range text.Params() {
		keywords[fold.Case(keyword)] = true
	}
	return keywords
}

func filterParams(text kqml.Value, keep func(keyword string) bool) kqml.Value {
	var items []kqml.Value
	for keyword, value := range text.Params() {
		if keep(keyword) {
			items = append(items, kqml.Word(keyword), value)
		}
	}
	return kqml.List(items...)
}
