package object

import (
	"context"
	"fmt"
	"slices"

	"github.com/bondkqml/bond/kqml"
)

// An Event is news that an object tells its subscribers. E is a struct: the
// content is (name :key value ...).
type Event[E any] struct{ member *member }

// Emits declares an event of the objects that speak s.
func Emits[E any](s *Subprotocol, name string, traits ...Trait) Event[E] {
	return Event[E]{declare[E, struct{}](s, name, verbSubscribe, traits)}
}

// Emit tells the subscribers of the object that ctx belongs to. It does not
// wait for them: one that falls too far behind is told of a gap.
func (ev Event[E]) Emit(ctx context.Context, event E) error {
	o := Self(ctx)
	if o == nil {
		return errNotAnObject
	}
	if !slices.Contains(o.class.events, ev.member) {
		return fmt.Errorf("%s cannot emit %v: its kind does not speak that subprotocol", o.name, ev.member)
	}
	return o.Do(ctx, func(context.Context) error {
		x, key := o.extras.Load(), topicKey{event: ev.member}
		if x == nil || x.topics[key] == nil {
			return nil
		}
		content, err := ev.member.content(&event)
		if err == nil {
			x.topics[key].tell(content)
		}
		return err
	})
}

// Subscribe returns once the object has accepted the subscription. The slot
// yields each later event, until ctx ends or the slot is closed.
func (ev Event[E]) Subscribe(ctx context.Context, to *Shadow) (*Slot[E], error) {
	if ev.member.err != nil {
		return nil, ev.member.err
	}
	m := kqml.NewMessage(kqml.Subscribe, kqml.List(kqml.Word(ev.member.name))).
		With(kqml.Ontology, kqml.Word(ev.member.subprotocol.name))
	return subscribe(ctx, to, m, func(a answer) (event E, err error) {
		if err := kqml.Unmarshal(a.content, &event); err != nil {
			return event, ErrFailed.errorf("event %s: %v", ev.member.name, err)
		}
		return event, nil
	})
}
