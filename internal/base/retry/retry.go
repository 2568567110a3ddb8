// Package retry spaces out attempts that keep failing.
package retry

import (
	"cmp"
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// A Backoff gives pauses that grow from First up to Longest. It is not safe for concurrent use.
type Backoff struct {
	First, Longest time.Duration

	// Jitter shortens each pause by a random part of up to a half, so that many who have
	// failed together do not try again together.
	Jitter bool

	// Growth is the factor from one pause to the next, if that is not 2.
	Growth float64

	pauses backoff.ExponentialBackOff
}

// Next returns the pause before the next attempt.
func (b *Backoff) Next() time.Duration {
	b.pauses.InitialInterval = b.First
	b.pauses.MaxInterval = b.Longest
	b.pauses.Multiplier = cmp.Or(b.Growth, 2)
	if b.Jitter {
		// The library spreads a pause to both sides, so it is given the middle of the range.
		b.pauses.InitialInterval = b.First / 4 * 3
		b.pauses.MaxInterval = b.Longest / 4 * 3
		b.pauses.RandomizationFactor = 1.0 / 3
	}
	return b.pauses.NextBackOff()
}

// Reset makes the next pause the first again.
func (b *Backoff) Reset() { b.pauses = backoff.ExponentialBackOff{} }

// Pause waits for the next pause, or until wake is ready. It reports whether ctx is still good.
func (b *Backoff) Pause(ctx context.Context, wake <-chan struct{}) bool {
	select {
	case <-time.After(b.Next()):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
