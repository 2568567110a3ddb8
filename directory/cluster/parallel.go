package cluster

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// maxWrites bounds the requests that one task has under way at once.
const maxWrites = 64

// inParallel calls f for each item, with a timeout for each, and stops at the first error.
func inParallel[T any](ctx context.Context, items []T, timeout time.Duration, f func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxWrites)
	for _, item := range items {
		group.Go(func() error {
			if ctx.Err() != nil {
				return fault.Errorf(object.ErrTimeout, "%v", ctx.Err())
			}
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			return f(ctx, item)
		})
	}
	return group.Wait()
}
