package kqml

import (
	"strings"

	"github.com/bondkqml/bond/internal/syntax/frame"
)

// This file finds what is needed to answer a message that cannot be read. None
// of it runs for a sound message.

// SkipRest finishes with a message that [Reader.Read] has just refused before
// its end, because it passed a limit. It waits for the rest, and adds the labels
// and addresses that it finds there to fault.Partial. If the stream fails first,
// the next Read reports that.
//
// Only a caller that answers faults needs it: Read skips the rest by itself.
func (r *Reader) SkipRest(fault *SyntaxError) {
	if r.state != skippingMessage {
		return
	}
	for r.state == skippingMessage {
		if r.start < r.end {
			r.skip(r.envelope.Scan(r.buf[r.start:r.end]))
		} else if r.err != nil || r.fill() != nil {
			break
		}
	}
	r.addEnvelope(fault)
}

// salvage looks through text, which is all that has come of a faulty message.
func (r *Reader) salvage(fault *SyntaxError, text []byte) *SyntaxError {
	r.envelope = new(frame.Envelope)
	r.envelope.Scan(text)
	r.addEnvelope(fault)
	return fault
}

// addEnvelope gives fault.Partial the parameters that the parser did not reach.
func (r *Reader) addEnvelope(fault *SyntaxError) {
	for _, param := range r.envelope.Params {
		p := r.parser(strings.ToValidUTF8(param.Value, "\uFFFD"))
		value, err := p.only(p.value(1, false))
		if err != nil || !fault.Partial.Get(param.Key).IsZero() {
			continue
		}
		if fault.Partial.IsZero() {
			fault.Partial = NewMessage(r.envelope.Verb, Value{})
		}
		fault.Partial = fault.Partial.With(param.Key, value)
	}
}
