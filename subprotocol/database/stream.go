package database

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// streamAll reads through a connection of its own, beside the other messages.
func (s *service) streamAll(ctx context.Context, content kqml.Value) iter.Seq2[kqml.Value, error] {
	p, from, err := s.query(ctx, content)
	if err != nil {
		return failing(err)
	}
	return func(yield func(kqml.Value, error) bool) {
		select {
		case s.streams <- struct{}{}:
		default:
			yield(kqml.Value{}, object.ErrBusy.Errorf("too many streams are open: the limit is %d", maxStreams))
			return
		}
		ctx, cancel := context.WithCancelCause(ctx)
		var taken atomic.Int64
		var watching sync.WaitGroup
		defer watching.Wait()
		defer cancel(nil)
		watching.Go(func() {
			defer func() { <-s.streams }() // the end of ctx frees the connection, even while yield blocks
			s.watch(ctx, &taken, cancel)
		})
		for row, err := range from.find(ctx, s.pool, p, 0) {
			if err != nil {
				err = s.explain(ctx, err)
			}
			if taken.Add(1); !yield(row, err) {
				return
			}
		}
	}
}

// watch returns when a stream is over, and ends one that has stood still.
func (s *service) watch(ctx context.Context, taken *atomic.Int64, cancel context.CancelCauseFunc) {
	for before := int64(0); blocking.Sleep(ctx, s.idle) == nil; {
		if now := taken.Load(); now != before {
			before = now
		} else {
			cancel(ErrOverdue.Errorf("the stream stood still for %v", s.idle))
		}
	}
}
