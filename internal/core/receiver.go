package core

import (
	"errors"
	"time"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/link"
	"github.com/bondkqml/bond/internal/core/routing"
	"github.com/bondkqml/bond/internal/core/scheduler"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/kqml"
)

// This file has the rest of what a link's reader does. Its main steps are in messagepath.go.

const batchJobs = 128

// A linkReceiver is used only by the link's reader.
type linkReceiver struct {
	*Link
	turn      *routing.NewConnection // This is nil once the first message has come.
	started   bool
	streaming bool // More bytes were waiting behind the message in hand.

	batch      []queueEntry
	batchBytes int
	unpaced    int // This counts the bytes that were queued since the reader last kept pace.
	worker     *scheduler.Worker[*Object, Work]

	last        destination
	lookupRelay *Object
	placing     map[string]struct{} // This has the objects of families for which lookupRelay may have messages.
	spare       []Request
}

// receiveInTurn is Receive for the first message of an accepted connection, which must not overtake
// those of its sender's earlier connections.
func (r *linkReceiver) receiveInTurn(in *link.Reader, m kqml.Message) {
	turn := r.turn
	r.turn = nil
	sender := m.Get(kqml.Sender).Text()
	if sender == "" { // Nothing ties the message to those of other connections.
		turn.Leave()
		r.Receive(in, m)
		return
	}
	defer turn.Leave()
	turn.AwaitTurn(r.ctx, sender)
	r.Receive(in, m)
	r.flush()
}

// takeLinkTalk takes a message that is about the link itself: a greeting, a heartbeat, or the
// refusal of this end's greeting.
func (r *linkReceiver) takeLinkTalk(env *envelope.Envelope, receiver kqml.Value) bool {
	first := !r.started
	r.started = true
	if g := r.peer.unconfirmed; g != nil {
		r.peer.unconfirmed = nil
		r.becomePeer(*g)
	}
	m := env.Message
	if env.Verb == envelope.Other && receiver.IsZero() && r.peerTalk(m, first) {
		return true
	}
	if !first || !r.wasDialled() || !env.InReplyTo.IsZero() {
		return false
	}
	refused := env.Verb == envelope.Deny && r.exe.gate != nil || m.Get(kqml.Code).Is(transport.NeedsTLS)
	if refused {
		r.wire.Abort(failure.InMessage(m))
	}
	return refused
}

// newRequest allocates in bulk during a burst. That suits only requests that no
// handler can keep, as one would hold on to all the others.
func (r *linkReceiver) newRequest(o *Object, env *envelope.Envelope) *Request {
	if !r.streaming || env.Verb != envelope.Tell || o.class.HasDefault || o.class.Router != nil {
		return newRequest(o, r.Link, env)
	}
	if len(r.spare) == 0 {
		r.spare = make([]Request, 32)
	}
	request := &r.spare[0]
	r.spare = r.spare[1:]
	request.init(o, r.Link, env)
	return request
}

// offerToRouter runs the router of the request's object on the reader's goroutine, and reports
// whether that took the request.
func (r *linkReceiver) offerToRouter(request *Request) (taken bool) {
	o := request.job.object
	if o == r.lookupRelay { // Its search may need this very reader.
		return false
	}
	r.exe.monitor.owed.PassedOn(&r.questions, &request.env, nil, o.name)
	r.flush()
	if request.env.Verb.Steers() && request.steer() {
		return true
	}
	defer func() {
		if cause := recover(); cause != nil {
			request.fail(o.reportPanic(cause))
			taken = true
		}
	}()
	request.job.flags.Or(jobRouted)
	return request.mayRoute() && o.class.Router(request)
}

// refuseInOrder refuses a message once those that came before it have been queued.
func (r *linkReceiver) refuseInOrder(env *envelope.Envelope, receiver kqml.Value, reason *failure.Error) {
	r.flush()
	r.refuse(env, receiver, reason)
}

// HasBatch reports whether any jobs have been gathered.
func (r *linkReceiver) HasBatch() bool { return len(r.batch) > 0 }

// Flush is called before the reader reads or waits.
func (r *linkReceiver) Flush(in *link.Reader) {
	r.flush()
	r.keepPace()
	if !in.Streaming() {
		r.spare = nil
	}
}

// End is called when nothing more will come.
func (r *linkReceiver) End() {
	r.turn.Leave()
	r.flush()
}

func (r *linkReceiver) flush() {
	if r.HasBatch() {
		batch := r.takeBatch()
		r.exe.scheduler.Offer(batch)
		clear(batch.Entries)
	}
}

func (r *linkReceiver) takeBatch() scheduler.Batch[*Object, Work] {
	batch := newBatch(r.exe, r.batch, r.wire.AddBacklog(r.batchBytes))
	r.unpaced += r.batchBytes
	r.batch = r.batch[:0]
	r.batchBytes = 0
	return batch
}

func (r *linkReceiver) keepPace() {
	if r.unpaced >= r.wire.PaceMark()/2 {
		r.unpaced = 0
		r.wire.Pace()
	}
}

// labelWait is how long the error for a message that has passed a limit waits for the
// rest, where many agents put the label.
const labelWait = time.Second

// Malformed answers text that is not a message. If it was meant as a reply, its
// slot fails now instead of at its deadline.
func (r *linkReceiver) Malformed(in *link.Reader, fault *kqml.SyntaxError) {
	r.flush()
	r.started = true
	code := codeOfSyntaxError(fault)
	reason := code.Errorf("line %d, column %d: %v", fault.Line, fault.Column, fault.Err)
	r.exe.monitor.report(Traffic{Link: r.Link, Kind: Malformed, Err: reason})
	refuse := func(partial kqml.Message) {
		var head envelope.Envelope
		receiver := head.Open(partial)
		if id, ours := slots.ParseLabel(head.InReplyTo); ours && !head.Verb.Steers() {
			r.exe.slots.Deliver(&r.source, id, slots.Answer{Err: code.Errorf("the reply could not be read: %v", fault.Err)})
		}
		r.refuse(&envelope.Envelope{Sender: head.Sender, Label: head.Label}, receiver, reason)
	}

	beginning := fault.Partial
	if !beginning.Get(kqml.ReplyWith).IsZero() || !in.Messages().Unfinished() {
		refuse(beginning)
		return
	}
	// The message may never end, so its sender is told without the label if the rest is
	// slow, and told again if a label does come.
	refused := make(chan struct{})
	timer := time.AfterFunc(labelWait, func() {
		defer close(refused)
		refuse(beginning)
	})
	in.Messages().SkipRest(fault)
	if timer.Stop() {
		refuse(fault.Partial)
		return
	}
	<-refused
	if fault.Partial != beginning {
		refuse(fault.Partial)
	}
}

func codeOfSyntaxError(fault *kqml.SyntaxError) failure.Code {
	if errors.Is(fault, kqml.ErrTooLarge) || errors.Is(fault, kqml.ErrTooDeep) {
		return failure.Limit
	}
	if coded, ok := errors.AsType[*failure.Error](fault); ok { // The reader has run out of memory.
		return coded.Code
	}
	return failure.Malformed
}
