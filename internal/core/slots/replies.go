package slots

import (
	"cmp"
	"context"
	"io"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/core/budget"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/kqml"
)

// This file queues a slot's replies, and hands them to a goroutine that waits.

// answerOverhead is roughly what a queued answer costs beyond its message.
const answerOverhead = 160

func (a Answer) size() int { return len(a.Message.String()) + answerOverhead }

// take receives an answer for a slot that is listed.
func (s *Slot[Q]) take(a Answer) {
	t, w := s.table, &s.waiter
	switch {
	case a.Err != nil:
		timedOutHere := a.Message.IsZero() && failure.Is(a.Err, failure.Timeout)
		s.asking = timedOutHere
		t.remove(w)
		if s.options.Mode != Subscription {
			s.failure = a.Message
		}
		s.renewOrFinish(a.Err)
		return
	case a.Kind == EndOfStream:
		s.asking = false
		s.finish(io.EOF)
		return
	case s.options.Mode == Subscription:
		t.stopClock(w)
		s.confirm()
		if a.Kind == Ready && s.options.AwaitsReady {
			return
		}
	case a.Kind == Ready:
		t.stopClock(w)
		s.ready = true
		if s.options.Mode == ManyReplies { // A ready may give a handle, which then stands for the stream.
			s.label = cmp.Or(a.Message.Get(kqml.ReplyWith).Clone(), s.label)
		}
	case w.timed:
		t.stopClock(w)
		t.startClock(w, t.now())
	}

	if full := s.checkRoom(a); full != nil {
		t.remove(w)
		s.discard()
		s.renewOrFinish(full)
		return
	}
	s.push(a)
	if s.options.Mode == OneReply {
		s.asking = false
		s.finish(io.EOF)
	}
}

func (s *Slot[Q]) checkRoom(a Answer) error {
	config := &s.table.config
	if s.queued >= config.QueueLimit {
		return failure.Busy.Errorf("the replies from %s were not taken: a slot's queue limit is %d bytes", s.options.Target, config.QueueLimit)
	}
	if s.queued+a.size() > budget.Allowance && config.Memory.Spent() {
		return failure.NoMemory(config.Memory.Limit())
	}
	return nil
}

func (s *Slot[Q]) push(a Answer) {
	s.queue = append(s.queue, a)
	s.queued += a.size()
	if s.end == nil {
		s.table.config.Memory.Force(a.size())
	}
	s.changed.Raise()
	s.schedule(s.callNext)
}

func (s *Slot[Q]) pop() Answer {
	a := s.queue[0]
	s.queue[0] = Answer{}
	s.queue = s.queue[1:]
	if len(s.queue) == 0 {
		s.queue = nil
	}
	s.queued -= a.size()
	if s.end == nil {
		s.table.config.Memory.Release(a.size())
	}
	return a
}

// Next returns the next answer. If there is none, it returns false and an answer that says why.
func (s *Slot[Q]) Next(ctx context.Context) (a Answer, more bool) {
	err := s.await(ctx, func() bool {
		more = len(s.queue) > 0
		if more {
			a = s.pop()
		} else {
			a.Message = s.failure
		}
		return more
	})
	if err != nil {
		a.Err = err
	}
	return a, more
}

// AwaitReady returns once the other side has confirmed a subscription.
func (s *Slot[Q]) AwaitReady(ctx context.Context) error {
	return s.await(ctx, func() bool { return s.renewal.established })
}

// await takes the mutex itself, and blocks until done holds or the slot ends. It calls done under the mutex.
func (s *Slot[Q]) await(ctx context.Context, done func() bool) error {
	mu := &s.table.mu
	mu.Lock()
	defer mu.Unlock()
	for !done() {
		if s.end != nil {
			return s.end
		}
		changed := s.changed.Next()
		question := s.waiter.question
		ready := s.ready
		s.waiter.blocked = ctx
		mu.Unlock()
		err := s.block(ctx, changed, question, ready)
		mu.Lock()
		s.waiter.blocked = nil
		if err != nil {
			return err
		}
	}
	return nil
}

// block is called without the mutex. After a ready the slot's own clock has stopped, so the wait
// needs a deadline.
func (s *Slot[Q]) block(ctx context.Context, changed <-chan struct{}, question Q, ready bool) error {
	t := s.table
	if ready {
		var cancel context.CancelFunc
		ctx, cancel = blocking.Bounded(ctx, t.config.Wait)
		defer cancel()
	}
	unblock, err := t.host.Block(ctx, question)
	if err != nil {
		return err
	}
	defer unblock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return failure.Interrupted(ctx, s.options.Target)
	}
}
