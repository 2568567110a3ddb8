package object

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/shape"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
)

// A class is a kind worked out for one type of state. It is only read.
type class struct {
	kind          *kind
	subprotocols  []kqml.Symbol
	properties    []fields.Field
	operations    map[string][]*handler // The key is the folded name.
	direct        []*handler            // These take a call without text.
	performatives []*handler
	events        []*member
	machines      []machine
	fallback      *handler
	secretNames   []string
}

// ClassOf works the kind out for a type of state, once.
func (k *kind) ClassOf(state reflect.Type) (*core.Class, error) {
	c, ok := k.classes.Load(state)
	if !ok {
		made, err := newCoreClass(k, state)
		if err != nil {
			return nil, fmt.Errorf("kind %s: %w", k.name, err)
		}
		c, _ = k.classes.LoadOrStore(state, made)
	}
	return c.(*core.Class), nil
}

func newCoreClass(k *kind, state reflect.Type) (*core.Class, error) {
	c, err := newClass(k, state)
	if err != nil {
		return nil, err
	}
	made := &core.Class{
		Kind:         k.name,
		Unlisted:     k.unlisted,
		OwnGoroutine: k.ownGoroutine,
		HasHandlers:  len(k.handlers) > 0,
		HasDefault:   c.fallback != nil,
		Interceptors: coreInterceptors(k.interceptors),
		Behavior:     c,
	}
	if k.router != nil {
		receiver := receiverIn(state, k.router.takes)
		if receiver == nil {
			return nil, fmt.Errorf("its router takes a %v, which a %v neither is nor embeds", k.router.takes, state)
		}
		made.Router = func(r *core.Request) bool { return k.router.route(receiver(r.Object().State()), (*Request)(r)) }
	}
	return made, nil
}

func newClass(k *kind, state reflect.Type) (*class, error) {
	// A package-level kind may have been made before all members were declared.
	err := k.checkComplete()
	if err != nil {
		return nil, err
	}
	c := &class{
		kind:         k,
		subprotocols: []kqml.Symbol{propertyAccess},
		operations:   map[string][]*handler{},
	}
	if c.properties, err = taggedFields(state.Elem()); err != nil {
		return nil, err
	}
	for _, f := range c.properties {
		if f.Has(shape.SecretOption) {
			c.secretNames = append(c.secretNames, f.Name)
		}
		c.secretNames = append(c.secretNames, shape.SecretNames(f.Type)...)
	}
	for _, s := range k.subprotocols {
		c.subprotocols = append(c.subprotocols, kqml.Symbol(s.name))
		if s.states != nil {
			if err := c.addMachine(s); err != nil {
				return nil, err
			}
		}
		for _, m := range s.members {
			if m.verb == envelope.Subscribe {
				c.events = append(c.events, m)
			}
		}
	}
	for _, h := range k.handlers {
		h.receiver = receiverIn(state, h.takes)
		if h.receiver == nil {
			return nil, fmt.Errorf("its handlers take a %v, which a %v neither is nor embeds", h.takes, state)
		}
		c.add(&h)
	}
	return c, nil
}

func (c *class) add(h *handler) {
	if h.member == nil {
		c.fallback = h
		return
	}
	if name := fold.Case(h.member.name); h.member.performative {
		c.performatives = append(c.performatives, h)
	} else {
		c.operations[name] = append(c.operations[name], h)
	}
	// The handler of an operation with a signature must get the text, with the name.
	if h.direct != nil && !h.member.private && h.member.signature == nil {
		c.direct = append(c.direct, h)
	}
}

// SecretNames returns the names of the fields that are tagged secret, at any depth.
func (c *class) SecretNames() []string { return c.secretNames }

// IsPublicField reports whether a property is a field of the state that is not secret.
func (c *class) IsPublicField(property string) bool {
	return slices.ContainsFunc(c.properties, func(f fields.Field) bool {
		return strings.EqualFold(f.Name, property) && !f.Has(shape.SecretOption)
	})
}

// directHandler searches, as kinds have too few operations for a map to pay.
func (c *class) directHandler(m *member) *handler {
	for _, h := range c.direct {
		if h.member == m {
			return h
		}
	}
	return nil
}

// receiverIn returns a function that finds a value of type want in a state, or
// nil if there is none.
func receiverIn(state, want reflect.Type) func(any) any {
	if want == nil || state.AssignableTo(want) {
		return func(state any) any { return state }
	}
	for _, f := range reflect.VisibleFields(state.Elem()) {
		switch {
		case !f.Anonymous:
		case reflect.PointerTo(f.Type) == want:
			return func(state any) any { // NewAt, as the embedded type may be unexported
				return reflect.NewAt(f.Type, reflect.ValueOf(state).Elem().FieldByIndex(f.Index).Addr().UnsafePointer()).Interface()
			}
		case f.Type == want && want.Kind() == reflect.Pointer:
			return func(state any) any {
				return reflect.NewAt(want.Elem(), reflect.ValueOf(state).Elem().FieldByIndex(f.Index).UnsafePointer()).Interface()
			}
		}
	}
	return nil
}
