package core

import (
	"cmp"
	"context"
	"strings"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/routing"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/kqml"
)

// Forward passes m on in the name of the request's sender, so that replies go there.
func (r *Request) Forward(to *Shadow, m kqml.Message) error {
	o := r.job.object
	route, err := r.routeTo(to)
	if err != nil {
		return err
	}
	if m.IsZero() {
		if r.isBetweenAgents(route) {
			r.noteForwarded(&r.env, route)
			signed := envelope.Address{Sender: r.env.Sender.String()}
			return route.link.sendReaddressed(&r.job, r.env.Message, envelope.Address{}, signed)
		}
		m = r.env.Signed()
	}

	m = r.withTrace(m, route)
	f := forwarding{request: r, route: route}
	f.was.Receiver = f.env.Open(m).String()
	f.was.Sender = f.env.Sender.String()
	if f.env.Sender.IsZero() {
		f.env.Sender = r.env.Sender
	}
	if r.IsGuarded() {
		if reason := r.permitForward(&f.env, route); reason != nil {
			o.exe.monitor.DeadLetter(to.name, m, reason)
			return reason
		}
	}
	if turns := o.turns(); turns != nil {
		held := f // Only this copy has to be on the heap.
		err = r.holdForward(turns, &heldReceiver{to, route}, len(m.String()), held.send)
	} else {
		err = f.send(&r.job)
	}
	if err == nil && f.isTheQuestion() {
		r.job.flags.Or(jobForwarded)
	}
	return err
}

// withTrace makes the request's handler the cause of a message that it passes on. What one plain agent
// writes to another is left as it is.
func (r *Request) withTrace(m kqml.Message, to *route) kqml.Message {
	isFromAgent := r.link != nil && r.link.Peer() == ""
	if !r.job.is(jobHasSpan|jobHasTrace) || isFromAgent && to.link != nil && !to.toPeer() {
		return m
	}
	trace := r.job.object.exe.TraceOf(&r.job)
	if trace.IsZero() {
		return m
	}
	return to.link.traceFor(trace).Into(m)
}

// routeTo does not search for an object that was here, as a search could need the
// very reader that is forwarding.
func (r *Request) routeTo(to *Shadow) (*route, error) {
	e := r.job.object.exe
	route := to.route.Load()
	switch {
	case route == nil:
		return to.resolve(&r.job, r.env.Message)
	case route.object == nil || route.isGood():
		return route, nil
	}
	route = e.finder.locateHere(to.name)
	if route == nil {
		return nil, e.unknownReceiver(to.name)
	}
	return route, nil
}

// isBetweenAgents recognises the most common case by far, which needs only a :sender added.
func (r *Request) isBetweenAgents(to *route) bool {
	toAgent := to.link != nil && to.receiver == "" && to.link.Peer() == ""
	o := r.job.object
	needsChecks := o.exe.gate != nil || o.exe.names.IsLeased() || o.stored
	return toAgent && r.env.Unsigned && !r.job.is(jobOwed) && !needsChecks
}

// A forwarding is a message on its way on, in the name of a request's sender.
type forwarding struct {
	request *Request
	route   *route
	env     envelope.Envelope
	was     envelope.Address // This is what the message's text says.
}

// isTheQuestion reports whether the receiver's answer will be the request's.
func (f *forwarding) isTheQuestion() bool {
	asked := &f.request.env
	return f.env.Sender == asked.Sender && f.env.Label == asked.Label && f.env.WantsReply()
}

func (f *forwarding) send(ctx context.Context) error {
	if f.route.object != nil {
		f.sendToObject()
	} else if err := f.sendDownLink(ctx); err != nil {
		return err
	}
	if f.isTheQuestion() {
		f.request.job.flags.Or(jobForwarded)
		f.request.settle() // The new request, or a relayed question, keeps the asker's link open now.
	}
	return nil
}

func (f *forwarding) sendToObject() {
	r := f.request
	env := f.env
	if f.was.Sender == "" {
		env.Message = env.Message.With(kqml.Sender, env.Sender)
	}
	passed := newRequest(f.route.object, r.link, &env)
	passed.behalf = r.behalf
	if f.isTheQuestion() {
		passed.deadline = r.deadline
	}
	passed.job.reachedBy(f.route.bare)
	passed.offer()
}

func (f *forwarding) sendDownLink(ctx context.Context) error {
	r := f.request
	to := f.route.link
	e := to.exe
	if withheld := f.route.withheld(); withheld != nil && !f.env.IsReply() {
		if !isReleased(ctx) { // A held message is counted where it is released.
			e.monitor.DeadLetter(to.describe(), f.env.Message, withheld)
		}
		return withheld
	}
	now, followed, err := f.prepareAnswer()
	if err != nil {
		return err
	}
	r.noteForwarded(&f.env, f.route)
	err = to.sendReaddressed(ctx, messageFor(to, r.link, &f.env), f.was, now)
	if err != nil && followed != nil {
		e.routes.End(followed)
	}
	return err
}

// prepareAnswer sees to it that an answer from the link will find the request's sender. It returns the
// address to write, and the relayed question if it needs one.
func (f *forwarding) prepareAnswer() (now envelope.Address, followed *routing.Question[*Link], err error) {
	r := f.request
	to := f.route.link
	e := r.job.object.exe
	toPeer := to.Peer() != ""
	now = envelope.Address{Sender: f.env.Sender.String(), Receiver: cmp.Or(f.route.receiver, f.was.Receiver)}
	if r.link == nil {
		if id, ours := slots.ParseLabel(f.env.Label); ours {
			e.slots.Delegate(id, &to.source)
		}
		if toPeer && !strings.Contains(now.Sender, "@") {
			now.Sender += "@" + e.name
		}
		return now, nil, nil
	}

	if err := routing.CheckRelays(&f.env); err != nil {
		return now, nil, err
	}
	now.Sender = e.routes.ReturnAddress(&r.link.end, &to.end, f.env.Sender)
	needsPermit := e.gate != nil && f.env.Sender == r.env.Sender // Only a relayed question lets the answer in.
	isOwed := toPeer && r.job.is(jobOwed) && f.isTheQuestion()
	if needsPermit || isOwed {
		followed, err = e.routes.Follow(&r.link.end, &to.end, &f.env, now)
	}
	return now, followed, err
}

// noteForwarded keeps the list of owed questions up to date, before env goes down a link.
func (r *Request) noteForwarded(env *envelope.Envelope, to *route) {
	owed := to.link.exe.monitor.owed
	owed.Answered(&to.link.questions, env.InReplyTo)
	if r.link != nil && env.Label == r.env.Label {
		r.link.exe.monitor.owed.PassedOn(&r.link.questions, env, to.link, to.receiver)
	}
}
