package object

import (
	"bytes"

	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/kqml"
)

// Traffic is one thing that happened on a link.
type Traffic struct {
	Link    *Link
	Kind    TrafficKind
	Message kqml.Message // if one was received or sent
	Err     error        // otherwise, what was malformed or why the link broke
}

// A TrafficKind says what [Traffic] reports.
type TrafficKind uint8

// The kinds of traffic.
const (
	Received TrafficKind = iota // as it came, before any :sender is added
	Sent                        // it has been handed to the link's queue
	Malformed
	Broken
)

// Tap has f called for all traffic but greetings and heartbeats, until stop is
// called. f runs on the goroutines that carry the messages, several at once. It
// holds them up, and must not use the executable, except to ask a link who is
// at its other end.
func (e *Executable) Tap(f func(Traffic)) (stop func()) {
	t := &tap{f}
	e.taps.add(t)
	return func() { e.taps.remove(t) }
}

type tap struct{ f func(Traffic) }

func (e *Executable) tapped() bool { return !e.taps.empty() }

func (e *Executable) report(t Traffic) {
	for _, tap := range e.taps.all() {
		tap.f(t)
	}
}

// residentTells begins a trace's own batches, which are not worth parsing.
var residentTells = []byte("(tell :sender " + observe.Resident + " ")

// reportSent comes before the message is queued, so that it precedes its reply.
func (l *Link) reportSent(text []byte) {
	if !l.exe.tapped() && (!l.exe.traces.watched() || bytes.HasPrefix(text, residentTells)) {
		return
	}
	if m, err := kqml.ParseMessage(string(text)); err == nil {
		l.exe.report(Traffic{Link: l, Kind: Sent, Message: m})
		l.exe.trace(observe.Out, l, m)
	}
}
