package core

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/base/retry"
)

// goroutines are those of an executable that are neither the scheduler's nor a link's.
type goroutines struct {
	// These come from [Executable.Go]. They may run a user's code, so Close does not wait long.
	untrusted atomic.Int32

	mu      sync.Mutex
	joining bool
	own     sync.WaitGroup
}

// Go runs f on a goroutine that belongs to the executable.
func (e *Executable) Go(f func(ctx context.Context)) {
	e.goroutines.untrusted.Add(1)
	go func() {
		defer e.goroutines.untrusted.Add(-1)
		f(e.ctx)
	}()
}

func (g *goroutines) usersHaveReturned() bool { return g.untrusted.Load() == 0 }

// spawn runs f on a goroutine that Close joins. It refuses once Close does.
func (g *goroutines) spawn(f func()) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.joining {
		g.own.Go(f)
	}
	return !g.joining
}

func (g *goroutines) refuseMore() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.joining = true
}

// poll waits until done holds, for at most d. Polling keeps the cost of rare events, such as
// closing, off the paths that messages take.
func poll(d time.Duration, done func() bool) bool {
	deadline := time.Now().Add(d)
	pauses := retry.Backoff{First: 100 * time.Microsecond, Longest: 10 * time.Millisecond}
	for !done() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pauses.Next())
	}
	return true
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
