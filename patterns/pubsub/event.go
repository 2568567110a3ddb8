package pubsub

import (
	"context"
	"fmt"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/internal/eventclient"
)

// An Event is what a subscriber gets.
type Event struct {
	Content   kqml.Value // Content is (type :key value ...).
	Publisher string     // Publisher is the Client of its ticket, and is empty if it has no ticket.

	trace *eventclient.Trace
}

// Context returns ctx within the trace in which the event was published, so that what the subscriber
// does with it is part of the same request. If the event has no trace context, it returns ctx.
func (e Event) Context(ctx context.Context) context.Context { return e.trace.Resume(ctx) }

// Type returns the event's first word, in lower case.
func (e Event) Type() string { return fold.Case(e.Content.At(0).String()) }

// Decode fills in a struct, as [kqml.Unmarshal] does.
func (e Event) Decode(target any) error { return kqml.Unmarshal(e.Content, target) }

// String returns the content as KQML text.
func (e Event) String() string { return e.Content.String() }

// A Gap is the error that stands in the place of events that were lost. It matches
// [object.ErrGap]. The events after it follow.
type Gap struct {
	Count int64

	// Unknown says that events may have been lost, and that nobody can count them, as when a
	// dispatcher has lost its data. Count is then 0.
	Unknown bool
}

func (g *Gap) Error() string {
	if g.Unknown {
		return "gap: an unknown number of events may have been lost"
	}
	return fmt.Sprintf("gap: %d events were lost", g.Count)
}

// Unwrap returns [object.ErrGap].
func (g *Gap) Unwrap() error { return object.ErrGap }
