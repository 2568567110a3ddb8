package core

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/stored"
)

// This file runs functions, as opposed to messages, with an object to themselves.

// Do runs f as one of the object's handlers and returns its error.
func (o *Object) Do(ctx context.Context, f func(ctx context.Context) error) error {
	if j := runningJob(ctx); j != nil && j.object == o {
		return f(ctx)
	}
	if err := o.exe.accepting(ctx); err != nil {
		return failure.Unsent(err)
	}
	if err := releaseHeldSends(ctx, nil, &route{object: o}); err != nil {
		return failure.Unsent(err)
	}
	t := &task{f: f, done: make(chan error, 1)}
	t.job.init(o, t, 0)
	if trace := o.exe.TraceOf(ctx); !trace.IsZero() {
		t.scope = o.exe.newScope(o.exe.ctx, trace)
		t.job.flags.Or(jobHasTrace)
	}
	timer := timerOf(ctx)
	defer timer.addWait(timer.now())
	w, err := o.beginWait(ctx, &t.job)
	if err != nil {
		return failure.Unsent(err)
	}
	defer w.end()
	ctx, cancel := o.exe.bounded(ctx)
	defer cancel()
	if err := t.job.post(ctx); err != nil {
		return failure.Unsent(err)
	}
	select {
	case err = <-t.done:
		return err
	case <-ctx.Done():
		err = failure.Interrupted(ctx, o.name)
	case <-o.exe.ctx.Done():
		err = o.exe.closedError()
	}
	if t.claimed.Swap(true) {
		return <-t.done
	}
	return failure.Unsent(err)
}

// A task is a function given to Do.
type task struct {
	job     Job
	f       func(context.Context) error
	scope   *traceScope // This is nil unless the caller of Do has a trace.
	claimed atomic.Bool // Whichever comes first claims it: its turn, or Do giving up.
	done    chan error
}

func (t *task) Job() *Job { return &t.job }

// Run has subscribers told of the changes before Do returns.
func (t *task) Run() {
	if t.claimed.Swap(true) {
		return
	}
	o := t.job.object
	err := t.f(&t.job)
	if turns := o.turns(); turns != nil {
		t.job.noteError(err)
		failed := err != nil && !failure.IsRefusal(err)
		if undone := turns.Settle(); undone != nil && !failed {
			err = undone
		}
	} else {
		o.announceChanges()
	}
	t.finish(err)
}

func (t *task) Abandon(reason *failure.Error) { t.finish(t.job.explain(reason)) }

func (t *task) finish(err error) {
	if !t.job.setOnce(jobAnswered) {
		return
	}
	turns := t.job.object.turns()
	release := func(_ *failure.Error, unstored error) { t.done <- cmp.Or(unstored, err) }
	if turns == nil || t.job.is(jobNotRun) || !turns.Hold(stored.Held{Release: release}) {
		t.done <- err
	}
}

// An internalJob is work of the runtime's own that needs the object to itself.
type internalJob struct {
	job     Job
	do      func(ctx context.Context)
	dropped func() // This may be nil.
}

func (c *internalJob) Job() *Job { return &c.job }

func (c *internalJob) Run() { c.do(&c.job) }

func (c *internalJob) Abandon(*failure.Error) {
	if c.dropped != nil && !c.job.is(jobRunning) {
		c.dropped()
	}
}

func (j *Job) isInternal() bool {
	_, internal := j.Work.(*internalJob)
	return internal
}

// later queues an internal job, past the queue's limit: whatever posts those is bounded in some other
// way. It never blocks, and may be called under a lock.
func (o *Object) later(c *internalJob) bool {
	c.job.init(o, c, 0)
	return c.job.push() == nil
}

// Observe queues look as a job that the monitoring figures leave out. If that cannot run, gone is
// called instead. It never blocks.
func (o *Object) Observe(look, gone func()) {
	c := &internalJob{do: func(context.Context) { look() }, dropped: gone}
	c.job.Uncounted = true
	if !o.later(c) {
		gone()
	}
}
