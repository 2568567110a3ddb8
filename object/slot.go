package object

import (
	"context"
	"errors"
	"io"
	"iter"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/slots"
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
	core *core.Slot
	read func(slots.Answer) (T, error)
}

func openSlot[T any](ctx context.Context, to *Shadow, m kqml.Message, mode slots.Mode, read func(slots.Answer) (T, error)) (*Slot[T], error) {
	s, err := to.core().Open(ctx, m, mode)
	if err != nil {
		return nil, public(err)
	}
	return &Slot[T]{s, read}, nil
}

// subscribe opens a subscription that a Bond object answers at once, and waits
// for that answer.
func subscribe[T any](ctx context.Context, to *Shadow, m kqml.Message, read func(slots.Answer) (T, error)) (*Slot[T], error) {
	s, err := to.core().Subscribe(ctx, m)
	if err != nil {
		return nil, public(err)
	}
	return &Slot[T]{s, read}, nil
}

func (s *Slot[T]) value(a slots.Answer) (value T, err error) {
	if a.Err != nil {
		return value, public(a.Err)
	}
	return s.read(a)
}

// Next waits for the next reply. After the last one, or eos, the error is
// [io.EOF]. If ctx ends, only this wait ends: the slot stays open.
func (s *Slot[T]) Next(ctx context.Context) (T, error) {
	a, _ := s.core.Next(ctx)
	return s.value(a)
}

// All yields what Next returns until the slot or ctx ends, without the final
// [io.EOF]. It closes the slot when the loop is over.
func (s *Slot[T]) All(ctx context.Context) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		defer s.Close()
		for {
			a, more := s.core.Next(ctx)
			if errors.Is(a.Err, io.EOF) || !yield(s.value(a)) || !more {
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
	s.core.Then(func(ctx context.Context, a slots.Answer) {
		value, err := s.value(a)
		f(ctx, value, err)
	})
}

// Close drops the replies not yet taken and, if more could come, sends discard.
func (s *Slot[T]) Close() { s.core.Close() }
