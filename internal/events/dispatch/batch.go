package dispatch

import (
	"cmp"
	"slices"

	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/kqml"
)

// A Batch is consecutive events, with the trace contexts of those that have one.
type Batch struct {
	Events []kqml.Value
	Traces Traces
}

// BatchOf returns a batch of one event.
func BatchOf(event kqml.Value, trace tracing.Context) (b Batch) {
	b.Add(event, trace)
	return b
}

// Add appends an event.
func (b *Batch) Add(event kqml.Value, trace tracing.Context) {
	b.Traces = b.Traces.With(len(b.Events), trace)
	b.Events = append(b.Events, event)
}

// Between returns the events from one index up to another.
func (b Batch) Between(from, to int) Batch {
	return Batch{Events: b.Events[from:to], Traces: b.Traces.Between(from, to)}
}

// From returns the batch without so many of its first events.
func (b Batch) From(count int64) Batch {
	return b.Between(int(min(count, int64(len(b.Events)))), len(b.Events))
}

// Traces go beside a list of events, in order of index. An event that has no trace context takes no room
// in them.
type Traces []EventTrace

// An EventTrace is the trace context of one event.
type EventTrace struct {
	Index int // Index is the event's place in its list, from 0.
	tracing.Context
}

// With appends the context of an event that comes after the others, unless that context is zero.
func (t Traces) With(index int, trace tracing.Context) Traces {
	if trace.IsZero() {
		return t
	}
	return append(t, EventTrace{Index: index, Context: trace})
}

// At returns the context of one event, which may be zero.
func (t Traces) At(index int) tracing.Context {
	if len(t) == 0 {
		return tracing.Context{}
	}
	i, found := t.search(index)
	if !found {
		return tracing.Context{}
	}
	return t[i].Context
}

func (t Traces) search(index int) (int, bool) {
	return slices.BinarySearchFunc(t, index, func(e EventTrace, index int) int { return cmp.Compare(e.Index, index) })
}

// Between returns the traces of the events from one index up to another, counted from the first of those.
func (t Traces) Between(from, to int) (part Traces) {
	first, _ := t.search(from)
	for _, e := range t[first:] {
		if e.Index >= to {
			break
		}
		part = part.With(e.Index-from, e.Context)
	}
	return part
}

// Valid returns a copy of traces that have come from outside, without those that are malformed or out of
// order.
func (t Traces) Valid() (valid Traces) {
	last := -1
	for _, e := range t {
		if e.Index > last {
			valid = valid.With(e.Index, e.Context.Valid().Clone())
			last = e.Index
		}
	}
	return valid
}

// Size returns roughly what the traces take, in memory or as text.
func (t Traces) Size() (size int) {
	for _, e := range t {
		size += TraceSize(e.Context)
	}
	return size
}

// TraceSize returns roughly what a context adds to its event.
func TraceSize(trace tracing.Context) int {
	const keywords = 64
	if trace.IsZero() {
		return 0
	}
	return keywords + len(trace.Parent) + len(trace.State) + len(trace.Cause)
}
