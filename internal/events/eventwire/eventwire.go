// Package eventwire is what clients and dispatchers say to each other, whether a dispatcher is of
// package pubsub or of package cluster.
package eventwire

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// What clients ask the object named dispatcher.
var (
	serving = object.NewSubprotocol("pubsub")

	// MoveIn answers ready with a welcome, and then tells each delivery.
	MoveIn      = object.Achieve[dispatch.Ticket, dispatch.Welcome](serving, "move-in")
	MoveOut     = object.Achieve[Receipt, struct{}](serving, "move-out")
	End         = object.Achieve[Badge, struct{}](serving, "end")
	Acknowledge = object.Achieve[Receipt, struct{}](serving, "acknowledge")
	Subscribe   = object.Achieve[Interest, struct{}](serving, "subscribe")
	Unsubscribe = object.Achieve[Interest, struct{}](serving, "unsubscribe")
	Publish     = object.Achieve[Publication, struct{}](serving, "publish")

	// Rejoin is MoveIn for a client that was told that it has expired, and can make its
	// subscriptions again. A dispatcher that has lost the client, and did not end it, welcomes
	// it as [dispatch.Welcome].Restored describes, under a new name and token if need be. Any
	// other refuses again, or does not know the operation.
	Rejoin = object.Achieve[dispatch.Ticket, dispatch.Welcome](object.NewSubprotocol("pubsub-recovery"), "rejoin")
)

// The refusals that any dispatcher gives.
var (
	ErrAbsent   = fault.Errorf(dispatch.ErrMoved, "no such client and move on this link: it must move in first")
	ErrEvicted  = fault.Errorf(dispatch.ErrMoved, "the client has moved in again")
	errNotPlain = fault.Errorf(object.ErrUnknownOperation, "tell the dispatcher an event, subscribe to a pattern or a rule, or achieve one of "+
		"publish, move-in, subscribe, unsubscribe, acknowledge, move-out and end")
)

// A Badge names a client that has moved in on the same link.
type Badge struct {
	Client string `kqml:",required"`
	Move   int64  `kqml:",required"`
}

// A Receipt frees a client's events up to a number.
type Receipt struct {
	Badge
	Received int64 `kqml:",required"`
}

// An Interest is one subscription of a client.
type Interest struct {
	Badge
	Filter kqml.Value `kqml:",required"` // Filter is a pattern, or a rule in a string.
}

// A Publication without a client is neither numbered nor safe to repeat.
type Publication struct {
	Client string          `kqml:",omitempty"`
	Move   int64           `kqml:",omitempty"`
	First  int64           `kqml:",omitempty"`
	Events kqml.Value      `kqml:",required"`
	Traces dispatch.Traces `kqml:",omitempty"` // An event that has no context here has that of the message.
}

// Checked returns the events, or what keeps the handler's caller from publishing one.
func (p Publication) Checked(ctx context.Context) (none dispatch.Batch, _ error) {
	if p.Events.Kind() != kqml.KindList {
		return none, fault.Errorf(object.ErrBadArgument, ":events is a list of events")
	}
	events := slices.Collect(p.Events.Items())
	publisher := IdentityOf(ctx)
	for _, event := range events {
		if err := checkEvent(event, publisher); err != nil {
			return none, err
		}
	}
	return dispatch.Batch{Events: events, Traces: p.tracesOf(ctx, len(events))}, nil
}

// Events is the delivery of a list of events.
func Events(first int64, publisher string, events kqml.Value, traces dispatch.Traces) kqml.Value {
	word := kqml.Word
	items := []kqml.Value{word("events"), word(":first"), kqml.Int(first), word(":publisher"), kqml.String(publisher), word(":events"), events}
	if len(traces) == 0 {
		return kqml.List(items...)
	}
	list, _ := kqml.Marshal(traces) // This cannot fail, as valid contexts are ASCII.
	return kqml.List(append(items, word(":traces"), list)...)
}

// Gap is the delivery that stands for lost events.
func Gap(first, count int64) kqml.Value {
	return kqml.List(kqml.Word("gap"), kqml.Word(":first"), kqml.Int(first), kqml.Word(":count"), kqml.Int(count))
}

// UnknownGap is the delivery that says that events may have been lost, and that nobody can
// count them. It takes up count numbers, at least one, which say nothing of the loss.
func UnknownGap(first, count int64) kqml.Value {
	word := kqml.Word
	return kqml.List(word("gap"), word(":first"), kqml.Int(first), word(":count"), kqml.Int(count), word(":unknown"), word("t"))
}

// PlainGap is [Gap] for a plain subscriber.
func PlainGap(first, count int64) kqml.Message { return plainNotice(Gap(first, count)) }

// PlainUnknownGap is [UnknownGap] for a plain subscriber.
func PlainUnknownGap(first, count int64) kqml.Message { return plainNotice(UnknownGap(first, count)) }

// plainNotice names an ontology, by which the subscriber can tell it from an event.
func plainNotice(content kqml.Value) kqml.Message {
	return kqml.NewMessage(kqml.Tell, content).With(kqml.Ontology, kqml.Word(serving.Name()))
}

// ServePlain takes a message from an agent that knows only KQML's own tell and subscribe.
func ServePlain(ctx context.Context, r *object.Request, publish func(*object.Request, dispatch.Batch) error, subscribe func(*object.Request, *rule.Filter) error) error {
	switch m := r.Message(); {
	// Replies are ignored, and so is the :ok by which Companions agents acknowledge.
	case !m.Get(kqml.InReplyTo).IsZero() || r.Content().Is(":ok"):
		return nil
	case m.Is(kqml.Tell):
		if err := checkEvent(r.Content(), IdentityOf(ctx)); err != nil {
			return err
		}
		return publish(r, dispatch.BatchOf(r.Content(), traceOfHandler(ctx)))
	case m.Is(kqml.Subscribe):
		f, err := FilterOf(r.Content())
		if err != nil {
			return err
		}
		return subscribe(r, f)
	}
	return errNotPlain
}

// FilterOf takes a pattern, or a rule, which may be in a string.
func FilterOf(v kqml.Value) (*rule.Filter, error) { return ParseFilter(v.Clone().Text()) }

// ParseFilter is [rule.Parse] with a code for its error.
func ParseFilter(text string) (*rule.Filter, error) {
	f, err := rule.Parse(text)
	if err != nil {
		return nil, fault.Errorf(object.ErrBadArgument, "%v", err)
	}
	return f, nil
}

// IdentityOf returns on whose behalf a handler runs, if trust is on.
func IdentityOf(ctx context.Context) string {
	if p := object.PrincipalOf(ctx); p != nil {
		return p.Name()
	}
	return ""
}

// RandomWord returns up to 26 characters that nobody can guess.
func RandomWord(length int) string { return strings.ToLower(rand.Text()[:length]) }

// NewClient returns a name for a new client.
func NewClient() string { return "c" + RandomWord(15) }
