package exposure

import (
	"context"
	"encoding/json"
	"iter"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/internal/jsonmap"
)

// This file reads, sets and watches properties. It hides all that monitoring does.

var getAll = kqml.NewMessage(kqml.AskOne, kqml.List(kqml.Word("get")))

func ofProperties(m kqml.Message) kqml.Message {
	return m.With(kqml.Ontology, kqml.Word(envelope.PropertyAccess))
}

func (t *Target) checkHasProperties() error {
	if t.Properties == nil {
		return fault.Errorf(object.ErrUnknownProperty, "%s is an agent, and has no properties", t.Address)
	}
	return nil
}

// Get gives an object of all the properties.
func (t *Target) Get(ctx context.Context, caller Caller) (json.RawMessage, error) {
	if err := t.checkHasProperties(); err != nil {
		return nil, err
	}
	reply, err := t.shadow.Ask(caller.onBehalf(ctx, t.catalog.exe), ofProperties(getAll))
	if err != nil {
		return nil, err
	}
	return t.shown(reply.Content())
}

// shown takes ((name value) ...).
func (t *Target) shown(pairs kqml.Value) (json.RawMessage, error) {
	all := map[string]json.RawMessage{}
	for pair := range pairs.Items() {
		name := pair.At(0).Text()
		if name == "subprotocols" || observe.IsCredential(name) {
			continue
		}
		value := observe.RedactValue(name, pair.At(1), t.secrets...)
		text, err := t.typeOf(name).ToJSON(value)
		if err != nil { // A placeholder has taken the place of a number, say.
			text, err = jsonmap.AnyType.ToJSON(value)
		}
		if err != nil {
			return nil, fault.Errorf(object.ErrFailed, "property %s: %v", name, err)
		}
		if string(text) != "null" || t.typeOf(name).Kind != jsonmap.Optional {
			all[name] = text
		}
	}
	return json.Marshal(all)
}

func (t *Target) typeOf(property string) *jsonmap.Type {
	if f := t.Properties.Field(property); f != nil {
		return f.Type
	}
	return jsonmap.AnyType
}

// Set changes one property, if setting is exposed.
func (t *Target) Set(ctx context.Context, caller Caller, property string, value any) error {
	if !t.MaySet {
		return fault.Errorf(object.ErrUnknownOperation, "setting the properties of %s is not exposed", t.Address)
	}
	if !fields.IsName(property) {
		return fault.Errorf(object.ErrUnknownProperty, "%s has no property %q", t.Address, clip.Text(property, 80))
	}
	one := &jsonmap.Type{Kind: jsonmap.Record, Fields: []jsonmap.Field{{Name: "value", JSONName: property, Type: t.typeOf(property), Required: true}}}
	given, err := toKQML(one, map[string]any{property: value})
	if err != nil {
		return err
	}
	if observe.HasPlaceholder(given) {
		return &BadArgument{property, property + ": it has the placeholder of something hidden, which would replace that"}
	}
	m := kqml.NewMessage(kqml.Achieve, kqml.List(kqml.Word(setting), kqml.Word(property), given.At(1)))
	_, err = t.shadow.Ask(caller.onBehalf(ctx, t.catalog.exe), ofProperties(m))
	return err
}

// Watch yields what Get gives, now and after each change. See [Target.follow].
func (t *Target) Watch(ctx context.Context, caller Caller) (iter.Seq2[json.RawMessage, error], error) {
	if err := t.checkHasProperties(); err != nil {
		return nil, err
	}
	last := ""
	showChange := func(pairs kqml.Value) (json.RawMessage, error) {
		shown, err := t.shown(pairs)
		if err != nil || string(shown) == last { // Only something hidden has changed.
			return nil, err
		}
		last = string(shown)
		return shown, nil
	}
	return t.follow(ctx, caller, ofProperties(kqml.NewMessage(kqml.Subscribe, getAll.Value())), showChange)
}
