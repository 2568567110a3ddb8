package core

import (
	"context"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/core/stored"
	"github.com/bondkqml/bond/kqml"
)

// This file runs what a stored object has arranged for itself: its alarms, and its kind's hooks.

// A selfMessage is a request from a durable object to itself.
type selfMessage struct {
	begin  func() bool
	reason atomic.Pointer[failure.Error] // This is the failure that it was answered with, if any.
	done   chan error
}

// SendToSelf queues m for a durable object. The function begin runs first in the same turn, and can call
// it off.
//
// The function wait returns once that turn is over. If it returns nil the turn is stored, though the
// handler may have refused, which makes a dead letter. Otherwise it is undone, with all that begin did.
func (o *Object) SendToSelf(ctx context.Context, m kqml.Message, begin func() bool) (wait func() error) {
	m = m.With(kqml.Sender, kqml.Word(o.name))
	m = m.With(kqml.Receiver, kqml.Word(o.name))
	if trace := o.exe.TraceOf(ctx); !trace.IsZero() {
		m = trace.Into(m)
	}
	var env envelope.Envelope
	env.Open(m)
	env.NoReply = true
	r := newRequest(o, nil, &env)
	r.behalf = behalfOf(ctx, o.exe)
	r.self = &selfMessage{begin: begin, done: make(chan error, 1)}
	err := o.exe.accepting(ctx)
	if err == nil {
		err = r.job.post(ctx)
	}
	if err != nil {
		r.self.finish(err)
	}
	return func() error { return r.awaitTurn(ctx) }
}

func (r *Request) awaitTurn(ctx context.Context) (err error) {
	o := r.job.object
	select {
	case err = <-r.self.done:
	case <-ctx.Done():
		err = failure.Interrupted(ctx, o.name)
	}
	reason := r.self.reason.Load()
	isCounted := reason != nil && reason.Code == failure.Denied && r.job.is(jobNotRun)
	if err == nil && reason != nil && !isCounted {
		o.exe.monitor.DeadLetter(o.name, r.env.Message, reason)
	}
	return err
}

// IsFromSelf reports whether the request came from [Object.SendToSelf].
func (r *Request) IsFromSelf() bool { return r.self != nil }

// runForSelf is [Request.dispatch] for such a request.
func (r *Request) runForSelf() {
	o := r.job.object
	turns := o.turns()
	if r.self.begin() {
		o.exe.monitor.traceStep(observe.Local, nil, r.env.Message, r.span.shownStep())
		r.dispatch()
	}
	if reason := r.self.reason.Load(); reason != nil && r.isWorthRepeating(reason) {
		turns.Fail(reason)
	}
	turns.Hold(stored.Held{Release: func(undone *failure.Error, unstored error) {
		if undone != nil {
			r.self.finish(undone)
		} else {
			r.self.finish(unstored)
		}
	}})
}

// isWorthRepeating picks the refusals that decide nothing. A message that the program does not
// understand may have been arranged by another version of it, which may come back.
func (r *Request) isWorthRepeating(reason *failure.Error) bool {
	isNotUnderstood := reason.Code == failure.UnknownOperation || reason.Code == failure.BadArgument
	return reason.Code == failure.Busy || isNotUnderstood && r.job.is(jobNotRun)
}

func (s *selfMessage) finish(err error) {
	select {
	case s.done <- err:
	default: // It has finished already.
	}
}

// RunHook runs f as a handler of its own, for a keeper that has the object to itself. For a durable
// object, f is one turn, and any error undoes it.
func (o *Object) RunHook(f func(ctx context.Context) error) (err error) {
	hook := new(internalJob)
	hook.job.init(o, hook, 0)
	hook.job.flags.Store(jobRunning)
	defer hook.job.flags.Or(jobFinished)
	call := func() {
		defer func() {
			if cause := recover(); cause != nil {
				err = o.reportPanic(cause)
			}
		}()
		err = f(&hook.job)
	}
	turns := o.turns()
	if turns == nil {
		call()
		return err
	}
	turns.Run(func() {
		call()
		if err != nil {
			turns.Fail(failure.OfHandler(err))
		} else if undone := turns.Settle(); undone != nil {
			err = undone
		}
	})
	return err
}

// RunningObject returns the object whose handler or hook is running with ctx, or nil.
func RunningObject(ctx context.Context) *Object {
	if j := runningJob(ctx); j != nil {
		return j.object
	}
	return nil
}

// HandOver says that the handler behind ctx, if there is one, is about to block.
func HandOver(ctx context.Context) { handOver(ctx) }
