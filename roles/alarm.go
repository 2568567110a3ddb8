package roles

import (
	"context"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
)

// An alarm calls a function, with the node's lock, at the one time that it is set for.
// Its methods need that lock.
type alarm struct {
	mu       *sync.Mutex
	callback func()
	timer    *time.Timer
	due      time.Time // This is zero while the alarm is off.
}

func (n *Node) newAlarm(callback func()) *alarm { return &alarm{mu: &n.mu, callback: callback} }

func (a *alarm) in(d time.Duration) {
	a.due = time.Now().Add(d)
	if a.timer == nil {
		a.timer = time.AfterFunc(d, a.fire)
	} else {
		a.timer.Reset(d)
	}
}

// within sets the alarm, unless it would ring sooner as it is.
func (a *alarm) within(d time.Duration) {
	if a.due.IsZero() || time.Until(a.due) > d {
		a.in(d)
	}
}

func (a *alarm) stop() {
	a.due = time.Time{}
	if a.timer != nil {
		a.timer.Stop()
	}
}

func (a *alarm) fire() {
	a.mu.Lock()
	defer a.mu.Unlock()
	// The alarm may have been changed while this call waited for the lock.
	if !a.due.IsZero() && time.Until(a.due) <= 0 {
		a.due = time.Time{}
		a.callback()
	}
}

// wait lets go of the lock until a signal is raised, or ctx ends.
func (n *Node) wait(ctx context.Context, s *blocking.Signal) error {
	raised := s.Next()
	n.mu.Unlock()
	defer n.mu.Lock()
	select {
	case <-raised:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
