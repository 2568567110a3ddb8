package object

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/fields"
	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/kqml"
)

// A sighting is a message on its way to a trace's watchers. Naming its ends and
// hiding its secrets is left to their goroutines.
type sighting struct {
	at      time.Time
	way     kqml.Symbol
	link    *Link // nil if it stayed here
	agent   *kqml.Value
	message kqml.Message
}

func (e *Executable) trace(way kqml.Symbol, l *Link, m kqml.Message) {
	if e.traces.watched() {
		e.traces.publish(sighting{way: way, link: l, message: m}, len(m.String()), sighting.kept)
	}
}

func (s sighting) kept() sighting {
	if s.at = time.Now(); s.link != nil {
		s.agent = s.link.signature.Load()
	}
	if s.way == observe.In { // or a narrow filter's queue would pin whole read buffers
		s.message, _ = s.message.Value().Clone().Message()
	}
	return s
}

// traceText traces a local message that is not delivered as text.
func (e *Executable) traceText(text []byte, err error) {
	if m, unreadable := kqml.ParseMessage(string(text)); err == nil && unreadable == nil {
		e.trace(observe.Local, nil, m)
	}
}

// traceAnswer traces the answer to a call that had no text form.
func (e *Executable) traceAnswer(o *Object, c *directCall, result any, failure error) {
	question := envelope{sender: kqml.Word(cmp.Or(c.from.nameOrNone(), e.name)), label: kqml.Word(string(appendLabel(nil, c.slot)))}
	if r := newRequest(o, nil, &question); failure != nil {
		e.traceText(r.compose(nil, verbError, asError(failure).Message(), nil))
	} else {
		e.traceText(r.compose(nil, verbTell, kqml.Message{}, result))
	}
}

// isResidentTalk reports whether m is to or from a resident. Tracing those would
// trace the trace.
func isResidentTalk(m kqml.Message) bool {
	if text := m.String(); !strings.Contains(text, "sident") && !strings.Contains(text, "SIDENT") {
		return false
	}
	for key, value := range m.Params() {
		if name, _ := splitName(value.String()); len(name) == len(observe.Resident) && strings.EqualFold(name, observe.Resident) {
			if isAnyOf(key, kqml.Sender, kqml.Receiver) {
				return true
			}
		}
	}
	return false
}

func (e *Executable) startTrace(r *Request) error {
	var filter observe.TraceFilter
	if err := kqml.UnmarshalStrict(r.content, &filter); err != nil {
		return ErrBadArgument.errorf("trace: %v", err)
	}
	pattern, err := kqml.CompilePattern(cmp.Or(filter.Pattern, kqml.Word("*")))
	if err != nil {
		return ErrBadArgument.errorf("trace: %v", err)
	}
	wants := func(s sighting) bool { return pattern.Match(s.message.Value()) && !isResidentTalk(s.message) }
	return e.traces.serve(r, wants, func(dst []byte, s sighting) []byte {
		t := observe.Traced{At: s.at, Way: s.way, Message: observe.Redact(s.message, s.way != observe.Out && e.setsPublic(s.message))}
		if t.Message != s.message && !pattern.Match(t.Message.Value()) {
			return dst // or patterns could guess at secrets
		}
		t.From, t.To = e.ends(s)
		dst, _ = kqml.Append(dst, &t) // its text is valid
		return dst
	})
}

// setsPublic reports whether m sets a field of an object here that is not secret.
// Of any other property, this executable cannot be sure.
func (e *Executable) setsPublic(m kqml.Message) bool {
	content := m.Content()
	if !content.At(0).Is("set") {
		return false
	}
	o := e.lookup(m.Get(kqml.Receiver).String())
	return o != nil && slices.ContainsFunc(o.class.properties, func(f fields.Field) bool {
		return strings.EqualFold(f.Name, content.At(1).Text()) && !f.Has(secretOption)
	})
}

func (e *Executable) ends(s sighting) (from, to string) {
	from, to = s.message.Get(kqml.Sender).Text(), s.message.Get(kqml.Receiver).Text()
	agent := ""
	if s.agent != nil {
		agent = s.agent.Text()
	} else if s.message.Is(kqml.Register) {
		agent = s.message.Get(kqml.Name).Text()
	}
	switch s.way {
	case observe.In:
		if to == "" && s.link.Peer() == "" && !s.link.dialled {
			to = e.spokesman().name
		}
		return e.party(s.link, cmp.Or(from, agent)), e.party(nil, to)
	case observe.Out:
		return e.party(nil, from), e.party(s.link, cmp.Or(agent, to))
	}
	return e.party(nil, from), e.party(nil, to)
}

// party gives the full name, such as counter@alpha, of whatever has that name
// beyond l, or here if l is nil. An executable is its bare name, and an agent
// without a name is its address.
func (e *Executable) party(l *Link, name string) string {
	home := e.name
	if l != nil && l.Peer() != "" {
		home = l.Peer()
	} else if l != nil && name == "" {
		return shownText(l.address)
	}
	name, host := splitName(name)
	if host = cmp.Or(host, home); name == "" || strings.EqualFold(name, host) {
		return shownText(host)
	}
	return shownText(name + "@" + host)
}
