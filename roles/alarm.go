package roles

import (
	"context"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
)

// An alarm calls a function, with the node's lock, at the one time that it is set for.
// Its methods need that lock.
type alarm struct {
	mu    *sync.Mutex
	ring  func()
	timer *time.Timer
	due   time.Time // zero while it is off
}

func (n *Node) newAlarm(ring func()) *alarm { return &alarm{mu: &n.mu, ring: ring} }

func (a *alarm) in(d time.Duration) {
	if a.due = time.Now().Add(d); a.timer == nil {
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
	if a.due = (time.Time{}); a.timer != nil {
		a.timer.Stop()
	}
}

func (a *alarm) fire() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.due.IsZero() && time.Until(a.due) <= 0 { // or it was changed while this call waited
		a.due = time.Time{}
		a.ring()
	}
}

// A pace derives every interval from one timeout.
type pace time.Duration

func (p pace) timeout() time.Duration { return time.Duration(p) }
func (p pace) idle() time.Duration    { return time.Duration(p) / 5 }
func (p pace) slow() time.Duration    { return time.Duration(p) / 10 }
func (p pace) quick() time.Duration   { return time.Duration(p) / 50 }

// linkLost leaves time to find another path before a participant gives up.
func (p pace) linkLost() time.Duration { return time.Duration(p) * 7 / 20 }

// A backOff spaces out the repeats of a message. The zero value starts afresh. It
// grows gently, so that a dozen repeats fit in a timeout.
type backOff time.Duration

func (b *backOff) next(p pace, l lag) time.Duration {
	*b = backOff(min(max(time.Duration(*b)*5/4, p.quick()), p.slow()))
	return max(time.Duration(*b), min(2*time.Duration(l), p.idle()*2))
}

// A lag is how long answers take. It holds back repeats, which would add to an overload.
// It falls at once, for among answers that were slow only through loss, some are quick.
type lag time.Duration

func (l *lag) note(asked time.Time) {
	took := lag(time.Since(asked))
	*l = min(took, (*l+took)/2)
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
