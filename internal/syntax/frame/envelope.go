package frame

import (
	"slices"
	"strings"
)

// maxElement is the length of the longest value that an Envelope keeps.
const maxElement = 4 << 10

var envelopeKeys = []string{":sender", ":receiver", ":reply-with", ":in-reply-to"}

// An Envelope follows one message as a [Scanner] does, and picks out what is
// needed to answer it. The message may be malformed, and of any size. The zero
// value is ready for the opening parenthesis.
type Envelope struct {
	// Verb is the text of the first element.
	Verb string
	// Params holds the first :sender, :receiver, :reply-with and :in-reply-to at
	// the top level of the message.
	Params []Param

	scanner  Scanner
	element  []byte // element is the top-level element in progress, cut off after maxElement+1 bytes.
	previous string // previous is the element before that.
	afterKey bool   // afterKey says that previous stood where a keyword belongs.
}

// A Param is a keyword in lower case and the text of its value, which has not
// been checked.
type Param struct{ Key, Value string }

// Scan is like [Scanner.Scan].
func (e *Envelope) Scan(p []byte) (n int, ended bool) {
	for n < len(p) && !ended {
		var size int
		size, ended = e.step(p[n:])
		n += size
	}
	return n, ended
}

// step consumes one byte, or as much of a nested list or a string as p holds.
func (e *Envelope) step(p []byte) (n int, ended bool) {
	s := &e.scanner
	switch {
	case s.depth == 0:
		return s.Scan(p[:1])
	case s.depth > 1:
		s.depth-- // This makes Scan stop at the end of this element.
		n, _ = s.Scan(p)
		s.depth++
	case s.mode == quoted:
		n = s.skipQuoted(p)
	default:
		if (p[0] == '(' || p[0] == '"') && e.inKeyword() {
			e.endElement()
		}
		n, ended = s.Scan(p[:1])
	}

	last := p[n-1]
	atTop := s.depth == 1 && s.mode == plain
	if ended || atTop && isSpace(last) {
		e.endElement()
		return n, ended
	}
	room := maxElement + 1 - len(e.element)
	e.element = append(e.element, p[:min(n, room)]...)
	if atTop && (last == ')' || last == '"') {
		e.endElement()
	}
	return n, false
}

func (e *Envelope) inKeyword() bool { return len(e.element) > 0 && e.element[0] == ':' }

func (e *Envelope) endElement() {
	if len(e.element) == 0 {
		return
	}
	text := string(e.element)
	isKeyword := e.inKeyword()
	switch {
	case len(text) > maxElement:
	case e.previous == "":
		e.Verb = text
	case e.afterKey || !isKeyword:
		// A missing value puts the keywords after it out of step, so their place does not decide alone.
		e.keep(e.previous, text)
	}
	e.afterKey = isKeyword && !e.afterKey
	e.previous = text
	e.element = e.element[:0]
}

func (e *Envelope) keep(key, value string) {
	for _, wanted := range envelopeKeys {
		isSame := func(p Param) bool { return p.Key == wanted }
		if strings.EqualFold(key, wanted) && !slices.ContainsFunc(e.Params, isSame) {
			e.Params = append(e.Params, Param{wanted, value})
		}
	}
}

func isSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }
