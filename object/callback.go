package object

import (
	"context"
	"errors"
	"io"
)

// This file runs a slot's callback, with one chore for each answer, so that
// replies keep their place among the object's other messages.

func (s *slot) then(callback func(context.Context, answer)) {
	s.exe.waiting.mu.Lock()
	defer s.exe.waiting.mu.Unlock()
	if errors.Is(s.end, errSlotClosed) {
		return
	}
	s.callback = callback
	if s.runner = s.owner; s.runner == nil { // an object that nobody else can reach
		s.runner = &Object{name: s.exe.name, exe: s.exe, class: s.exe.procedures.class, state: s.exe.procedures.state}
	}
	for range s.queue {
		s.schedule(s.callNext)
	}
	if s.end != nil {
		s.schedule(s.callLast)
	}
}

func (s *slot) schedule(call func(context.Context)) {
	if s.callback != nil && !s.runner.later(&chore{do: call, dropped: s.close}) {
		s.callback = nil
		s.finish(s.exe.closedError())
	}
}

func (s *slot) callNext(ctx context.Context) {
	s.exe.waiting.mu.Lock()
	callback := s.callback
	if callback == nil || len(s.queue) == 0 {
		s.exe.waiting.mu.Unlock()
		return
	}
	a := s.pop()
	s.exe.waiting.mu.Unlock()
	callback(ctx, a)
}

func (s *slot) callLast(ctx context.Context) {
	s.exe.waiting.mu.Lock()
	callback, end := s.callback, s.end
	s.exe.waiting.mu.Unlock()
	if callback != nil && (s.mode != oneReply || !errors.Is(end, io.EOF)) {
		callback(ctx, answer{err: end})
	}
}
