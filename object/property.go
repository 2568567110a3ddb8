package object

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/core/shape"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
)

const (
	propertyAccess       = envelope.PropertyAccess
	subprotocolsProperty = "subprotocols"
)

// Access says what others may do with a property. A struct field that its tag
// names is writable, unless the tag says otherwise: `kqml:"total,readonly"`,
// `kqml:"pin,secret"`. A tag that only says how to write the field, such as
// `kqml:",omitempty"`, makes no property.
type Access uint8

// The levels of access.
const (
	ReadOnly Access = iota
	Writable
	Secret // It can be set, and no message reads it.
)

// A property is a named variable of an object.
type property struct {
	name     string
	variable reflect.Value
	writable bool
	secret   bool
}

func taggedFields(state reflect.Type) ([]fields.Field, error) {
	all, err := fields.Of(state)
	tagged := slices.DeleteFunc(all, func(f fields.Field) bool { return !f.Property })
	if slices.ContainsFunc(tagged, func(f fields.Field) bool { return strings.EqualFold(f.Name, subprotocolsProperty) }) {
		return nil, fmt.Errorf("%v: every object already has a property named %s", state, subprotocolsProperty)
	}
	return tagged, err
}

// AddProperty makes the variable that pointer points to a property of this one
// object. Like the rest of the state, it then belongs to the object. A
// [kqml.Value] variable takes any value.
func (o *Object) AddProperty(ctx context.Context, name string, pointer any, access Access) error {
	if err := names.Check("a property", name); err != nil {
		return err
	}
	p := reflect.ValueOf(pointer)
	if p.Kind() != reflect.Pointer || p.IsNil() {
		return fmt.Errorf("property %s needs a pointer to its variable, not a %T", name, pointer)
	}
	return o.Do(ctx, func(context.Context) error {
		if _, err := o.property(kqml.Word(name)); err == nil {
			return ErrNameTaken.errorf("%s already has a property named %s", o.Name(), name)
		}
		added := property{name, p.Elem(), access != ReadOnly, access == Secret}
		if _, err := added.read(); err != nil {
			return err
		}
		x := o.makeAdditions()
		x.properties = append(x.properties, added)
		return nil
	})
}

// properties yields the object's properties: fields, added ones, subprotocols.
func (o *Object) properties(yield func(property) bool) {
	c := o.class()
	state := reflect.ValueOf(o.State()).Elem()
	for _, f := range c.properties {
		p := property{f.Name, c.shown(f, fields.Reach(state, f.Index, false)), !f.Has("readonly"), f.Has(shape.SecretOption)}
		if p.variable.IsValid() && !yield(p) {
			return
		}
	}
	if loose, ok := o.State().(interface{ loose() []namedValue }); ok {
		for i, list := 0, loose.loose(); i < len(list); i++ {
			if !yield(property{name: list[i].name, variable: reflect.ValueOf(&list[i].value).Elem(), writable: true}) {
				return
			}
		}
	}
	if x := o.additions(); x != nil {
		for _, p := range x.properties {
			if !yield(p) {
				return
			}
		}
	}
	yield(property{subprotocolsProperty, reflect.ValueOf(&c.subprotocols).Elem(), false, false})
}

func (o *Object) property(name kqml.Value) (property, error) {
	var names []string
	for p := range o.properties {
		if strings.EqualFold(p.name, name.Text()) {
			return p, nil
		}
		if !p.secret {
			names = append(names, p.name)
		}
	}
	return property{}, ErrUnknownProperty.errorf("%s has no property %s; it has %s", o.Name(), failure.Brief(name), strings.Join(names, ", "))
}

// read returns (name value).
func (p property) read() (kqml.Value, error) {
	value, err := kqml.Marshal(p.variable.Addr().Interface())
	if err != nil {
		return kqml.Value{}, fmt.Errorf("property %s: %w", p.name, err)
	}
	return kqml.List(kqml.Word(p.name), value), nil
}

// write changes the variable wholly or not at all.
func (p property) write(value kqml.Value) error {
	if !p.writable {
		return ErrReadOnly.errorf("property %s is read-only", p.name)
	}
	fresh := reflect.New(p.variable.Type())
	if err := kqml.UnmarshalStrict(value, fresh.Interface()); err != nil {
		if p.secret || observe.IsCredential(p.name) { // The error would quote the value.
			return ErrBadArgument.errorf("property %s: the value is not a %v", p.name, p.variable.Type())
		}
		return ErrBadArgument.errorf("property %s: %v", p.name, redactError(err))
	}
	shape.Of(p.variable.Type()).MakeMaps(fresh.Elem()) // Handlers must be able to write to them.
	p.variable.Set(fresh.Elem())
	return nil
}

// get answers (get name), or (get) if name is the zero Value. The viewer is
// what [Object.viewer] gives.
func (o *Object) get(name kqml.Value, viewer *core.Request) (kqml.Value, error) {
	if !name.IsZero() {
		p, err := o.property(name)
		if err != nil {
			return kqml.Value{}, err
		}
		if p.secret {
			return kqml.Value{}, ErrDenied.errorf("property %s is secret", p.name)
		}
		return o.show(p, viewer)
	}
	var pairs []kqml.Value
	for p := range o.properties {
		if p.secret {
			continue
		}
		pair, err := o.show(p, viewer)
		if err != nil {
			return pair, err
		}
		pairs = append(pairs, pair)
	}
	return kqml.List(pairs...), nil
}

// isPropertyAccess reports whether a message is a get or set of properties. Another
// subprotocol's operation of either name is told apart by its keywords or by
// :ontology.
func (c *class) isPropertyAccess(env *envelope.Envelope, operation kqml.Value) bool {
	if len(operation.String()) != len("get") || !env.Within(propertyAccess) {
		return false
	}
	get := operation.Is("get") && asksForValue(env.Verb)
	set := operation.Is("set") && (env.Verb == envelope.Achieve || env.Verb == envelope.Request)
	shared := c.operations[fold.Case(operation.String())] != nil && env.Ontology.IsZero()
	return (get || set) && (!shared || !strings.HasPrefix(env.Content.At(1).String(), ":"))
}

func asksForValue(v envelope.Verb) bool {
	return v == envelope.AskOne || v == envelope.AskAll || v == envelope.Request
}

// serveProperty counts a get or set that has changed nothing as refused before its handler.
func (o *Object) serveProperty(r *core.Request, operation kqml.Value) error {
	if err := r.Permit(propertyAccess, operation.Text()); err != nil {
		return err
	}
	var content kqml.Value
	err := r.Job().Intercept(nil, func(context.Context) (err error) {
		content, err = o.accessProperty(r, operation)
		for _, refusal := range []Code{ErrUnknownProperty, ErrReadOnly, ErrBadArgument, ErrDenied} {
			if errors.Is(err, refusal) {
				return r.Job().RefuseBeforeHandler(err)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return r.Answer(&content)
}

// accessProperty returns the content of the answer.
func (o *Object) accessProperty(r *core.Request, operation kqml.Value) (kqml.Value, error) {
	args := r.Envelope().Content
	name := args.At(1)
	set := operation.Is("set")
	if n := args.Len(); set && n != 3 || !set && n > 2 {
		return kqml.Value{}, ErrBadArgument.errorf("write (get), (get NAME) or (set NAME VALUE), not %s with %d arguments", operation, n-1)
	}
	if set {
		p, err := o.property(name)
		if err == nil {
			err = p.write(args.At(2))
		}
		if err != nil {
			return kqml.Value{}, err
		}
		if p.secret {
			return kqml.List(kqml.Word(p.name), observe.Hidden), nil
		}
	}
	return o.get(name, o.viewer(r))
}

func propertyMessage(verb string, content ...kqml.Value) kqml.Message {
	return kqml.NewMessage(verb, kqml.List(content...))
}

func readProperty[T any](a slots.Answer) (value T, err error) {
	if a.Content.Len() != 2 {
		return value, ErrFailed.errorf("expected (NAME VALUE) as the answer, found %s", failure.Brief(a.Message.Value()))
	}
	if err := kqml.Unmarshal(a.Content.At(1), &value); err != nil {
		return value, ErrFailed.errorf("property %s: %v", failure.Brief(a.Content.At(0)), err)
	}
	return value, nil
}

// Get reads a property. T may be [kqml.Value], to take any value.
func Get[T any](ctx context.Context, from *Shadow, name string) (value T, err error) {
	a, err := from.core().Ask(ctx, propertyMessage(kqml.AskOne, kqml.Word("get"), kqml.Word(name)))
	if err != nil {
		return value, public(err)
	}
	return readProperty[T](a)
}

// Set writes a property, and returns when it has been written.
func Set(ctx context.Context, to *Shadow, name string, value any) error {
	v, err := kqml.Marshal(value)
	if err != nil {
		return ErrBadArgument.errorf("property %s: %v", name, err)
	}
	_, err = to.Ask(ctx, propertyMessage(kqml.Achieve, kqml.Word("set"), kqml.Word(name), v))
	return err
}

// Watch subscribes to a property. The slot yields its value now, and again
// after each handler that leaves it changed, until ctx ends or the slot is
// closed.
func Watch[T any](ctx context.Context, from *Shadow, name string) (*Slot[T], error) {
	question := propertyMessage(kqml.AskOne, kqml.Word("get"), kqml.Word(name))
	return subscribe(ctx, from, kqml.NewMessage(kqml.Subscribe, question.Value()), readProperty[T])
}
