package slots

import (
	"context"
	"errors"
	"io"
)

// This file hands a slot's replies to a callback. Each is a job of its own, so that replies keep
// their place among an object's other messages.

// A Runner queues a job, and reports false if it cannot. It is called under the table's mutex, so
// it must not block.
type Runner func(job func(context.Context)) bool

type callback struct {
	call    func(context.Context, Answer)
	run     Runner
	refused bool // The slot's user has closed it, and so wants no news of its end.
}

// Then has call called with each reply, and last with the error that ends the slot.
func (s *Slot[Q]) Then(run Runner, call func(context.Context, Answer)) {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	if s.callback.refused {
		return
	}
	s.callback.call = call
	s.callback.run = run
	for range s.queue {
		s.schedule(s.callNext)
	}
	if s.end != nil {
		s.schedule(s.callLast)
	}
}

func (s *Slot[Q]) schedule(job func(context.Context)) {
	if s.callback.call != nil && !s.callback.run(job) {
		s.callback.call = nil
		s.finish(s.table.host.ClosedError())
	}
}

// callNext is a job, and takes the mutex itself.
func (s *Slot[Q]) callNext(ctx context.Context) {
	s.table.mu.Lock()
	call := s.callback.call
	if call == nil || len(s.queue) == 0 {
		s.table.mu.Unlock()
		return
	}
	a := s.pop()
	s.table.mu.Unlock()
	call(ctx, a)
}

// callLast is a job, and takes the mutex itself.
func (s *Slot[Q]) callLast(ctx context.Context) {
	s.table.mu.Lock()
	call := s.callback.call
	end := s.end
	s.table.mu.Unlock()
	hadItsAnswer := s.options.Mode == OneReply && errors.Is(end, io.EOF)
	if call != nil && !hadItsAnswer {
		call(ctx, Answer{Err: end})
	}
}
