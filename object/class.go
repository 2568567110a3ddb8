package object

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/fields"
	"github.com/bondkqml/bond/kqml"
)

// A class is a kind worked out for one type of state. It is only read.
type class struct {
	kind          *Kind
	subprotocols  []kqml.Symbol
	properties    []fields.Field
	operations    map[string][]*handler // by folded name
	direct        []*handler            // those that take a call without text
	performatives []*handler
	events        []*member
	machines      []machine
	fallback      *handler
	router        func(*Request) bool
}

func (k *Kind) class(state reflect.Type) (*class, error) {
	c, ok := k.classes.Load(state)
	if !ok {
		made, err := newClass(k, state)
		if err != nil {
			return nil, fmt.Errorf("kind %s: %w", k.name, err)
		}
		c, _ = k.classes.LoadOrStore(state, made)
	}
	return c.(*class), nil
}

func newClass(k *Kind, state reflect.Type) (*class, error) {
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
	for _, s := range k.subprotocols {
		c.subprotocols = append(c.subprotocols, kqml.Symbol(s.name))
		if s.states != nil {
			if err := c.addMachine(s); err != nil {
				return nil, err
			}
		}
		for _, m := range s.members {
			if m.verb == verbSubscribe {
				c.events = append(c.events, m)
			}
		}
	}
	for _, h := range k.handlers {
		if h.receiver = receiverIn(state, h.takes); h.receiver == nil {
			return nil, fmt.Errorf("its handlers take a %v, which a %v neither is nor embeds", h.takes, state)
		}
		c.add(&h)
	}
	if k.routes {
		receiver, route := receiverIn(state, k.router.takes), k.router.direct.(func(any, *Request) bool)
		if receiver == nil {
			return nil, fmt.Errorf("its router takes a %v, which a %v neither is nor embeds", k.router.takes, state)
		}
		c.router = func(r *Request) bool { return route(receiver(r.job.object.state), r) }
	}
	return c, nil
}

func (c *class) add(h *handler) {
	if h.member == nil {
		c.fallback = h
		return
	}
	if name := fold(h.member.name); h.member.performative {
		c.performatives = append(c.performatives, h)
	} else {
		c.operations[name] = append(c.operations[name], h)
	}
	if h.direct != nil && h.member.sizer != nil {
		h.anonymous.handler = h
		c.direct = append(c.direct, h)
	}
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

// dispatch hands a request to whatever claims it.
func (c *class) dispatch(r *Request) error {
	o, name := r.job.object, r.content.At(0)
	var h *handler
	var err error
	switch {
	case r.verb.steers() && o.exe.conversations.steer(r):
		return nil
	case c.router != nil && !r.job.is(jobRouted) && r.mayRoute() && c.router(r):
		return nil
	case r.isReply():
	case r.verb == verbSubscribe:
		if claimed, err := o.subscribe(r); claimed {
			return err
		}
	case r.verb == verbStandby || r.verb == verbGenerator:
		name = r.unwrap()
		if h, err = c.operation(r, name); err != nil {
			return err
		}
	case isPropertyAccess(r, name):
		if err := r.permit(propertyAccess, name.Text()); err != nil {
			return err
		}
		return o.accessProperty(r, name)
	case isDescribe(r, name):
		return o.describe(r)
	default:
		if h, err = c.operation(r, name); err != nil {
			return err
		}
	}
	if h != nil {
		err = r.permit(h.member.subprotocol.name, h.member.name)
	} else {
		h, err = c.fallback, r.permitUnclaimed(c)
	}
	if err != nil {
		return err
	}
	if h == nil {
		o.exe.unclaimed(r, c.explain(r, name))
		return nil
	}
	return h.serve(h.receiver(o.state), r)
}

// operation returns the handler that r asks for, or nil.
func (c *class) operation(r *Request, name kqml.Value) (found *handler, err error) {
	named, ok := c.operations[name.String()]
	if !ok {
		named = c.operations[fold(name.String())]
	}
	for _, h := range named {
		if !r.verb.reaches(h.member.verb) || !r.within(h.member.subprotocol.name) {
			continue
		}
		if found != nil {
			return nil, ambiguous(found.member, h.member)
		}
		found = h
	}
	if found == nil && c.performatives != nil {
		return c.performative(r, name)
	}
	return found, nil
}

// performative is operation for a request that no named operation claims.
func (c *class) performative(r *Request, name kqml.Value) (found *handler, err error) {
	v := r.verb
	if v == verbRequest && r.content.Len() == 2 {
		v = verbOf(name.String())
	}
	for _, h := range c.performatives {
		if v == verbRequest || !v.reaches(h.member.verb) || !r.within(h.member.subprotocol.name) {
			continue
		} else if found != nil {
			return nil, ambiguous(found.member, h.member)
		}
		found = h
	}
	if found != nil && r.verb == verbRequest {
		r.content = r.content.At(1)
	}
	return found, nil
}

func ambiguous(a, b *member) error {
	return ErrUnknownOperation.errorf("%s is in both %s and %s: choose one with :ontology", a.name, a.subprotocol.name, b.subprotocol.name)
}

// explain says why nothing claimed r.
func (c *class) explain(r *Request, name kqml.Value) *Error {
	object, refuse := r.job.object.name, ErrUnknownOperation.errorf
	switch {
	case r.isReply():
		return refuse("%s was not waiting for this %s", object, r.message.Verb())
	case !slices.ContainsFunc(c.subprotocols, func(s kqml.Symbol) bool { return r.within(string(s)) }):
		return refuse("%s does not speak %s; it speaks %v", object, brief(r.ontology), c.subprotocols)
	case name.Kind() != kqml.KindWord:
		return refuse("%s needs a :content of the form (operation :key value ...)", object)
	case r.verb == verbSubscribe:
		return refuse("%s has no event %s; for a property, subscribe to (ask-one :content (get NAME))", object, brief(name))
	}
	if i := slices.IndexFunc(c.performatives, func(h *handler) bool { return name.Is(h.member.name) }); i >= 0 {
		return refuse("%s takes (%s :content X), or (request :content (%[2]s X))", object, c.performatives[i].member.name)
	}
	verbs := map[string]verb{"get": verbAskOne, "set": verbAchieve}
	known := []string{"get", "set"}
	for _, h := range c.kind.handlers {
		if h.member != nil && r.within(h.member.subprotocol.name) {
			verbs[fold(h.member.name)], known = h.member.verb, append(known, h.member.name)
		}
	}
	if v, ok := verbs[fold(name.String())]; ok && !r.verb.reaches(v) {
		return refuse("%s takes %s as %s or request, not %s", object, name, v, clip(r.message.Verb(), 80))
	}
	return refuse("%s has no operation %s; it has %s", object, brief(name), strings.Join(known, ", "))
}
