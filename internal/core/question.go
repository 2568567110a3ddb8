package core

import (
	"context"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/monitor"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/kqml"
)

// This file joins questions that leave the executable, or go to its own objects, to package slots.

// A question is what is known of one that waits for replies.
type question struct {
	owner   *Object // This is nil unless one of the executable's objects has asked.
	message kqml.Message
	call    TypedCall // This is set in place of the message for a typed call.
	route   *route    // This is the way that it last went.
	request *Job      // This is set if it went to a local object.
}

// outline returns the verb and the operation, as in "achieve add".
func (q *question) outline() string {
	if q.call != nil {
		op := q.call.Operation()
		return op.Verb.String() + " " + op.Name
	}
	return monitor.ShownText(envelope.Outline(q.message.Verb(), q.message.Content()))
}

// giveUp says that the asker has stopped waiting, so that a read that is still queued is not run.
func (q *question) giveUp(label kqml.Value) {
	asked := outgoing{message: q.message, call: q.call}
	switch {
	case q.request != nil:
		q.request.flags.Or(jobGivenUp)
	case q.route.toPeer() && !q.route.link.wire.IsBroken() && asked.verb().Reads():
		q.route.link.force(q.discard(label))
	}
}

// discard returns the message that ends the conversation that q has opened.
func (q *question) discard(label kqml.Value) []byte {
	m := kqml.NewMessage(kqml.Discard, kqml.Value{})
	m = m.With(kqml.InReplyTo, label)
	m = m.With(kqml.Sender, q.message.Get(kqml.Sender))
	out := outgoing{message: m}
	text, _ := out.compose(nil, q.route, q.owner, 0) // It is too small to fail.
	return text
}

func newSlotTable(e *Executable) *slots.Table[question] {
	config := slots.Config{Limit: e.limits.Slots, QueueLimit: e.limits.Queue, Wait: e.limits.Wait, Memory: e.memory}
	return slots.NewTable(config, slotHost{e})
}

// slotHost is how package slots calls back.
type slotHost struct{ exe *Executable }

func (h slotHost) ClosedError() error  { return h.exe.closedError() }
func (h slotHost) Spawn(f func()) bool { return !h.exe.closing.Load() && h.exe.goroutines.spawn(f) }

func (h slotHost) Block(ctx context.Context, q question) (unblock func(), err error) {
	if q.request == nil {
		handOver(ctx)
		return func() {}, nil
	}
	w, err := q.request.object.beginWait(ctx, q.request)
	return w.end, err
}

func (h slotHost) Discard(q question, label kqml.Value, mode slots.Mode) {
	if mode == slots.OneReply {
		q.giveUp(label)
		return
	}
	if q.request != nil {
		q.request.flags.Or(jobGivenUp)
	}
	text := q.discard(label)
	if q.route.link != nil {
		q.route.link.force(text)
	} else if j, _ := localRequest(q.route.object, text); j != nil {
		_ = j.push() // If the object has gone, there is nothing to discard.
	}
}

var errLateReply = failure.LateReply.Errorf("no slot waits for this reply on this link")

// takeReply gives a reply to the slot that waits for it from that source. It reports whether the
// message needs nothing more.
func takeReply(e *Executable, from *slots.Source[question], env *envelope.Envelope) bool {
	id, ours := slots.ParseLabel(env.InReplyTo)
	if !ours || env.Verb.Steers() {
		return false
	}
	a := slots.Answer{Message: env.Signed(), Content: env.Content, Kind: kindOfReply(env.Verb), IsTraced: env.HasTrace()}
	if env.Verb.IsFailure() {
		a.Err = failure.InMessage(env.Message)
	}
	if e.slots.Deliver(from, id, a) {
		return true
	}
	if env.IsReply() && e.slots.Issued(id) {
		e.monitor.DeadLetter(env.Message.Get(kqml.Receiver).String(), env.Message, errLateReply)
		return true
	}
	return false
}

func kindOfReply(v envelope.Verb) slots.Kind {
	switch v {
	case envelope.Tell, envelope.Reply:
		return slots.Result
	case envelope.Ready:
		return slots.Ready
	case envelope.EOS:
		return slots.EndOfStream
	}
	return slots.Other
}
