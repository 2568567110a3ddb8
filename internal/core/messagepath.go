package core

import (
	"cmp"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/link"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/core/scheduler"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/kqml"
)

// This file is a message's way, in order, from the socket to its handler and back. The turnings off
// that way are in other files.

// 1. Reading. Package link cuts the stream into messages, within the limits on size and memory, and
// gives each to Receive on the link's own goroutine.

// Receive takes greetings and heartbeats, and shows any other message to those who watch.
func (r *linkReceiver) Receive(in *link.Reader, m kqml.Message) {
	if r.turn != nil {
		r.receiveInTurn(in, m)
		return
	}
	var env envelope.Envelope
	receiver := env.OpenRead(m, in.Messages())
	if r.takeLinkTalk(&env, receiver) {
		return
	}
	if env.Verb == envelope.Error && m.Get(kqml.Code).Is(string(failure.UnknownReceiver)) {
		r.misses.Add(1)
	}
	by := r.speaker(env.Sender)

	in.Count()
	if observe.IsAtMonitor(env.Sender.String()) || observe.IsAtMonitor(receiver.String()) {
		in.LeaveOut(m)
	}
	step := r.exe.monitor.received(by, m)

	r.streaming = in.Streaming()
	if by == r.Link {
		r.deliver(&env, receiver, step)
	} else {
		by.adoption.Load().deliver(&env, receiver, step)
	}
}

// 2. Routing. The message goes down another link, to a slot, to an object, or back to its sender as
// an error. This is the one place that decides which.

func (r *linkReceiver) deliver(env *envelope.Envelope, receiver kqml.Value, step string) {
	e := r.exe
	if env.HasTrace() && r.Peer() == "" && tracing.Of(env.Message).Parent != "" {
		r.knowsTraces.Store(true)
	}
	was := envelope.Address{Sender: env.Sender.String(), Receiver: receiver.String()}
	if name := r.holder.Signature(); name != nil && env.Sender.IsZero() && r.Peer() == "" {
		env.Sender = *name
	}
	if e.gate != nil {
		if reason := r.checkSender(env); reason != nil {
			r.refuseInOrder(env, receiver, reason)
			return
		}
	}

	d, reason := r.destination(env, receiver)
	if reason != nil {
		r.refuse(env, receiver, reason)
		return
	}
	if d.object == nil && !receiver.IsZero() && r.passOn(env, was, d) {
		return
	}
	env.Unsigned = was.Sender == "" && !env.Sender.IsZero()
	if !env.InReplyTo.IsZero() {
		r.flush()
		if takeReply(e, &r.source, env) {
			return
		}
	}

	o := d.object
	if o == nil {
		o = r.defaultReceiver(env, receiver)
	}
	if r.lookupRelay != nil && o != nil && (o == r.lookupRelay || len(r.placing) > 0) {
		o = r.keepOrder(o, receiver)
	}
	if e.gate != nil {
		if reason := r.checkReach(env, receiver, o); reason != nil {
			r.refuseInOrder(env, receiver, reason)
			return
		}
	}
	switch {
	case o == nil:
		r.refuse(env, receiver, e.unknownReceiver(receiver.String()))
	case e.closing.Load() && !env.IsReply():
		r.refuse(env, receiver, e.closedError())
	default:
		request := r.newRequest(o, env)
		request.span.nameStep(step)
		request.job.reachedBy(d.bare && o == d.object)
		if o.class.Router == nil || !r.offerToRouter(request) {
			r.queue(request)
		}
	}
}

// 3. Queueing. The reader gathers requests until it has no more bytes, and then offers them to the
// scheduler.

func (r *linkReceiver) queue(request *Request) {
	if request.job.object != r.lookupRelay {
		r.owe(request)
	}
	r.batchBytes += int(request.job.Size)
	r.batch = append(r.batch, request.job.entry())
	if len(r.batch) == batchJobs || r.batchBytes > r.wire.PaceMark()/2 {
		r.flush()
		r.keepPace()
	}
}

// Serve queues the gathered jobs. If no other goroutine is messaging, the reader takes that role and
// runs them itself.
func (r *linkReceiver) Serve(relieve func()) bool {
	// A goroutine that gets stuck in a handler keeps its worker, and the next reader needs another.
	worker := r.worker
	if worker == nil {
		worker = new(scheduler.Worker[*Object, Work])
	}
	r.worker = nil
	stillReader := r.exe.scheduler.OfferAndServe(r.takeBatch(), worker, relieve)
	if stillReader {
		r.worker = worker
	}
	return stillReader
}

// 4. Handling. The scheduler calls back, with the object to itself, and recovers from a panic.

// Run drops a job that may not run or that nobody wants any more, and otherwise does its work.
func (schedulerHost) Run(o *Object, w Work) {
	j := w.Job()
	span := j.span()
	if span != nil {
		span.begin(j)
	}
	reason := j.unwanted()
	if o.exe.names.IsLeased() {
		reason = cmp.Or(j.withheld(), reason)
	}
	switch {
	case o.removed.Load():
		j.drop(o.goneError())
	case o.exe.scheduler.Stopped() && !j.isInternal(): // Callbacks still learn of the close.
		j.drop(o.exe.closedError())
	case reason != nil:
		j.drop(reason)
	case o.stored:
		o.runStored(j)
	default:
		j.flags.Or(jobRunning)
		w.Run()
		o.announceChanges()
	}
	j.flags.Or(jobFinished)
	if span != nil {
		span.handled()
	}
}

// Run sees to it that an alarm, or a message with a key, takes effect once.
func (r *Request) Run() {
	switch {
	case r.self != nil:
		r.runForSelf()
	case r.env.Keyed && r.heedsKey():
		r.runKeyed()
	default:
		r.dispatch()
	}
	r.leaveBacklog()
}

// dispatch has package object find the operation, pass the gate with [Request.Permit], and call the handler.
func (r *Request) dispatch() {
	class := r.job.object.class
	switch {
	case r.env.Verb.Steers() && r.steer():
	case class.Router != nil && !r.job.is(jobRouted) && r.mayRoute() && class.Router(r):
	default:
		if err := class.Behavior.Dispatch(r); err != nil {
			r.noteError(err)
			r.handlerFailed(failure.OfHandler(err))
		}
	}
}

// 5. Replying. The handler's result is written as text. A durable object holds that back until its
// state is stored.

// Answer sends a result, if the sender wants one.
func (r *Request) Answer(result any) error {
	switch {
	case !r.env.WantsReply():
		if r.key != nil { // A repeat may want it.
			r.key.noteAnswer(envelope.Tell, kqml.Message{}, result)
		}
		return nil
	case r.env.Verb == envelope.Request:
		return r.reply(envelope.Reply, kqml.Message{}, result)
	}
	return r.reply(envelope.Tell, kqml.Message{}, result)
}

var errConversationOver = failure.Closed.Errorf("the conversation is over")

// reply sends m, or if m is zero a message with verb v and the given content.
func (r *Request) reply(v envelope.Verb, m kqml.Message, content any) error {
	o := r.job.object
	c := r.conversation.Load()
	if c != nil && c.HasEnded() || r.job.is(jobFailed) {
		return errConversationOver
	}
	buf := takeScratch()
	defer recycleScratch(buf)
	text, err := composeReply(*buf, o, &r.env, v, m, content)
	*buf = text
	if err != nil {
		return err
	}

	turns := o.turns()
	if v.IsFailure() {
		r.job.flags.Or(jobAnswered | jobFailed)
		r.span.noteFailure(failure.InMessage(m))
	} else {
		if err := o.exe.limits.checkSize(text); err != nil {
			return err
		}
		if turns != nil {
			if err := turns.CheckRoomForReply(); err != nil {
				return err
			}
		}
		r.job.flags.Or(jobAnswered)
	}
	if r.key != nil {
		r.key.noteAnswer(v, m, content)
	}
	if turns != nil {
		return r.sendWhenStored(turns, v, text)
	}
	return r.send(v, text)
}

// 6. Writing. Package link writes a lone answer at once. Otherwise the link's writer joins all that
// is waiting into one write.

// send sends the text of a reply whose verb is v.
func (r *Request) send(v envelope.Verb, text []byte) (err error) {
	e := r.job.object.exe
	c := r.conversation.Load()
	if r.key != nil {
		text = r.finishKey(v, text)
	}
	if l := r.link; l != nil {
		if !r.job.is(jobOwed) { // Otherwise settle sees to it.
			e.monitor.owed.Answered(&l.questions, r.env.Label)
		}
		if observe.IsAtMonitor(r.env.Sender.String()) {
			err = l.wire.LeaveOut(text, func() error { return l.reply(&r.job, text, v.IsFailure()) })
		} else {
			err = l.reply(&r.job, text, v.IsFailure())
		}
		if err != nil && l.wire.IsBroken() { // No other answer will follow.
			r.span.noteFailure(err)
			r.span.finish(pendingAnswer)
		}
	} else {
		err = replyLocally(e, text)
		if err != nil && failure.Is(err, failure.Limit) && !v.IsFailure() {
			r.retract(err) // A remote asker's own reader would tell it this.
		}
	}

	switch isLast := v.IsFailure() || v == envelope.EOS; {
	case isLast && c != nil:
		e.conversations.End(c)
	case isLast || err == nil && r.env.Verb != envelope.StreamAll:
		r.settle()
	}
	return err
}
