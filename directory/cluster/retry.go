package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/object"
)

// closingTime is the pause from which a failure to store is taken to mean that the stream is full.
const closingTime = 8 * time.Millisecond

// retry calls attempt until it succeeds, is refused, fails with an [object.Code], or ctx ends.
// Since any failed write may yet have happened, attempt must be safe to repeat.
func (c *conn) retry(ctx context.Context, attempt func(context.Context) error) error {
	return c.retryEach(ctx, attemptTimeout, attempt)
}

// retryEach is like retry, with a timeout of its own for each attempt.
func (c *conn) retryEach(ctx context.Context, timeout time.Duration, attempt func(context.Context) error) error {
	var previous error
	backoff := retry.Backoff{First: time.Millisecond, Longest: 250 * time.Millisecond}
	// The first attempt is repeated at once, since most failures are conflicts.
	for pause := time.Duration(0); ; pause = backoff.Next() {
		began := time.Now()
		once, cancel := context.WithTimeout(ctx, timeout)
		err := attempt(once)
		cancel()
		if _, final := errors.AsType[object.Code](err); err == nil || final {
			return err
		}
		if denial := c.refusedSince(began); denial != nil && errors.Is(err, context.DeadlineExceeded) {
			return denial
		}
		// A stream that is closing gives the same code as one that is full, but only for a moment.
		mayBeClosing := codeOf(err) == codeStoreFailed && pause < closingTime
		if refused := refusalOf(err); refused != nil && !mayBeClosing {
			if errors.Is(refused, store.ErrFull) {
				c.full.Store(&refusal{refused, time.Now()})
			}
			return refused
		}
		if ctx.Err() != nil || blocking.Sleep(ctx, pause) != nil {
			return c.explainFailure(err, previous)
		}
		previous = err
	}
}

// explainFailure returns the error for a request that has been given up, from those of its last
// two attempts. The very last may only have been cut short.
func (c *conn) explainFailure(last, previous error) error {
	if !c.nats.IsConnected() {
		return c.errUnreachable()
	}
	for _, err := range []error{last, previous} {
		if codeOf(err) != 0 {
			return fault.Errorf(object.ErrUnreachable, "JetStream at %s is not ready: %v", c.address.Host, err)
		}
	}
	return fault.Errorf(object.ErrUnreachable, "JetStream at %s does not answer; are most of its servers up? (%v)", c.address.Host, last)
}
