package core

import (
	"cmp"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/kqml"
)

// A tracedMessage is a message on its way to a trace's watchers. Naming its ends and
// hiding its secrets is left to their goroutines.
type tracedMessage struct {
	at      time.Time
	way     kqml.Symbol
	link    *Link // This is nil if it stayed here.
	agent   *kqml.Value
	message kqml.Message
	step    string
}

// trace shows a message to any watchers. It returns the id that it has shown for the message's step, if
// that may have one here.
func (m *Monitor) trace(way kqml.Symbol, l *Link, message kqml.Message) (step string) {
	if !m.traces.IsWatched() {
		return ""
	}
	if way != observe.Out && m.steps.IsWatched() {
		step = tracing.NewStepID()
	}
	m.traceStep(way, l, message, step)
	return step
}

func (m *Monitor) traceStep(way kqml.Symbol, l *Link, message kqml.Message, step string) {
	if m.traces.IsWatched() {
		m.traces.Publish(tracedMessage{way: way, link: l, message: message, step: step}, len(message.String()), tracedMessage.completed)
	}
}

func (t tracedMessage) completed() tracedMessage {
	t.at = time.Now()
	if t.link != nil {
		t.agent = t.link.holder.Signature()
	}
	if t.way == observe.In { // Without a copy, a narrow filter's queue would pin whole read buffers.
		t.message, _ = t.message.Value().Clone().Message()
	}
	return t
}

// traceText is trace for a local message that is not delivered as text, if it could be composed.
func (m *Monitor) traceText(text []byte, err error) (step string) {
	if err != nil {
		return ""
	}
	message, err := kqml.ParseMessage(string(text))
	if err != nil {
		return ""
	}
	return m.trace(observe.Local, nil, message)
}

// isResidentTalk reports whether m is to or from a resident. Tracing those would trace the trace.
func isResidentTalk(m kqml.Message) bool {
	if text := m.String(); !strings.Contains(text, "sident") && !strings.Contains(text, "SIDENT") {
		return false
	}
	for key, value := range m.Params() {
		name, _ := names.Split(value.String())
		if len(name) == len(observe.Resident) && strings.EqualFold(name, observe.Resident) && envelope.IsAddressKey(key) {
			return true
		}
	}
	return false
}

// ServeTrace serves a subscription to (trace).
func (m *Monitor) ServeTrace(r *Request) error {
	var filter observe.TraceFilter
	if err := kqml.UnmarshalStrict(r.env.Content, &filter); err != nil {
		return failure.BadArgument.Errorf("trace: %v", err)
	}
	pattern, err := kqml.CompilePattern(cmp.Or(filter.Pattern, kqml.Word("*")))
	if err != nil {
		return failure.BadArgument.Errorf("trace: %v", err)
	}
	wants := func(t tracedMessage) bool { return pattern.Match(t.message.Value()) && !isResidentTalk(t.message) }
	return serveFeed(&m.traces, r, wants, func(dst []byte, t tracedMessage) []byte {
		setsPublic := t.way != observe.Out && m.setsPublic(t.message)
		shown := observe.Traced{At: t.at, Way: t.way, Message: observe.Redact(t.message, setsPublic, m.secretNamesIn(t.message)...)}
		if shown.Message != t.message && !pattern.Match(shown.Message.Value()) {
			return dst // Otherwise patterns could guess at secrets.
		}
		shown.Step = t.step
		shown.From, shown.To = m.ends(t)
		dst, _ = kqml.Append(dst, &shown) // Its text is valid.
		return dst
	})
}

// setsPublic reports whether a message sets a field of an object here that is not secret. Of any other
// property, this executable cannot be sure.
func (m *Monitor) setsPublic(message kqml.Message) bool {
	content := message.Content()
	if !content.At(0).Is("set") {
		return false
	}
	o := m.exe.lookup(message.Get(kqml.Receiver).String())
	return o != nil && o.class.Behavior.IsPublicField(content.At(1).Text())
}

func (m *Monitor) ends(t tracedMessage) (from, to string) {
	from = t.message.Get(kqml.Sender).Text()
	to = t.message.Get(kqml.Receiver).Text()
	agent := ""
	if t.agent != nil {
		agent = t.agent.Text()
	} else if t.message.Is(kqml.Register) {
		agent = t.message.Get(kqml.Name).Text()
	}
	switch t.way {
	case observe.In:
		if to == "" && t.link.Peer() == "" && !t.link.wasDialled() {
			to = m.exe.frontObject().name
		}
		return m.party(t.link, cmp.Or(from, agent)), m.party(nil, to)
	case observe.Out:
		return m.party(nil, from), m.party(t.link, cmp.Or(agent, to))
	}
	return m.party(nil, from), m.party(nil, to)
}
