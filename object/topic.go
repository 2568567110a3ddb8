package object

import (
	"cmp"
	"container/list"
	"context"

	"github.com/bondkqml/bond/kqml"
)

// A topicKey names what can be subscribed to: an event, one property, or, as
// the zero value, all properties.
type topicKey struct {
	event    *member
	property kqml.Value
}

// A topic holds the subscribers of one key. Only its object's jobs touch it.
type topic struct {
	subscribers list.List  // of *Request, oldest first
	last        kqml.Value // for properties, what was told last
}

func (t *topic) tell(content kqml.Value) {
	for e := t.subscribers.Front(); e != nil; e = e.Next() {
		e.Value.(*Request).tellOrEnd(content)
	}
}

func (r *Request) tellOrEnd(content kqml.Value) {
	if err := r.reply(verbTell, kqml.Message{}, &content); err != nil {
		r.Fail(err)
	}
}

// subscribe serves r if it subscribes to a property or a declared event.
func (o *Object) subscribe(r *Request) (claimed bool, err error) {
	key, claimed, err := o.topicOf(r)
	if !claimed {
		return false, nil
	}
	subprotocol, operation := propertyAccess, "get"
	if key.event != nil {
		subprotocol, operation = key.event.subprotocol.name, key.event.name
	}
	if err := cmp.Or(r.permit(subprotocol, operation), err); err != nil {
		return true, err
	}
	var current kqml.Value
	if key.event == nil {
		if current, err = o.get(key.property); err != nil {
			return true, err
		}
	}
	x := o.extra()
	t := x.topics[key]
	if t == nil {
		t = &topic{last: current}
	}
	var place *list.Element
	leave := &chore{do: func(context.Context) {
		if t.subscribers.Remove(place); t.subscribers.Len() == 0 {
			delete(x.topics, key)
		}
	}}
	leave.job.flags.Store(jobStateless)
	if err := o.exe.conversations.begin(r, func() { o.later(leave) }); err != nil {
		return true, err
	}
	if x.topics == nil {
		x.topics = map[topicKey]*topic{}
	}
	x.topics[key], place = t, t.subscribers.PushBack(r)
	if key.event != nil {
		return true, r.Reply(kqml.NewMessage(kqml.Ready, r.content))
	}
	r.tellOrEnd(current)
	return true, nil
}

func (o *Object) topicOf(r *Request) (key topicKey, claimed bool, err error) {
	head := r.content.At(0)
	if v := verbOf(head.String()); v == verbAskOne || v == verbAskAll {
		query := r.content.Get(kqml.Content)
		if !query.At(0).Is("get") || query.Len() > 2 || !r.within(propertyAccess) {
			return key, false, nil
		}
		if name := query.At(1); !name.IsZero() {
			p, err := o.property(name)
			return topicKey{property: kqml.Word(p.name)}, true, err
		}
		return key, true, nil
	}
	for _, m := range o.class.events {
		if head.Is(m.name) && r.within(m.subprotocol.name) {
			if key.event != nil {
				return key, true, ambiguous(key.event, m)
			}
			key.event = m
		}
	}
	if key.event != nil && r.content.Len() > 1 {
		return key, true, ErrBadArgument.errorf("a subscription to (%s) takes no arguments", key.event.name)
	}
	return key, key.event != nil, nil
}

// announceChanges tells subscribers of the properties that the last job
// changed. Comparing text lets handlers assign to their fields as usual.
func (o *Object) announceChanges() {
	if x := o.extras.Load(); x != nil && len(x.topics) > 0 && (x.kept == nil || x.kept.Ready()) {
		for key, t := range x.topics {
			if key.event == nil {
				o.announce(key.property, t)
			}
		}
	}
}

func (o *Object) announce(name kqml.Value, t *topic) {
	var err error
	defer func() {
		if cause := recover(); cause != nil { // in the user's own marshaller
			err = ErrPanic.errorf("reading a property of %s panicked: %v", o.name, cause)
		}
		for e := t.subscribers.Front(); err != nil && e != nil; e = e.Next() {
			e.Value.(*Request).Fail(err)
		}
	}()
	var current kqml.Value
	if current, err = o.get(name); err == nil && current != t.last {
		t.last = current
		t.tell(current)
	}
}
