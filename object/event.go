package object

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/kqml"
)

// An Event is news that an object tells its subscribers. E is a struct: the
// content is (name :key value ...).
type Event[E any] struct{ member *member }

// Emits declares an event of the objects that speak s.
func Emits[E any](s *Subprotocol, name string, traits ...Trait) Event[E] {
	return Event[E]{declare[E, struct{}](s, name, envelope.Subscribe, traits)}
}

// Emit tells the subscribers of the object that ctx belongs to. It does not
// wait for them: one that falls too far behind is told of a gap.
func (ev Event[E]) Emit(ctx context.Context, event E) error {
	return ev.EmitTo(ctx, event, nil)
}

// EmitTo is [Event.Emit] for news that not every subscriber may hear. It tells those
// whose principal audience accepts, or all if audience is nil. The principal is what
// [PrincipalOf] gives, so it may be nil.
func (ev Event[E]) EmitTo(ctx context.Context, event E, audience func(Principal) bool) error {
	o := Self(ctx)
	if o == nil {
		return errors.New("the context belongs to no object: use a handler's, or Object.Context")
	}
	if !slices.Contains(o.class().events, ev.member) {
		return fmt.Errorf("%s cannot emit %v: its kind does not speak that subprotocol", o.Name(), ev.member)
	}
	return o.Do(ctx, func(ctx context.Context) error {
		x := o.additions()
		key := topicKey{event: ev.member}
		if x == nil || x.topics[key] == nil {
			return nil
		}
		content, err := ev.member.content(&event)
		if err == nil {
			x.topics[key].tell(content, audience, o.core().Executable().TraceOf(ctx))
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
	return subscribe(ctx, to, m, func(a slots.Answer) (event E, err error) {
		if err := kqml.Unmarshal(a.Content, &event); err != nil {
			return event, ErrFailed.errorf("event %s: %v", ev.member.name, err)
		}
		return event, nil
	})
}
