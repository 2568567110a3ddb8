package database

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// streamAll reads through a connection of its own, beside the other messages.
func (s *service) streamAll(ctx context.Context, content kqml.Value) iter.Seq2[kqml.Value, error] {
	p, from, err := s.query(ctx, content)
	if err != nil {
		return failing(err)
	}
	earlier := s.queue.changesOf(clientOf(ctx))
	return func(yield func(kqml.Value, error) bool) {
		for _, over := range earlier {
			select {
			case <-over:
			case <-ctx.Done():
				yield(kqml.Value{}, context.Cause(ctx))
				return
			}
		}
		select {
		case s.streams <- struct{}{}:
		default:
			yield(kqml.Value{}, fault.Errorf(object.ErrBusy, "too many streams are open: the limit is %d", maxStreams))
			return
		}
		ctx, cancel := context.WithCancelCause(ctx)
		var taken atomic.Int64
		var watching sync.WaitGroup
		defer watching.Wait()
		defer cancel(nil)
		watching.Go(func() {
			defer func() { <-s.streams }() // The end of ctx frees the connection, even while yield blocks.
			s.watch(ctx, &taken, cancel)
		})
		for row, err := range from.find(ctx, s.pool, p, 0) {
			if err != nil {
				err = s.explain(ctx, err)
			}
			taken.Add(1)
			if !yield(row, err) {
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
			cancel(fault.Errorf(ErrOverdue, "the stream stood still for %v", s.idle))
		}
	}
}
