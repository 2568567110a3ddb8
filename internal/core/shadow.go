package core

import (
	"context"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/kqml"
)

// This file is a caller's way, from its shadow to its answer: find the route, list a waiter in package
// slots, send the question, and wait. The reader of the link ends the wait, in messagepath.go.

// A Shadow stands for an object or agent, here or elsewhere.
type Shadow struct {
	exe     *Executable
	name    string
	find    func(context.Context) (*route, error) // This is nil if it is bound to one link.
	route   atomic.Pointer[route]
	invalid error // This is nil, or why nothing can have its name.
	byName  bool  // Any executable could find it again by its name.
}

// Name returns the name that the shadow was made for, or that of the provider in use.
func (s *Shadow) Name() string {
	if r := s.route.Load(); r != nil && r.provider != "" {
		return r.provider
	}
	return s.name
}

// LastingName returns the name by which the receiver can be found after a restart, or why there is none.
func (s *Shadow) LastingName() (string, error) {
	if s.byName {
		return s.Name(), nil
	}
	if s.invalid != nil {
		return "", s.invalid
	}
	return "", failure.BadArgument.Errorf("the shadow of %s stays with one connection, and could not be found again by its name", clip.Text(s.name, 80))
}

// IsRemote reports whether the shadow's last message went down a link.
func (s *Shadow) IsRemote() bool {
	r := s.route.Load()
	return r != nil && r.link != nil
}

// LeadsToAgent finds the receiver, and reports whether that is a plain agent with a link to this executable.
// It makes no dead letter if there is none.
func (s *Shadow) LeadsToAgent(ctx context.Context) (bool, error) {
	to := s.route.Load()
	if to == nil || s.find != nil && !to.isGood() {
		var err error
		if to, err = s.find(ctx); err != nil {
			return false, err
		}
		s.route.Store(to)
	}
	return to.link != nil && !to.toPeer(), nil
}

// Beside returns a shadow of another name, reached the way that s was last reached. It does not look
// again when that link breaks.
func (s *Shadow) Beside(name string) *Shadow {
	if r := s.route.Load(); r != nil && r.link != nil {
		return r.link.Shadow(name)
	}
	return s.exe.finder.shadow(name, nil)
}

// Ask sends m and waits for the first reply.
func (s *Shadow) Ask(ctx context.Context, m kqml.Message) (slots.Answer, error) {
	return s.ask(ctx, &outgoing{message: m})
}

// Call is Ask for a typed call. The answer is empty if the call went without text, and then holds its
// own result.
func (s *Shadow) Call(ctx context.Context, c TypedCall) (slots.Answer, error) {
	return s.ask(ctx, &outgoing{call: c})
}

func (s *Shadow) ask(ctx context.Context, out *outgoing) (slots.Answer, error) {
	if s.exe.mayObserve(ctx) && s.exe.giveTrace(ctx, out) {
		return s.askObserved(ctx, out)
	}
	if err := out.takeKey(ctx); err != nil {
		return slots.Answer{}, failure.Unsent(err)
	}
	if out.key != "" {
		return s.askUntilAnswered(ctx, out)
	}
	return s.askOnce(ctx, out)
}

// askOnce puts the question again, where the name is now, if it found nobody. It was then not handled,
// so that is safe.
func (s *Shadow) askOnce(ctx context.Context, out *outgoing) (slots.Answer, error) {
	to, err := s.resolve(ctx, out.message)
	if err != nil {
		return slots.Answer{}, failure.Unsent(err)
	}
	a := s.askAlong(ctx, out, to)
	if a.Err != nil && s.find != nil && failure.Is(a.Err, failure.UnknownReceiver) {
		if now, err := s.resolve(ctx, out.message); err == nil && !now.equals(to) {
			a = s.askAlong(ctx, out, now)
		}
	}
	return a, a.Err
}

// resolve finds the route. If there is none, m, which may be zero, is a dead letter.
func (s *Shadow) resolve(ctx context.Context, m kqml.Message) (*route, error) {
	if err := s.exe.accepting(ctx); err != nil {
		return nil, err
	}
	r := s.route.Load()
	if r != nil && (s.find == nil || r.isGood()) {
		return r, nil
	}
	if isImpatient(ctx) {
		return nil, failure.Unreachable.Errorf("%s would have to be looked for", clip.Text(s.name, 80))
	}
	r, err := s.find(withoutKey(ctx))
	if err != nil {
		s.exe.monitor.DeadLetter(s.name, m, err)
		return nil, err
	}
	s.route.Store(r)
	return r, nil
}

func (s *Shadow) askAlong(ctx context.Context, out *outgoing, to *route) slots.Answer {
	e := s.exe
	q := question{owner: senderOf(ctx, e), message: out.message, call: out.call, route: to}
	if q.owner.slotsOff(slots.OneReply) {
		return unsentAnswer(errSlotsOff)
	}
	if err := releaseHeldSends(ctx, s, to); err != nil {
		return unsentAnswer(err)
	}
	if err := to.checkLink(); err != nil {
		return unsentAnswer(err)
	}
	out.timeout = envelope.TimeoutOf(ctx)
	w, err := e.slots.BeginCall(ctx, to.source(), s.name, q, out.timeout == 0)
	if err != nil {
		return unsentAnswer(err)
	}
	id := w.ID()

	q.request, err = to.transmit(ctx, out, q.owner, id)
	if q.request == nil {
		handOver(ctx)
	} else {
		var blocked *wait
		blocked, err = q.request.object.beginWait(ctx, q.request)
		defer blocked.end()
		if err == nil {
			err = q.request.enqueue(ctx)
		}
	}
	if err != nil {
		e.slots.CancelCall(w)
		return unsentAnswer(err)
	}

	a := e.slots.AwaitCall(ctx, w)
	if a.Unanswered {
		toldDeadline := out.timeout != 0 && failure.Is(a.Err, failure.Timeout)
		switch {
		case ctx.Value(discardsKey{}) != nil && to.checkLink() == nil:
			slotHost{e}.Discard(q, slots.Label(id), slots.ManyReplies)
		case !toldDeadline: // A receiver that knows the deadline needs to hear nothing more.
			q.giveUp(slots.Label(id))
		}
	}
	return a
}

type discardsKey struct{}

// Discarding returns a context whose questions are discarded if they are given up, whatever their verbs. A
// handler that has kept its request then learns of it.
func Discarding(ctx context.Context) context.Context {
	return context.WithValue(ctx, discardsKey{}, true)
}

func unsentAnswer(err error) slots.Answer { return slots.Answer{Err: failure.Unsent(err)} }

// Send sends m and wants no answer. It fails only if the message has not been sent.
func (s *Shadow) Send(ctx context.Context, m kqml.Message) error {
	return s.send(ctx, &outgoing{message: m})
}

// SendCall is Send for a typed call.
func (s *Shadow) SendCall(ctx context.Context, c TypedCall) error {
	return s.send(ctx, &outgoing{call: c})
}

func (s *Shadow) send(ctx context.Context, out *outgoing) error {
	if s.exe.mayObserve(ctx) && s.exe.giveTrace(ctx, out) {
		return s.sendObserved(ctx, out)
	}
	if err := s.sendNow(ctx, out); err != nil {
		return failure.Unsent(err)
	}
	return nil
}

func (s *Shadow) sendNow(ctx context.Context, out *outgoing) error {
	if err := out.takeKey(ctx); err != nil {
		return err
	}
	to, err := s.resolve(ctx, out.message)
	if err != nil {
		return err
	}
	from := Self(ctx)
	if turns := from.turns(); turns != nil {
		// A next or a discard is part of a call, whose answers the handler may be waiting for.
		if runningJob(ctx) != nil && !out.verb().Steers() {
			return holdSend(ctx, turns, out, &heldReceiver{s, to})
		}
		if err := releaseHeldSends(ctx, s, to); err != nil {
			return err
		}
	}
	if from != nil && from.exe != s.exe {
		from = nil
	}
	j, err := to.transmit(ctx, out, from, 0)
	if j != nil {
		err = j.enqueue(ctx)
	}
	return err
}
