package object

import (
	"encoding"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/fields"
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
	}
	describedMember struct {
		Name, Verb kqml.Symbol
		Doc        string           `kqml:",omitempty"`
		Arguments  []describedField `kqml:",omitempty"`
		Positional bool             `kqml:",omitempty"`
		Result     kqml.Value       `kqml:",omitempty"`
		Steps      []describedStep  `kqml:",omitempty"`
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
func isDescribe(r *Request, operation kqml.Value) bool {
	if len(operation.String()) != len(describe) || !operation.Is(describe) || r.content.Len() > 2 ||
		r.verb != verbAskOne && r.verb != verbAskAll && r.verb != verbRequest {
		return false
	}
	o, name := r.job.object, r.content.At(1)
	if name.IsZero() {
		return o.class.operations[describe] == nil || r.ontology.Is(propertyAccess)
	}
	return o.Speaks(name.Text()) || o.class.fallback == nil || o == o.exe.resident
}

func (o *Object) describe(r *Request) error {
	if r.guarded() {
		if p := r.principal(); p == nil || !p.MayReach(o.name) {
			return r.permit(propertyAccess, describe)
		}
	}
	all, name := o.class.descriptions(), r.content.At(1)
	if name.IsZero() {
		return r.answer(&all)
	} else if i := slices.IndexFunc(all, func(d description) bool { return strings.EqualFold(string(d.Name), name.Text()) }); i >= 0 {
		return r.answer(&all[i])
	}
	return ErrSorry.errorf("%s does not speak %s; it speaks %v", o.name, brief(name), o.class.subprotocols)
}

func (c *class) descriptions() []description {
	all := []description{describedProperties}
	for _, s := range c.kind.subprotocols {
		all = append(all, s.description())
	}
	return all
}

func (s *Subprotocol) description() description {
	d := description{Name: kqml.Symbol(s.name), Doc: s.doc, Property: kqml.Symbol(s.property)}
	for _, state := range s.states {
		d.States = append(d.States, kqml.Symbol(state))
	}
	for _, m := range s.members {
		d.Operations = append(d.Operations, m.description())
	}
	return d
}

func (m *member) description() describedMember {
	d := describedMember{Name: kqml.Symbol(m.name), Verb: kqml.Symbol(m.verb.String()), Doc: m.doc, Positional: m.performative}
	switch {
	case m.verb == verbSubscribe:
		d.Result = typeOf(m.args, nil)
	case m.performative:
		d.Arguments = []describedField{{Name: "content", Type: typeOf(m.args, nil), Required: true}}
	default:
		all, _ := fields.Of(m.args) // the declaration was checked
		for _, f := range all {
			d.Arguments = append(d.Arguments, describedField{kqml.Symbol(f.Name), typeOf(f.Type, nil), f.Has("required"), m.args.FieldByIndex(f.Index).Tag.Get("doc")})
		}
	}
	if m.verb != verbSubscribe && m.verb != verbTell {
		d.Result = typeOf(m.result, nil)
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
		all, _ := fields.Of(t) // marshalling reports it
		for _, f := range all {
			record = append(record, kqml.Word(":"+f.Name), of(f.Type))
		}
		return kqml.List(record...)
	}
	return kqml.Word("any")
}
