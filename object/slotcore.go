package object

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/kqml"
)

type slotMode uint8

const (
	oneReply slotMode = iota
	manyReplies
	subscription
)

// A slot is the untyped core of a Slot. waiting.mu guards what changes in it.
type slot struct {
	waiter
	exe        *Executable
	question   kqml.Message
	mode       slotMode
	hidesReady bool // the ready that confirms a subscription is not an event

	ctx     context.Context // ends with the slot, which stops a renewal
	cancel  context.CancelFunc
	unwatch func() bool

	label   kqml.Value
	request *job // the question, if it went to a local object
	held    bool // the other side has said ready
	asking  bool // the other side may still send replies

	queue   []answer
	queued  int   // bytes
	end     error // comes after the queue; nil while the slot is open
	changed blocking.Signal

	callback func(context.Context, answer)
	runner   *Object // whose handler the callback runs as

	renewal
}

func newSlot(ctx context.Context, to *Shadow, m kqml.Message, mode slotMode) *slot {
	s := &slot{exe: to.exe, question: m, mode: mode}
	s.waiter = waiter{owner: to.exe.sender(ctx), to: to, about: outgoing{message: m}, slot: s}
	return s
}

func (s *slot) open(ctx context.Context) error {
	to, err := s.to.resolve(ctx, s.question)
	if err != nil {
		return err
	}
	if s.owner.slotsOff(s.mode) {
		return s.openUnlisted(ctx, to)
	}
	t := &s.exe.waiting
	if s.mode == subscription {
		s.ctx, s.cancel = context.WithCancel(s.exe.procedures.Context())
	}
	timed := !hasDeadline(ctx) && (s.mode != subscription || !s.established)
	if err := s.ask(ctx, to, timed); err != nil {
		s.close()
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.end != nil {
		return nil
	}
	if s.mode == subscription && s.owner != nil {
		x := s.owner.extra()
		if x.subscriptions = with(x.subscriptions, s, struct{}{}); s.owner.removed.Load() {
			s.closeLocked(s.owner.goneError())
		}
	}
	if done := ctx.Done(); done != nil && done != s.exe.ctx.Done() {
		s.unwatch = context.AfterFunc(ctx, func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			s.finish(waitError(ctx, s.to.name))
		})
	}
	return nil
}

// openUnlisted sends the question for an object whose slots are off. The label
// is not a slot's, so that the replies pass on to the object.
func (s *slot) openUnlisted(ctx context.Context, to *route) error {
	t := &s.exe.waiting
	t.mu.Lock()
	t.last++
	s.label = kqml.Word(string(appendLabel([]byte("un"), t.last)))
	t.mu.Unlock()
	s.route, s.end, s.asking, s.established = to, errSlotsOff, true, true
	return s.to.Send(ctx, s.question.With(kqml.ReplyWith, s.label))
}

// ask lists the slot and sends its question.
func (s *slot) ask(ctx context.Context, to *route, timed bool) error {
	t := &s.exe.waiting
	t.mu.Lock()
	err := s.end
	if s.link = to.link; err == nil {
		err = t.addLocked(&s.waiter, timed)
	}
	id := s.id
	s.route, s.label, s.asking = to, kqml.Word(string(appendLabel(nil, id))), err == nil
	t.mu.Unlock()
	if err != nil {
		return err
	}
	j, err := s.exe.transmit(ctx, outgoing{message: labelInside(s.question, id)}, to, s.owner, id)
	if j != nil {
		err = s.exe.enqueue(ctx, j)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case s.id != id: // it has failed and been renewed already
	case err == nil && s.end != nil && !s.asking: // closed meanwhile: that discard may have gone first
		s.asking = s.mode == subscription
		s.discard()
	case err == nil:
		s.request = j
	case t.removeLocked(&s.waiter):
		s.asking = false
		return err
	}
	return nil
}

// labelInside gives the query in a standby the slot's label, as the answers
// will carry that query's.
func labelInside(m kqml.Message, slot uint64) kqml.Message {
	if !m.Is(kqml.Standby) {
		return m
	}
	query, err := m.Content().Message()
	if err != nil {
		return m
	}
	return m.With(kqml.Content, query.With(kqml.ReplyWith, kqml.Word(string(appendLabel(nil, slot)))).Value())
}

// take receives an answer. The slot is listed.
func (s *slot) take(a answer) {
	t := &s.exe.waiting
	switch {
	case a.err != nil:
		s.asking = a.message.IsZero() && errors.Is(a.err, ErrTimeout)
		if t.removeLocked(&s.waiter); !s.renewAfter(a.err) {
			s.finish(a.err)
		}
		return
	case a.verb == verbEOS:
		s.asking = false
		s.finish(io.EOF)
		return
	case s.mode == subscription:
		t.stopClock(&s.waiter)
		if s.confirm(); a.verb == verbReady && s.hidesReady {
			return
		}
	case a.verb == verbReady: // the other side now waits for this one
		t.stopClock(&s.waiter)
		if s.held = true; s.mode == manyReplies {
			s.label = cmp.Or(a.message.Get(kqml.ReplyWith).Clone(), s.label) // the handle
		}
	case s.timed:
		t.stopClock(&s.waiter)
		t.startClock(&s.waiter, s.exe.now())
	}
	if full := s.makeRoom(a); full != nil {
		t.removeLocked(&s.waiter)
		if s.discard(); !s.renewAfter(full) {
			s.finish(full)
		}
		return
	}
	if s.push(a); s.mode == oneReply {
		s.asking = false
		s.finish(io.EOF)
	}
}

func (a answer) size() int { return len(a.message.String()) + jobOverhead }

func (s *slot) makeRoom(a answer) error {
	if limit := s.exe.limits.Queue; s.queued >= limit {
		return ErrBusy.errorf("the replies from %s were not taken: a slot's queue limit is %d bytes", s.to.name, limit)
	}
	if s.queued+a.size() > allowance && s.exe.memory.spent() {
		return s.exe.memory.refusal()
	}
	return nil
}

func (s *slot) push(a answer) {
	s.queue = append(s.queue, a)
	if s.queued += a.size(); s.end == nil {
		s.exe.memory.force(a.size())
	}
	s.changed.Raise()
	s.schedule(s.callNext)
}

func (s *slot) pop() answer {
	a := s.queue[0]
	s.queue[0] = answer{}
	if s.queue = s.queue[1:]; len(s.queue) == 0 {
		s.queue = nil
	}
	if s.queued -= a.size(); s.end == nil {
		s.exe.memory.release(a.size())
	}
	return a
}

// finish ends the slot with err, which comes after the answers already queued.
// Those stop counting toward the budget, as nobody has to take them.
func (s *slot) finish(err error) {
	if s.end != nil {
		return
	}
	s.end = err
	s.exe.waiting.removeLocked(&s.waiter)
	s.exe.memory.release(s.queued)
	s.discard()
	if s.unwatch != nil {
		s.unwatch()
	}
	if s.cancel != nil {
		s.cancel()
	}
	if s.mode == subscription && s.owner != nil {
		delete(s.owner.extra().subscriptions, s)
	}
	s.changed.Raise()
	s.schedule(s.callLast)
}

// discard tells the other side to send no more. It never blocks.
func (s *slot) discard() {
	if !s.asking || s.mode == oneReply {
		return
	}
	s.asking = false
	m := kqml.NewMessage(kqml.Discard, kqml.Value{}).With(kqml.InReplyTo, s.label).With(kqml.Sender, s.question.Get(kqml.Sender))
	text, _ := s.exe.compose(nil, outgoing{message: m}, s.route, s.owner, 0) // too small to fail
	if s.route.link != nil {
		s.route.link.force(text)
	} else if j, _ := s.exe.localRequest(s.route.object, text); j != nil {
		s.exe.scheduler.push(j)
	}
}

var errSlotClosed = ErrClosed.errorf("the slot is closed")

func (s *slot) close() {
	s.exe.waiting.mu.Lock()
	defer s.exe.waiting.mu.Unlock()
	s.closeLocked(errSlotClosed)
}

func (s *slot) closeLocked(err error) {
	s.callback = nil
	s.finish(err)
	s.discard()
	s.queue = nil
}

// await blocks until done, which is called under the lock, holds.
func (s *slot) await(ctx context.Context, done func() bool) error {
	mu := &s.exe.waiting.mu
	for {
		mu.Lock()
		if done() {
			mu.Unlock()
			return nil
		}
		if err := s.end; err != nil {
			mu.Unlock()
			return err
		}
		changed, request, held := s.changed.Next(), s.request, s.held
		s.handler = jobOf(ctx)
		mu.Unlock()
		err := s.block(ctx, changed, request, held)
		mu.Lock()
		s.handler = nil
		if mu.Unlock(); err != nil {
			return err
		}
	}
}

func (s *slot) block(ctx context.Context, changed <-chan struct{}, request *job, bounded bool) error {
	if bounded {
		var cancel context.CancelFunc
		ctx, cancel = s.exe.bounded(ctx)
		defer cancel()
	}
	if request == nil {
		handOver(ctx)
	} else {
		w, err := s.exe.scheduler.beginWait(ctx, request.object, request)
		if err != nil {
			return err
		}
		defer s.exe.scheduler.endWait(w)
	}
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return waitError(ctx, s.to.name)
	}
}

// next returns the next answer, and false if it is why no more will come.
func (s *slot) next(ctx context.Context) (a answer, more bool) {
	err := s.await(ctx, func() bool {
		if more = len(s.queue) > 0; more {
			a = s.pop()
		}
		return more
	})
	if err != nil {
		a.err = err
	}
	return a, more
}
