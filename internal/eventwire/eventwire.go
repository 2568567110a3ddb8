// Package eventwire is what clients and dispatchers say to each other, whether a dispatcher is of
// package pubsub or of package cluster.
package eventwire

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/rule"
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
)

// The refusals that any dispatcher gives.
var (
	ErrAbsent   = dispatch.ErrMoved.Errorf("no such client and move on this link: it must move in first")
	ErrEvicted  = dispatch.ErrMoved.Errorf("the client has moved in again")
	errNotPlain = object.ErrUnknownOperation.Errorf("tell the dispatcher an event, subscribe to a pattern or a rule, or achieve one of " +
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
	Filter kqml.Value `kqml:",required"` // a pattern, or a rule in a string
}

// A Publication without a client is neither numbered nor safe to repeat.
type Publication struct {
	Client string     `kqml:",omitempty"`
	Move   int64      `kqml:",omitempty"`
	First  int64      `kqml:",omitempty"`
	Events kqml.Value `kqml:",required"`
}

// Checked returns the events, or what keeps one from being published.
func (p Publication) Checked() ([]kqml.Value, error) {
	if p.Events.Kind() != kqml.KindList {
		return nil, object.ErrBadArgument.Errorf(":events is a list of events")
	}
	events := slices.Collect(p.Events.Items())
	for _, event := range events {
		if err := dispatch.CheckEvent(event); err != nil {
			return nil, err
		}
	}
	return events, nil
}

// Events is the delivery of a list of events.
func Events(first int64, publisher string, events kqml.Value) kqml.Value {
	word := kqml.Word
	return kqml.List(word("events"), word(":first"), kqml.Int(first), word(":publisher"), kqml.String(publisher), word(":events"), events)
}

// Gap is the delivery that stands for lost events.
func Gap(first, count int64) kqml.Value {
	return kqml.List(kqml.Word("gap"), kqml.Word(":first"), kqml.Int(first), kqml.Word(":count"), kqml.Int(count))
}

// PlainGap is what a plain subscriber is told of them.
func PlainGap(first, count int64) kqml.Message {
	return kqml.NewMessage(kqml.Tell, Gap(first, count)).With(kqml.Ontology, kqml.Word(serving.Name()))
}

// ServePlain takes a message from an agent that knows only KQML's own tell and subscribe.
func ServePlain(r *object.Request, publish func(*object.Request) error, subscribe func(*object.Request, *rule.Filter) error) error {
	switch m := r.Message(); {
	case !m.Get(kqml.InReplyTo).IsZero() || r.Content().Is(":ok"): // the second is how Companions agents acknowledge
		return nil
	case m.Is(kqml.Tell):
		if err := dispatch.CheckEvent(r.Content()); err != nil {
			return err
		}
		return publish(r)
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
		return nil, object.ErrBadArgument.Errorf("%v", err)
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

// NewClient returns the name of one.
func NewClient() string { return "c" + RandomWord(15) }
