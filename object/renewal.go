package object

import (
	"errors"
	"math/rand/v2"
	"time"
)

// renewal is the part of a slot that keeps a subscription going.
type renewal struct {
	established bool // a failure is no longer the subscriber's first answer
	gap         bool // events may have been missed, and the subscriber not told
	backoff     backoff
	// An executable that restarts listens before it has all its objects, so for
	// a while after a broken link an unknown receiver is no reason to give up.
	patientUntil time.Duration
}

// confirm notes that the subscription is in force.
func (s *slot) confirm() {
	if s.gap {
		s.push(answer{err: ErrGap.errorf("the subscription to %s was renewed; events may have been missed", s.to.name)})
	}
	s.renewal = renewal{established: true}
	s.changed.Raise()
}

// renewAfter starts to renew a subscription that err has ended, if that can
// help. The slot is not listed.
func (s *slot) renewAfter(err error) bool {
	if s.mode != subscription || !s.established || s.end != nil || s.exe.closing.Load() {
		return false
	}
	switch {
	case errors.Is(err, ErrBusy):
	case s.to.find == nil:
		return false
	case errors.Is(err, ErrUnreachable), errors.Is(err, ErrClosed), errors.Is(err, ErrTimeout):
		s.patientUntil = s.exe.now() + s.exe.limits.Wait
	case !errors.Is(err, ErrUnknownReceiver), s.gap && s.exe.now() >= s.patientUntil:
		return false
	}
	s.gap = true
	pause := s.backoff.next()
	return s.exe.spawn(func() { s.renew(pause) })
}

// renew makes one attempt. If that fails, renewAfter starts the next.
func (s *slot) renew(pause time.Duration) {
	t := &s.exe.waiting
	var to *route
	var err error = s.exe.closedError()
	if sleep(s.ctx, pause) {
		t.mu.Lock()
		err = s.makeRoom(answer{})
		t.mu.Unlock()
	}
	if err == nil {
		to, err = s.to.resolve(s.ctx, s.question)
	}
	closedHere := errors.Is(err, ErrClosed)
	if err == nil {
		err = s.ask(s.ctx, to, s.hidesReady)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case err != nil && (closedHere || !s.renewAfter(err)):
		s.finish(err)
	case err == nil && s.listed && !s.hidesReady && to.link != nil && to.link.Peer() == "":
		s.confirm() // another kind of agent may never say so
	}
}

// A backoff spaces out attempts, with jitter. The zero value starts afresh.
type backoff struct{ ceiling time.Duration }

func (b *backoff) next() time.Duration {
	b.ceiling = min(max(2*b.ceiling, 20*time.Millisecond), 2*time.Second)
	return b.ceiling/2 + rand.N(b.ceiling/2)
}
