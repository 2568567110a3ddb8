package cluster

import (
	"context"
	"sync"

	"github.com/bondkqml/bond/internal/base/blocking"
)

// rechecks tells the parts of a member when to look whether their streams are as they left them.
type rechecks struct {
	mu       sync.Mutex
	watchers []chan struct{}
}

func (r *rechecks) request() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, due := range r.watchers {
		blocking.Nudge(due)
	}
}

func (r *rechecks) watch() <-chan struct{} {
	due := make(chan struct{}, 1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watchers = append(r.watchers, due)
	return due
}

// onRecheck has check called after each reconnect, and whenever a bucket proves to have been lost
// or rolled back. The calls are made one at a time, on a goroutine of their own, and one that fails
// is repeated. The context ends when the executable closes.
func (c *Cluster) onRecheck(check func(context.Context) error) {
	due := c.rechecks.watch()
	c.spawn(func() {
		for {
			select {
			case <-due:
			case <-c.ctx.Done():
				return
			}
			for check(c.ctx) != nil {
				if blocking.Sleep(c.ctx, c.lease.period()) != nil {
					return
				}
			}
		}
	})
}
