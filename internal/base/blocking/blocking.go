// Package blocking holds the small ways in which goroutines wait, and wake each other.
package blocking

import (
	"context"
	"time"
)

// Nudge wakes the one goroutine that waits on c, which has room for one.
func Nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Sleep pauses for d, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Bounded gives ctx a deadline if it has none. One that has is returned as it is, and
// cancel then does nothing.
func Bounded(ctx context.Context, wait time.Duration) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, wait)
}

// Within returns a context like ctx that also ends when other does.
func Within(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// A Signal wakes everyone who waits for some state to change. The mutex that guards the
// state guards the signal too. It costs nothing until waited on.
type Signal struct{ c chan struct{} }

// Next returns a channel that the next Raise closes.
func (s *Signal) Next() <-chan struct{} {
	if s.c == nil {
		s.c = make(chan struct{})
	}
	return s.c
}

// Raise wakes those who have called Next.
func (s *Signal) Raise() {
	if s.c != nil {
		close(s.c)
		s.c = nil
	}
}
