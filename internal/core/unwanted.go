package core

import (
	"context"
	"time"

	"github.com/bondkqml/bond/internal/core/failure"
)

// This file keeps work that nobody wants from being begun: a call whose deadline
// has passed, and a read whose asker has gone.

// deadlineAfter turns a timeout into a time by the executable's clock. Both are 0 for none.
func (e *Executable) deadlineAfter(timeout time.Duration) time.Duration {
	if timeout == 0 {
		return 0
	}
	return e.now() + timeout
}

// CallerDeadline returns when the caller of a handler will stop waiting, if it has said.
func CallerDeadline(ctx context.Context) (time.Time, bool) {
	j := JobOf(ctx)
	if j == nil {
		return time.Time{}, false
	}
	var deadline time.Duration
	switch w := j.Work.(type) {
	case *Request:
		deadline = w.deadline
	case directWork:
		deadline = w.Direct().caller.deadline
	}
	if deadline == 0 {
		return time.Time{}, false
	}
	return j.object.exe.started.Add(deadline), true
}

// expired returns an error if a deadline, which is 0 for none, has passed.
func (j *Job) expired(deadline time.Duration) *failure.Error {
	if deadline == 0 || j.object.exe.now() < deadline {
		return nil
	}
	return failure.Timeout.Errorf("the caller's deadline passed while its message was queued for %s", j.object.name)
}

func (j *Job) askerGoneError() *failure.Error {
	return failure.Closed.Errorf("the asker left while its question was queued for %s", j.object.name)
}

// unwanted says why j should not be begun, if it is a message in text. A call without text checks
// for itself.
func (j *Job) unwanted() *failure.Error {
	r, ok := j.Work.(*Request)
	switch {
	case !ok:
		return nil
	case r.env.Verb.Reads() && r.askerGone():
		return j.askerGoneError()
	}
	return j.expired(r.deadline)
}

// DropIfAskerGone is for a request that turns out to be a read, which its verb did not show. It
// reports whether it has dropped it.
func (r *Request) DropIfAskerGone() bool {
	gone := r.askerGone()
	if gone {
		r.job.drop(r.job.askerGoneError())
	}
	return gone
}

// Unwanted returns an error once the request would no longer be begun if it were still queued.
func (r *Request) Unwanted() error {
	name := r.job.object.name
	switch {
	case r.env.Verb.Reads() && r.askerGone():
		return failure.Closed.Errorf("the asker left before %s answered", name)
	case r.job.expired(r.deadline) != nil:
		return failure.Timeout.Errorf("the caller's deadline passed before %s answered", name)
	}
	return nil
}

// askerGone reports whether nobody is left to take the answer. A client that has
// shut only its sending side is still there, but an executable never does that.
func (r *Request) askerGone() bool {
	l := r.link
	switch {
	case !r.env.WantsReply():
		return false
	case l == nil:
		return r.job.is(jobGivenUp)
	case l.wire.IsBroken() && (l.Peer() != "" || l.wire.IsClosed()):
		return true
	}
	return l.discards.Covers(r.job.object, r.env.Sender, r.env.Label)
}
