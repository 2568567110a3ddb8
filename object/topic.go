package object

import (
	"cmp"
	"container/list"
	"context"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/kqml"
)

// additions are what one object has beyond its class. Only its own jobs touch them.
type additions struct {
	object     *Object
	properties []property
	topics     map[topicKey]*topic
}

// additions returns nil if the object has none.
func (o *Object) additions() *additions {
	a, _ := o.core().Additions().(*additions)
	return a
}

func (o *Object) makeAdditions() *additions {
	a := o.additions()
	if a == nil {
		a = &additions{object: o, topics: map[topicKey]*topic{}}
		o.core().SetAdditions(a)
	}
	return a
}

// HoldState is true with added properties, which are not stored.
func (a *additions) HoldState() bool { return len(a.properties) > 0 }

// A topicKey names what can be subscribed to: an event, one property, or, as
// the zero value, all properties.
type topicKey struct {
	event    *member
	property kqml.Value
	viewer   *core.Request // This is the only subscriber, where properties differ by who asks.
}

// A topic holds the subscribers of one key.
type topic struct {
	subscribers list.List  // Each is a *core.Request, and the oldest is first.
	last        kqml.Value // For properties, this is what was told last.
}

func (t *topic) tell(content kqml.Value, audience func(Principal) bool, trace tracing.Context) {
	for e := t.subscribers.Front(); e != nil; e = e.Next() {
		r := e.Value.(*core.Request)
		if audience == nil || audience(asPrincipal(r.Principal())) {
			r.TellTraced(content, trace)
		}
	}
}

// subscribe serves r if it subscribes to a property or a declared event.
func (o *Object) subscribe(r *core.Request) (claimed bool, err error) {
	key, claimed, err := o.topicOf(r.Envelope())
	if !claimed {
		return false, nil
	}
	subprotocol, operation := propertyAccess, "get"
	if key.event != nil {
		subprotocol, operation = key.event.subprotocol.name, key.event.name
	}
	if err := cmp.Or(r.Permit(subprotocol, operation), err); err != nil {
		return true, err
	}
	return true, r.Job().Intercept(nil, func(context.Context) error { return o.acceptSubscriber(r, key) })
}

func (o *Object) acceptSubscriber(r *core.Request, key topicKey) error {
	if key.event != nil {
		if err := o.makeAdditions().addSubscriber(r, key, kqml.Value{}); err != nil {
			return err
		}
		return r.Reply(kqml.NewMessage(kqml.Ready, r.Envelope().Content))
	}

	key.viewer = o.viewer(r)
	current, err := o.get(key.property, key.viewer)
	if err != nil {
		return err
	}
	if err := o.makeAdditions().addSubscriber(r, key, current); err != nil {
		return err
	}
	r.Tell(current)
	return nil
}

func (a *additions) addSubscriber(r *core.Request, key topicKey, current kqml.Value) error {
	t := a.topics[key]
	if t == nil {
		t = &topic{last: current}
	}
	var place *list.Element
	leave := func() {
		t.subscribers.Remove(place)
		if t.subscribers.Len() == 0 {
			delete(a.topics, key)
		}
	}
	if err := r.Subscribe(leave); err != nil {
		return err
	}
	a.topics[key] = t
	place = t.subscribers.PushBack(r)
	return nil
}

func (o *Object) topicOf(env *envelope.Envelope) (key topicKey, claimed bool, err error) {
	head := env.Content.At(0)
	if v := envelope.VerbOf(head.String()); v == envelope.AskOne || v == envelope.AskAll {
		query := env.Content.Get(kqml.Content)
		if !query.At(0).Is("get") || query.Len() > 2 || !env.Within(propertyAccess) {
			return key, false, nil
		}
		if name := query.At(1); !name.IsZero() {
			p, err := o.property(name)
			return topicKey{property: kqml.Word(p.name)}, true, err
		}
		return key, true, nil
	}
	for _, m := range o.class().events {
		if head.Is(m.name) && env.Within(m.subprotocol.name) {
			if key.event != nil {
				return key, true, ambiguous(key.event, m)
			}
			key.event = m
		}
	}
	if key.event != nil && env.Content.Len() > 1 {
		return key, true, ErrBadArgument.errorf("a subscription to (%s) takes no arguments", key.event.name)
	}
	return key, key.event != nil, nil
}

// AnnounceChanges tells subscribers of the properties that the last job
// changed. Comparing text lets handlers assign to their fields as usual.
func (a *additions) AnnounceChanges() {
	if len(a.topics) == 0 {
		return
	}
	for key, t := range a.topics {
		if key.event == nil {
			a.object.announce(key, t)
		}
	}
}

func (o *Object) announce(key topicKey, t *topic) {
	var err error
	defer func() {
		if cause := recover(); cause != nil { // The user's own marshaller may panic.
			err = ErrPanic.errorf("reading a property of %s panicked: %v", o.Name(), cause)
		}
		for e := t.subscribers.Front(); err != nil && e != nil; e = e.Next() {
			e.Value.(*core.Request).Fail(err)
		}
	}()
	var current kqml.Value
	current, err = o.get(key.property, key.viewer)
	if err == nil && current != t.last {
		t.last = current
		t.tell(current, nil, tracing.Context{})
	}
}
