package pubsub

import (
	"fmt"
	"strings"

	"github.com/bondkqml/bond/internal/named"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// These leave room for what dispatchers wrap an event in.
const (
	maxEventSize  = 1 << 20
	maxEventDepth = 64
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
	return v, checkEvent(v)
}

func checkEvent(v kqml.Value) error {
	text := v.String()
	if len(text) > maxEventSize {
		return object.ErrLimit.Errorf("an event of %d bytes is too large: the limit is %d", len(text), maxEventSize)
	}
	n, sound := 0, true
	for item := range v.Items() {
		keyword := item.String()[0] == ':'
		sound = sound && (n > 0 || item.Kind() == kqml.KindWord && !keyword) && (n%2 == 0 || keyword)
		n++
	}
	if !sound || n%2 == 0 {
		return object.ErrBadArgument.Errorf("an event is (type :key value ...), not %.80s", text)
	}
	if len(text) > maxEventDepth && strings.Count(text, "(")+strings.Count(text, "'")+strings.Count(text, "`")+strings.Count(text, ",") > maxEventDepth {
		r := kqml.NewReader(strings.NewReader(text))
		r.MaxDepth = maxEventDepth
		if _, err := r.Read(); err != nil {
			return object.ErrLimit.Errorf("the event is nested too deeply: the limit is %d levels", maxEventDepth)
		}
	}
	return nil
}
