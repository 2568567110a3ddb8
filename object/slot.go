package object

import (
	"context"
	"errors"
	"io"
	"iter"

	"github.com/bondkqml/bond/kqml"
)

// A Slot collects the replies to one question, or the events of one
// subscription. Take them with Next or All, or give the slot a callback with
// Then. Its methods are safe for concurrent use.
//
// A subscription outlives a broken link: it is renewed when the object can be
// reached again, and the slot then yields [ErrGap] once and carries on. The
// same happens when more than [Limits].Queue of events go untaken. Every other
// error ends the slot, apart from a reply that is not a T.
type Slot[T any] struct {
	core *slot
	read func(answer) (T, error)
}

func openSlot[T any](ctx context.Context, to *Shadow, m kqml.Message, mode slotMode, read func(answer) (T, error)) (*Slot[T], error) {
	s := newSlot(ctx, to, m, mode)
	s.established = true
	if err := s.open(ctx); err != nil {
		return nil, err
	}
	return &Slot[T]{s, read}, nil
}

// subscribe opens a subscription that a Bond object answers at once, and waits
// for that answer.
func subscribe[T any](ctx context.Context, to *Shadow, m kqml.Message, read func(answer) (T, error)) (*Slot[T], error) {
	s := newSlot(ctx, to, m, subscription)
	s.hidesReady = true
	if err := s.open(ctx); err != nil {
		return nil, err
	}
	if err := s.await(ctx, func() bool { return s.established }); err != nil {
		s.close()
		return nil, err
	}
	return &Slot[T]{s, read}, nil
}

func (s *Slot[T]) value(a answer) (value T, err error) {
	if a.err != nil {
		return value, a.err
	}
	return s.read(a)
}

// Next waits for the next reply. After the last one, or eos, the error is
// [io.EOF]. If ctx ends, only this wait ends: the slot stays open.
func (s *Slot[T]) Next(ctx context.Context) (T, error) {
	a, _ := s.core.next(ctx)
	return s.value(a)
}

// All yields what Next returns until the slot or ctx ends, without the final
// [io.EOF]. It closes the slot when the loop is over.
func (s *Slot[T]) All(ctx context.Context) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		defer s.Close()
		for {
			a, more := s.core.next(ctx)
			if errors.Is(a.err, io.EOF) || !yield(s.value(a)) || !more {
				return
			}
		}
	}
}

// Then has f called with each reply, in order, and last with the error that
// ends the slot: [io.EOF] after eos, and none after an operation's one result
// or Close. If an object opened the slot, f runs as one of its handlers.
// Call Then once, and use neither Next nor All afterwards.
func (s *Slot[T]) Then(f func(ctx context.Context, value T, err error)) {
	s.core.then(func(ctx context.Context, a answer) {
		value, err := s.value(a)
		f(ctx, value, err)
	})
}

// Close drops the replies not yet taken and, if more could come, sends discard.
func (s *Slot[T]) Close() { s.core.close() }
