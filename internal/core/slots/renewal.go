package slots

import (
	"context"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/internal/core/failure"
)

// This file keeps a subscription going after a broken link or a full queue.

// A Renewal says how to subscribe again.
type Renewal struct {
	Context context.Context // The attempts end with this, and with the slot.

	// Relocatable says that the receiver can be looked for again. Otherwise only a full queue is
	// worth a renewal.
	Relocatable bool

	// Attempt finds the receiver and sends the question, with List and Sent.
	Attempt func(ctx context.Context) Attempt
}

// An Attempt is the outcome of one try.
type Attempt struct {
	Err   error
	Final bool // Trying again cannot help.

	// Unconfirmed says that the receiver may never say that the subscription is in force.
	Unconfirmed bool
}

type renewalState struct {
	ctx    context.Context
	cancel context.CancelFunc

	established bool           // A failure is no longer the subscriber's first answer.
	gap         bool           // Events may have been missed, and the subscriber has not been told.
	pauses      *retry.Backoff // This is nil until a renewal begins.

	// An executable that restarts listens before it has all its objects. So for a while after a
	// broken link, an unknown receiver is no reason to give up.
	toleratedUntil time.Duration
}

// confirm notes that the subscription is in force.
func (s *Slot[Q]) confirm() {
	r := &s.renewal
	if r.gap {
		gap := failure.Gap.Errorf("the subscription to %s was renewed; events may have been missed", s.options.Target)
		s.push(Answer{Err: gap})
	}
	r.established = true
	r.gap = false
	r.pauses = nil
	r.toleratedUntil = 0
	s.changed.Raise()
}

// renewOrFinish is for a slot that err has taken off the list.
func (s *Slot[Q]) renewOrFinish(err error) {
	if !s.isWorthRenewing(err) {
		s.finish(err)
		return
	}
	r := &s.renewal
	r.gap = true
	if r.pauses == nil {
		r.pauses = &retry.Backoff{First: 20 * time.Millisecond, Longest: 2 * time.Second, Jitter: true}
	}
	pause := r.pauses.Next()
	if !s.table.host.Spawn(func() { s.renew(pause) }) {
		s.finish(err)
	}
}

func (s *Slot[Q]) isWorthRenewing(err error) bool {
	t, r := s.table, &s.renewal
	is := func(code failure.Code) bool { return failure.Is(err, code) }
	switch {
	case s.options.Mode != Subscription || !r.established || s.end != nil:
		return false
	case is(failure.Busy):
		return true
	case !s.options.Renewal.Relocatable:
		return false
	case is(failure.Unreachable), is(failure.Closed), is(failure.Timeout):
		r.toleratedUntil = t.now() + t.config.Wait
		return true
	case is(failure.UnknownReceiver):
		return !r.gap || t.now() < r.toleratedUntil
	}
	return false
}

// renew makes one attempt, on a goroutine of its own. If that fails, renewOrFinish starts the next.
func (s *Slot[Q]) renew(pause time.Duration) {
	attempt := s.attemptAfter(pause)
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	switch {
	case attempt.Err != nil && attempt.Final:
		s.finish(attempt.Err)
	case attempt.Err != nil:
		s.renewOrFinish(attempt.Err)
	case attempt.Unconfirmed && s.waiter.listed && !s.options.AwaitsReady:
		s.confirm()
	}
}

// attemptAfter is called without the mutex.
func (s *Slot[Q]) attemptAfter(pause time.Duration) Attempt {
	t := s.table
	if blocking.Sleep(s.renewal.ctx, pause) != nil {
		return Attempt{Err: t.host.ClosedError(), Final: true}
	}
	t.mu.Lock()
	full := s.checkRoom(Answer{})
	t.mu.Unlock()
	if full != nil {
		return Attempt{Err: full}
	}
	return s.options.Renewal.Attempt(s.renewal.ctx)
}
