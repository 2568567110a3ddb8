package core

import (
	"context"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/kqml"
)

// A Slot collects the replies to one question, or the events of one subscription.
type Slot struct {
	replies     *slots.Slot[question]
	to          *Shadow
	owner       *Object
	message     kqml.Message
	mode        slots.Mode
	awaitsReady bool
	trace       *tracing.Context // This is the question's, and may be nil.
}

var (
	errSlotClosed = failure.Closed.Errorf("the slot is closed")
	errSlotsOff   = failure.Closed.Errorf("this object's slots are off: replies go to its default handler")
)

// Open sends m, and returns a slot for its replies.
func (s *Shadow) Open(ctx context.Context, m kqml.Message, mode slots.Mode) (*Slot, error) {
	slot := &Slot{to: s, message: m, mode: mode}
	if err := slot.open(ctx); err != nil {
		return nil, err
	}
	return slot, nil
}

// Subscribe opens a subscription that a Bond object answers at once, and waits for that answer.
func (s *Shadow) Subscribe(ctx context.Context, m kqml.Message) (*Slot, error) {
	slot := &Slot{to: s, message: m, mode: slots.Subscription, awaitsReady: true}
	if err := slot.open(ctx); err != nil {
		return nil, err
	}
	if err := slot.replies.AwaitReady(ctx); err != nil {
		slot.Close()
		return nil, err
	}
	return slot, nil
}

// open sends the slot's question. For interceptors and a tracer, that is all of the call.
func (s *Slot) open(ctx context.Context) error {
	if !s.to.exe.mayObserve(ctx) {
		return s.openNow(ctx, ctx)
	}
	out := outgoing{message: s.message}
	s.to.exe.giveTrace(ctx, &out)
	err := s.to.observe(ctx, &out, true, func(sending context.Context) error {
		s.closeIfOpen() // An interceptor may try again.
		s.trace = &out.trace
		return s.openNow(sending, ctx)
	})
	if err != nil {
		s.closeIfOpen()
	}
	return err
}

func (s *Slot) firstTrace() tracing.Context {
	if s.trace == nil {
		return tracing.Context{}
	}
	return *s.trace
}

func (s *Slot) closeIfOpen() {
	if s.replies != nil {
		s.Close()
	}
}

// openNow sends with ctx, which an interceptor may end at once. The slot lasts as long as life does.
func (s *Slot) openNow(ctx, life context.Context) error {
	e := s.to.exe
	s.owner = senderOf(ctx, e)
	to, err := s.to.resolve(ctx, s.message)
	if err != nil {
		return failure.Unsent(err)
	}
	if s.owner.slotsOff(s.mode) {
		return s.openUnlisted(ctx, to)
	}
	if err := releaseHeldSends(ctx, s.to, to); err != nil {
		return failure.Unsent(err)
	}

	options := slots.Options{Mode: s.mode, Target: s.to.name, AwaitsReady: s.awaitsReady}
	if s.mode == slots.Subscription {
		options.Renewal = slots.Renewal{Context: e.procedures.Context(), Relocatable: s.to.find != nil, Attempt: s.renew}
	}
	s.replies = e.slots.NewSlot(options)
	expectsAnswer := s.mode != slots.Subscription || s.awaitsReady
	if err := s.ask(ctx, to, expectsAnswer && !hasDeadline(life), s.firstTrace()); err != nil {
		s.Close()
		return failure.Unsent(err)
	}

	if s.mode == slots.Subscription && s.owner != nil {
		subscriptions := &s.owner.extra().subscriptions
		if s.replies.Join(subscriptions) && s.owner.removed.Load() {
			e.slots.CloseGroup(subscriptions, s.owner.goneError())
		}
	}
	if done := life.Done(); done != nil && done != e.ctx.Done() {
		s.replies.EndWith(life)
	}
	return nil
}

// openUnlisted sends the question for an object whose slots are off. The label
// is not a slot's, so that the replies pass on to the object.
func (s *Slot) openUnlisted(ctx context.Context, to *route) error {
	var label kqml.Value
	s.replies, label = s.to.exe.slots.NewUnlisted(s.mode, s.questionAlong(to), errSlotsOff)
	return failure.Unsent(s.to.sendNow(ctx, &outgoing{message: s.message.With(kqml.ReplyWith, label), trace: s.firstTrace()}))
}

func (s *Slot) questionAlong(to *route) question {
	return question{owner: s.owner, message: s.message, route: to}
}

// ask lists the slot and sends its question.
func (s *Slot) ask(ctx context.Context, to *route, timed bool, trace tracing.Context) error {
	if err := to.checkLink(); err != nil {
		return err
	}
	q := s.questionAlong(to)
	id, err := s.replies.List(to.source(), q, timed)
	if err != nil {
		return err
	}
	out := outgoing{message: labelInside(s.message, id), trace: trace}
	if s.mode != slots.Subscription {
		out.timeout = envelope.TimeoutOf(ctx)
		if err := out.takeKey(ctx); err != nil {
			return s.replies.Sent(id, q, err)
		}
	}
	q.request, err = to.transmit(ctx, &out, s.owner, id)
	if q.request != nil {
		err = q.request.enqueue(ctx)
	}
	return s.replies.Sent(id, q, err)
}

// renew subscribes again.
func (s *Slot) renew(ctx context.Context) slots.Attempt {
	to, err := s.to.resolve(ctx, s.message)
	if err != nil {
		return slots.Attempt{Err: err, Final: failure.Is(err, failure.Closed)}
	}
	isPlainAgent := to.link != nil && !to.toPeer()
	return slots.Attempt{Err: s.ask(ctx, to, s.awaitsReady, tracing.Context{}), Unconfirmed: isPlainAgent}
}

// labelInside gives the query in a standby the slot's label, as the answers
// will carry that query's.
func labelInside(m kqml.Message, id uint64) kqml.Message {
	if !m.Is(kqml.Standby) {
		return m
	}
	query, err := m.Content().Message()
	if err != nil {
		return m
	}
	return m.With(kqml.Content, query.With(kqml.ReplyWith, slots.Label(id)).Value())
}

// Next waits for the next reply, and reports whether more may follow.
func (s *Slot) Next(ctx context.Context) (a slots.Answer, more bool) {
	if timer := timerOf(ctx); timer != nil {
		defer timer.addWait(timer.now())
	}
	return s.replies.Next(ctx)
}

// Then has the callback run with each reply, as a handler of the slot's owner.
func (s *Slot) Then(callback func(context.Context, slots.Answer)) {
	e := s.to.exe
	runner := s.owner
	if runner == nil { // Nobody else can reach this object.
		runner = objectOfClass(e, e.name, e.procedures.class, e.procedures.state)
	}
	run := func(do func(context.Context)) bool { return runner.later(&internalJob{do: do, dropped: s.Close}) }
	s.replies.Then(run, s.tracedCallback(callback))
}

// Close drops the replies not yet taken and, if more could come, sends discard.
func (s *Slot) Close() { s.replies.Close(errSlotClosed) }
