package core

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/once"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/kqml"
)

// This file writes the text of the messages that leave a caller or a handler.

// An outgoing is a message before it is addressed: plain, or a typed call.
type outgoing struct {
	message kqml.Message
	call    TypedCall
	timeout time.Duration // This is 0 unless the asker has a deadline of its own.
	key     string        // This is empty unless it has an idempotency key.
	age     time.Duration // This is 0 unless it may have been carried out already.

	trace      tracing.Context
	isSampled  bool // The tracer is to have a span for it.
	isObserved bool // It has been through the tracer and the interceptors.
}

func (out *outgoing) verb() envelope.Verb {
	if out.call != nil {
		return out.call.Operation().Verb
	}
	return envelope.VerbOf(out.message.Verb())
}

// compose appends the message as it is sent along a route. A slot other than 0 becomes its label.
func (out *outgoing) compose(dst []byte, to *route, from *Object, slot uint64) (_ []byte, err error) {
	switch {
	case out.call != nil:
		dst = out.appendCallStart(dst, out.call.Operation(), to, from, slot)
		if dst, err = out.call.AppendContent(dst); err != nil {
			return dst, err
		}
	case out.message.IsZero():
		return dst, errors.New("cannot send the zero Message")
	default:
		dst = out.appendMessage(dst, to, from, slot)
	}
	dst = append(dst, ")\n"...)
	return dst, to.executable().limits.checkSize(dst)
}

// appendCallStart writes a typed call up to its content.
func (out *outgoing) appendCallStart(dst []byte, op *Operation, to *route, from *Object, slot uint64) []byte {
	dst = append(dst, '(')
	dst = append(dst, op.Verb.String()...)
	dst = appendSender(dst, to, from)
	dst = out.appendAddress(dst, to, slot)
	if slot == 0 && op.Verb.IsQuestion() {
		dst = envelope.AppendParam(dst, kqml.ReplyWith, "nil")
	}
	dst = envelope.AppendParam(dst, kqml.Ontology, op.Subprotocol)
	return append(dst, " :content "...)
}

func (out *outgoing) appendMessage(dst []byte, to *route, from *Object, slot uint64) []byte {
	m := out.message
	dst = append(dst, '(')
	dst = append(dst, m.Verb()...)
	if m.Get(kqml.Sender).IsZero() {
		dst = appendSender(dst, to, from)
	}
	dst = out.appendAddress(dst, to, slot)
	for key, value := range m.Params() {
		isReplaced := to.name() != "" && strings.EqualFold(key, kqml.Receiver) || slot != 0 && strings.EqualFold(key, kqml.ReplyWith)
		isReplaced = isReplaced || !out.trace.IsZero() && tracing.IsParam(key)
		if !isReplaced {
			dst = envelope.AppendParam(dst, key, value.String())
		}
	}
	return dst
}

// appendSender names the object, or the executable if from is nil.
func appendSender(dst []byte, to *route, from *Object) []byte {
	e := to.executable()
	switch isExecutable := from == nil || from == e.procedures; {
	case isExecutable && to.toPeer(): // A peer knows the executable by its link.
		return dst
	case isExecutable:
		return envelope.AppendParam(dst, kqml.Sender, e.name)
	case to.toPeer():
		dst = envelope.AppendParam(dst, kqml.Sender, from.name)
		dst = append(dst, '@')
		return append(dst, e.name...)
	}
	return envelope.AppendParam(dst, kqml.Sender, from.name)
}

// appendAddress writes the label before any content, so that a receiver that gives up on a message
// midway can still quote it. It tells a Bond executable how long the asker will wait.
func (out *outgoing) appendAddress(dst []byte, to *route, slot uint64) []byte {
	dst = envelope.AppendParam(dst, kqml.Receiver, to.name())
	if slot != 0 {
		dst = append(dst, " :reply-with "...)
		dst = slots.AppendLabel(dst, slot)
	}
	if out.timeout != 0 && to.toPeer() && out.message.Get(envelope.TimeoutKey).IsZero() {
		dst = envelope.AppendTimeout(dst, out.timeout)
	}
	if out.key != "" {
		dst = envelope.AppendParam(dst, envelope.KeyParam, kqml.String(out.key).String())
	}
	if out.age != 0 {
		dst = envelope.AppendParam(dst, once.RetryParam, strconv.FormatInt(out.age.Milliseconds(), 10))
	}
	if !out.trace.IsZero() {
		dst = to.link.traceFor(out.trace).Append(dst)
	}
	return dst
}

// composeReply is [envelope.Envelope.AppendReply] for an object.
func composeReply(dst []byte, from *Object, to *envelope.Envelope, v envelope.Verb, m kqml.Message, content any) ([]byte, error) {
	text, err := to.AppendReply(dst, from.name, v, m, content)
	if err != nil {
		return text, failure.Failed.Errorf("%s cannot write its answer: %v", from.name, err)
	}
	return text, nil
}

func (l *Limits) checkSize(line []byte) error {
	if size := len(line) - len("\n"); size > l.MessageSize {
		return failure.Limit.Errorf("a message of %d bytes is too large: the size limit is %d", size, l.MessageSize)
	}
	return nil
}

// scratch holds buffers in which to compose one message.
var scratch = sync.Pool{New: func() any { return new([]byte) }}

// takeScratch returns an empty buffer.
func takeScratch() *[]byte { return scratch.Get().(*[]byte) }

// recycleScratch keeps a large buffer only for as long as messages need one.
func recycleScratch(buf *[]byte) {
	size := cap(*buf)
	isNeeded := len(*buf) > size/4 && size <= 4<<20
	if size <= 64<<10 || isNeeded {
		*buf = (*buf)[:0]
		scratch.Put(buf)
	}
}
