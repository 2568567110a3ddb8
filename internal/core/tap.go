package core

import (
	"bytes"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/kqml"
)

// Traffic is one thing that happened on a link.
type Traffic struct {
	Link    *Link
	Kind    TrafficKind
	Message kqml.Message // This is set if one was received or sent.
	Err     error        // Otherwise this says what was malformed, or why the link broke.
}

// A TrafficKind says what [Traffic] reports.
type TrafficKind uint8

// The kinds of traffic.
const (
	Received TrafficKind = iota // The message is as it came, before any :sender is added.
	Sent                        // It has been handed to the link's queue.
	Malformed
	Broken
)

// Tap has f called for all traffic but greetings and heartbeats, until stop is called. f runs on the
// goroutines that carry the messages, several at once. It holds them up, and must not use the
// executable, except to ask a link who is at its other end.
func (m *Monitor) Tap(f func(Traffic)) (stop func()) {
	m.taps.Add(&f)
	return func() { m.taps.Remove(&f) }
}

func (m *Monitor) report(t Traffic) {
	for _, tap := range m.taps.All() {
		(*tap)(t)
	}
}

// received shows a message that has come by l to taps and traces, and returns what [Monitor.trace] does.
func (m *Monitor) received(l *Link, message kqml.Message) (step string) {
	if !m.taps.IsEmpty() {
		m.report(Traffic{Link: l, Kind: Received, Message: message})
	}
	return m.trace(observe.In, l, message)
}

// residentTells begins a trace's own batches, which are not worth parsing.
var residentTells = []byte("(tell :sender " + observe.Resident + " ")

// sending is called before a message is queued on l, so that it is seen before its reply.
func (m *Monitor) sending(l *Link, text []byte) {
	isTraced := m.traces.IsWatched() && !bytes.HasPrefix(text, residentTells)
	if m.taps.IsEmpty() && !isTraced {
		return
	}
	if message, err := kqml.ParseMessage(string(text)); err == nil {
		m.report(Traffic{Link: l, Kind: Sent, Message: message})
		m.trace(observe.Out, l, message)
	}
}
