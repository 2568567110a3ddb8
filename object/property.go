package object

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/fields"
	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/kqml"
)

const (
	propertyAccess       = "property-access"
	subprotocolsProperty = "subprotocols"
	secretOption         = "secret"
)

// Access says what others may do with a property. A struct field is writable
// unless its tag says otherwise: `kqml:"total,readonly"`, `kqml:"pin,secret"`.
type Access uint8

// The levels of access.
const (
	ReadOnly Access = iota
	Writable
	Secret // it can be set, and no message reads it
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
	tagged := slices.DeleteFunc(all, func(f fields.Field) bool { return !f.Tagged })
	if slices.ContainsFunc(tagged, func(f fields.Field) bool { return strings.EqualFold(f.Name, subprotocolsProperty) }) {
		return nil, fmt.Errorf("%v: every object already has a property named %s", state, subprotocolsProperty)
	}
	return tagged, err
}

// AddProperty makes the variable that pointer points to a property of this one
// object. Like the rest of the state, it then belongs to the object. A
// [kqml.Value] variable takes any value.
func (o *Object) AddProperty(ctx context.Context, name string, pointer any, access Access) error {
	if err := checkName("a property", name); err != nil {
		return err
	}
	p := reflect.ValueOf(pointer)
	if p.Kind() != reflect.Pointer || p.IsNil() {
		return fmt.Errorf("property %s needs a pointer to its variable, not a %T", name, pointer)
	}
	return o.Do(ctx, func(context.Context) error {
		if _, err := o.property(kqml.Word(name)); err == nil {
			return ErrNameTaken.errorf("%s already has a property named %s", o.name, name)
		}
		added := property{name, p.Elem(), access != ReadOnly, access == Secret}
		if _, err := added.read(); err != nil {
			return err
		}
		o.extra().added = append(o.extra().added, added)
		return nil
	})
}

// properties yields the object's properties: fields, added ones, subprotocols.
func (o *Object) properties(yield func(property) bool) {
	for _, m := range o.class.machines {
		m.current(o) // so that no state shows as empty
	}
	state := reflect.ValueOf(o.state).Elem()
	for _, f := range o.class.properties {
		p := property{f.Name, fields.Reach(state, f.Index, false), !f.Has("readonly"), f.Has(secretOption)}
		if p.variable.IsValid() && !yield(p) {
			return
		}
	}
	if loose, ok := o.state.(interface{ loose() []namedValue }); ok {
		for i, list := 0, loose.loose(); i < len(list); i++ {
			if !yield(property{name: list[i].name, variable: reflect.ValueOf(&list[i].value).Elem(), writable: true}) {
				return
			}
		}
	}
	if x := o.extras.Load(); x != nil {
		for _, p := range x.added {
			if !yield(p) {
				return
			}
		}
	}
	yield(property{subprotocolsProperty, reflect.ValueOf(&o.class.subprotocols).Elem(), false, false})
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
	return property{}, ErrUnknownProperty.errorf("%s has no property %s; it has %s", o.name, brief(name), strings.Join(names, ", "))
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
		if p.secret || observe.IsCredential(p.name) { // err quotes the value
			return ErrBadArgument.errorf("property %s: the value is not a %v", p.name, p.variable.Type())
		}
		return ErrBadArgument.errorf("property %s: %v", p.name, discreet(err))
	}
	p.variable.Set(fresh.Elem())
	return nil
}

// get answers (get name), or (get) if name is the zero Value.
func (o *Object) get(name kqml.Value) (kqml.Value, error) {
	if !name.IsZero() {
		p, err := o.property(name)
		if err != nil {
			return kqml.Value{}, err
		}
		if p.secret {
			return kqml.Value{}, ErrDenied.errorf("property %s is secret", p.name)
		}
		return p.read()
	}
	var pairs []kqml.Value
	for p := range o.properties {
		if p.secret {
			continue
		}
		pair, err := p.read()
		if err != nil {
			return pair, err
		}
		pairs = append(pairs, pair)
	}
	return kqml.List(pairs...), nil
}

// isPropertyAccess reports whether r is a get or set of properties. Another
// subprotocol's operation of either name is told apart by its keywords or by
// :ontology.
func isPropertyAccess(r *Request, operation kqml.Value) bool {
	if len(operation.String()) != len("get") || !r.within(propertyAccess) {
		return false
	}
	get := operation.Is("get") && (r.verb == verbAskOne || r.verb == verbAskAll || r.verb == verbRequest)
	set := operation.Is("set") && (r.verb == verbAchieve || r.verb == verbRequest)
	shared := r.job.object.class.operations[fold(operation.String())] != nil && r.ontology.IsZero()
	return (get || set) && (!shared || !strings.HasPrefix(r.content.At(1).String(), ":"))
}

func (o *Object) accessProperty(r *Request, operation kqml.Value) error {
	name, set := r.content.At(1), operation.Is("set")
	if n := r.content.Len(); set && n != 3 || !set && n > 2 {
		return ErrBadArgument.errorf("write (get), (get NAME) or (set NAME VALUE), not %s with %d arguments", operation, n-1)
	}
	if set {
		p, err := o.property(name)
		if err == nil {
			err = p.write(r.content.At(2))
		}
		if err != nil {
			return err
		}
		if p.secret {
			return r.answer(new(kqml.List(kqml.Word(p.name), observe.Hidden)))
		}
	}
	content, err := o.get(name)
	if err != nil {
		return err
	}
	return r.answer(&content)
}

func propertyMessage(verb string, content ...kqml.Value) kqml.Message {
	return kqml.NewMessage(verb, kqml.List(content...))
}

func readProperty[T any](a answer) (value T, err error) {
	if a.content.Len() != 2 {
		return value, ErrFailed.errorf("expected (NAME VALUE) as the answer, found %s", brief(a.message.Value()))
	}
	if err := kqml.Unmarshal(a.content.At(1), &value); err != nil {
		return value, ErrFailed.errorf("property %s: %v", brief(a.content.At(0)), err)
	}
	return value, nil
}

// Get reads a property. T may be [kqml.Value], to take any value.
func Get[T any](ctx context.Context, from *Shadow, name string) (value T, err error) {
	a, err := from.ask(ctx, outgoing{message: propertyMessage(kqml.AskOne, kqml.Word("get"), kqml.Word(name))})
	if err != nil {
		return value, err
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
