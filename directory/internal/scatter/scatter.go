// Package scatter asks the members of a directory all at once.
package scatter

import (
	"context"
	"iter"
	"sync"
	"time"
)

// Timeout is how long a member that is silent is waited for.
const Timeout = 1500 * time.Millisecond

// Ask yields the answers of those members that give one in time.
func Ask[M, R any](ctx context.Context, members []M, ask func(context.Context, M) (R, error)) iter.Seq[R] {
	return func(yield func(R) bool) {
		var asking sync.WaitGroup
		defer asking.Wait()
		ctx, cancel := context.WithTimeout(ctx, Timeout)
		defer cancel()
		answers := make(chan *R, len(members))
		for _, m := range members {
			asking.Go(func() {
				if answer, err := ask(ctx, m); err == nil {
					answers <- &answer
				} else {
					answers <- nil
				}
			})
		}
		for range members {
			if answer := <-answers; answer != nil && !yield(*answer) {
				return
			}
		}
	}
}
