package pubsub

import (
	"fmt"
	"strings"

	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/named"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// An Event is what a subscriber gets.
type Event struct {
	Content   kqml.Value // (type :key value ...)
	Publisher string     // its ticket's Client; empty if it has no ticket
}

// Type returns the event's first word, in lower case.
func (e Event) Type() string { return strings.ToLower(e.Content.At(0).String()) }

// Decode fills in a struct, as [kqml.Unmarshal] does.
func (e Event) Decode(target any) error { return kqml.Unmarshal(e.Content, target) }

// String returns the content as KQML text.
func (e Event) String() string { return e.Content.String() }

// A Gap is the error that stands in the place of events that were lost. It matches
// [object.ErrGap]. The events after it follow.
type Gap struct{ Count int64 }

func (g *Gap) Error() string { return fmt.Sprintf("gap: %d events were lost", g.Count) }

// Unwrap returns [object.ErrGap].
func (g *Gap) Unwrap() error { return object.ErrGap }

// contentOf returns a Go value as an event.
func contentOf(event any) (v kqml.Value, err error) {
	if v, err = named.Marshal(event); err != nil {
		return v, object.ErrBadArgument.Errorf("cannot publish a %T: %v", event, err)
	}
	return v, dispatch.CheckEvent(v)
}
