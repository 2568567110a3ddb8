package object

import (
	"cmp"
	"encoding"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/shape"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
)

// This file answers (describe NAME). Package subprotocol reads the answer.

const describe = "describe"

type (
	description struct {
		Name       kqml.Symbol
		Doc        string `kqml:",omitempty"`
		Operations []describedMember
		Property   kqml.Symbol   `kqml:",omitempty"`
		States     []kqml.Symbol `kqml:",omitempty"`

		// Only property access has these, which are about the object itself.
		Kind       kqml.Symbol         `kqml:",omitempty"`
		Unlisted   bool                `kqml:",omitempty"`
		Properties []describedProperty `kqml:",omitempty"`
		Secrets    []kqml.Symbol       `kqml:",omitempty"`
	}
	describedProperty struct {
		Name     kqml.Symbol
		Type     kqml.Value
		Writable bool `kqml:",omitempty"`
	}
	describedMember struct {
		Name, Verb kqml.Symbol
		Doc        string           `kqml:",omitempty"`
		Arguments  []describedField `kqml:",omitempty"`
		Positional bool             `kqml:",omitempty"`
		Result     kqml.Value       `kqml:",omitempty"`
		Steps      []describedStep  `kqml:",omitempty"`
		Secrets    []kqml.Symbol    `kqml:",omitempty"`
	}
	describedField struct {
		Name     kqml.Symbol
		Type     kqml.Value
		Required bool   `kqml:",omitempty"`
		Doc      string `kqml:",omitempty"`
	}
	describedStep struct{ From, To kqml.Symbol }
)

var describedProperties = description{Name: propertyAccess, Doc: "Every object's properties.", Operations: []describedMember{{
	Name: "get", Verb: kqml.AskOne, Doc: "Reads a property, or all of them.", Positional: true, Result: typeList(kqml.Word("any")),
	Arguments: []describedField{{Name: "property", Type: kqml.Word("symbol")}},
}, {
	Name: "set", Verb: kqml.Achieve, Doc: "Changes a property.", Positional: true, Result: typeList(kqml.Word("any")),
	Arguments: []describedField{{Name: "property", Type: kqml.Word("symbol"), Required: true}, {Name: "value", Type: kqml.Word("any"), Required: true}},
}}}

// isDescribe reports whether r asks for a description. An object's own operation of
// that name, or its default handler, keeps all that names none of its subprotocols.
func (c *class) isDescribe(o *Object, env *envelope.Envelope, operation kqml.Value) bool {
	if len(operation.String()) != len(describe) || !operation.Is(describe) || env.Content.Len() > 2 || !asksForValue(env.Verb) {
		return false
	}
	name := env.Content.At(1)
	if name.IsZero() {
		return c.operations[describe] == nil || env.Ontology.Is(propertyAccess)
	}
	return o.Speaks(name.Text()) || c.fallback == nil || o.core().IsResident()
}

// describe answers anyone who may use any operation of the object.
func (c *class) describe(r *core.Request) error {
	object := r.Object().Name()
	if r.IsGuarded() {
		if p := r.Principal(); p == nil || !p.MayReach(object) {
			return r.Permit(propertyAccess, describe)
		}
	}
	all := c.descriptions()
	name := r.Envelope().Content.At(1)
	if name.IsZero() {
		return r.Answer(&all)
	}
	if i := slices.IndexFunc(all, func(d description) bool { return strings.EqualFold(string(d.Name), name.Text()) }); i >= 0 {
		return r.Answer(&all[i])
	}
	return ErrSorry.errorf("%s does not speak %s; it speaks %v", object, failure.Brief(name), c.subprotocols)
}

func (c *class) descriptions() []description {
	all := []description{c.describeProperties()}
	for _, s := range c.kind.subprotocols {
		all = append(all, s.description())
	}
	return all
}

// describeProperties knows those that are fields of the state, and leaves out the secret ones.
func (c *class) describeProperties() description {
	d := describedProperties
	d.Kind = kqml.Symbol(c.kind.name)
	d.Unlisted = c.kind.unlisted
	for _, f := range c.properties {
		if !f.Has(shape.SecretOption) {
			d.Properties = append(d.Properties, describedProperty{kqml.Symbol(f.Name), typeOf(f.Type, nil), !f.Has("readonly")})
			d.Secrets = append(d.Secrets, secretsIn(f.Type)...)
		}
	}
	return d
}

func secretsIn(t reflect.Type) (names []kqml.Symbol) {
	for _, name := range shape.SecretNames(t) {
		names = append(names, kqml.Symbol(name))
	}
	return names
}

func (s *Subprotocol) description() description {
	d := description{Name: kqml.Symbol(s.name), Doc: s.doc, Property: kqml.Symbol(s.property)}
	for _, state := range s.states {
		d.States = append(d.States, kqml.Symbol(state))
	}
	for _, m := range s.members {
		if !m.private {
			d.Operations = append(d.Operations, m.description())
		}
	}
	return d
}

func (m *member) description() describedMember {
	d := describedMember{Name: kqml.Symbol(m.name), Verb: kqml.Symbol(m.verb.String()), Doc: m.doc, Positional: m.performative}
	switch {
	case m.signature != nil:
		d.Arguments = m.signature.Arguments
	case m.verb == envelope.Subscribe:
		d.Result = typeOf(m.args, nil)
		d.Secrets = secretsIn(m.args)
	case m.performative:
		d.Arguments = []describedField{{Name: "content", Type: typeOf(m.args, nil), Required: true}}
	default:
		all, _ := fields.Of(m.args) // The declaration has been checked.
		for _, f := range all {
			d.Arguments = append(d.Arguments, describedField{kqml.Symbol(f.Name), typeOf(f.Type, nil), f.Has("required"), m.args.FieldByIndex(f.Index).Tag.Get("doc")})
		}
	}
	if m.verb != envelope.Subscribe && m.verb != envelope.Tell {
		d.Result = typeOf(m.result, nil)
		d.Secrets = secretsIn(m.result)
	}
	if m.signature != nil {
		d.Result = cmp.Or(m.signature.Result, d.Result)
	}
	for _, s := range m.steps {
		d.Steps = append(d.Steps, describedStep{kqml.Symbol(s.from), kqml.Symbol(s.to)})
	}
	return d
}

var typeNames = map[reflect.Type]string{
	reflect.TypeFor[kqml.Value](): "any", reflect.TypeFor[kqml.Symbol](): "symbol", reflect.TypeFor[kqml.Message](): "message",
	reflect.TypeFor[kqml.Pattern](): "pattern", reflect.TypeFor[time.Duration](): "duration", reflect.TypeFor[time.Time](): "time",
	reflect.TypeFor[[]byte](): "bytes",
}

func typeList(of kqml.Value) kqml.Value { return kqml.List(kqml.Word("list"), of) }

// typeOf names the form in which [kqml.Marshal] writes a type. Where a type holds
// itself, and where it chooses its own form, that is any.
func typeOf(t reflect.Type, enclosing []reflect.Type) kqml.Value {
	of := func(inner reflect.Type) kqml.Value { return typeOf(inner, append(enclosing, t)) }
	switch zero := reflect.Zero(t); {
	case typeNames[t] != "":
		return kqml.Word(typeNames[t])
	case slices.Contains(enclosing, t), reflect.PointerTo(t).Implements(reflect.TypeFor[kqml.Marshaler]()):
	case t.Kind() == reflect.String, reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return kqml.Word("string")
	case t.Kind() == reflect.Bool:
		return kqml.Word("boolean")
	case zero.CanInt(), zero.CanUint():
		return kqml.Word("integer")
	case zero.CanFloat():
		return kqml.Word("number")
	case t.Kind() == reflect.Pointer:
		return kqml.List(kqml.Word("optional"), of(t.Elem()))
	case t.Kind() == reflect.Slice && t.Elem() == reflect.TypeFor[byte]():
		return kqml.Word("bytes")
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Array:
		return typeList(of(t.Elem()))
	case t.Kind() == reflect.Map:
		return kqml.List(kqml.Word("map"), of(t.Key()), of(t.Elem()))
	case t.Kind() == reflect.Struct:
		record := []kqml.Value{kqml.Word("record")}
		all, _ := fields.Of(t) // Marshalling reports any error.
		for _, f := range all {
			record = append(record, kqml.Word(":"+f.Name), of(f.Type))
		}
		return kqml.List(record...)
	}
	return kqml.Word("any")
}
