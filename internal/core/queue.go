package core

import (
	"context"
	"math"

	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/link"
	"github.com/bondkqml/bond/internal/core/scheduler"
)

// This file puts jobs into objects' queues, in the three ways that senders need: past the
// limits, without waiting, and waiting for room.

// A queueEntry is a job as a batch holds it.
type queueEntry = scheduler.Entry[*Object, Work]

func (j *Job) entry() queueEntry { return queueEntry{Queue: &j.object.queue, Job: &j.Job} }

// refusalFor returns nil if the job was queued.
func (o *Object) refusalFor(outcome scheduler.Outcome) *failure.Error {
	switch outcome {
	case scheduler.Stopped:
		return o.exe.closedError()
	case scheduler.Removed:
		return o.goneError()
	case scheduler.QueueFull:
		return failure.Busy.Errorf("%s is busy: its queue limit is %d bytes", o.name, o.exe.limits.Queue)
	case scheduler.NoMemory:
		return failure.NoMemory(o.exe.memory.Limit())
	}
	return nil
}

// push queues j whatever the limits. It fails only if the object is gone.
func (j *Job) push() *failure.Error {
	o := j.object
	return o.refusalFor(o.exe.scheduler.Push(&o.queue, &j.Job))
}

// offer queues j without waiting, and drops it if it is refused. The backlog is what its link has
// queued already.
func (j *Job) offer(backlog int) {
	e := j.object.exe
	e.scheduler.Offer(newBatch(e, []queueEntry{j.entry()}, backlog))
}

func newBatch(e *Executable, entries []queueEntry, backlog int) scheduler.Batch[*Object, Work] {
	fairShare := math.MaxInt
	if links := e.links.Places(); links >= link.Crowd {
		fairShare = e.limits.Queue / 4 / links
	}
	return scheduler.Batch[*Object, Work]{Entries: entries, Backlog: backlog, FairShare: fairShare, Refuse: dropRefused}
}

func dropRefused(o *Object, w Work, outcome scheduler.Outcome) { w.Job().drop(o.refusalFor(outcome)) }

// enqueue queues a job from a local sender. A reply goes past the queue's limit.
func (j *Job) enqueue(ctx context.Context) error {
	if r, ok := j.Work.(*Request); ok && r.env.IsReply() {
		newRequest(j.object, nil, &r.env).offer() // A reply needs nobody's rights, and no lease.
		return nil
	}
	return j.post(ctx)
}

// post queues a job from a local sender, waiting while the queue is full.
func (j *Job) post(ctx context.Context) error {
	o := j.object
	outcome := o.exe.scheduler.Post(&o.queue, &j.Job)
	if outcome == scheduler.QueueFull && !isImpatient(ctx) {
		err := o.whenRoom(ctx, func() bool {
			outcome = o.exe.scheduler.Post(&o.queue, &j.Job)
			return outcome != scheduler.QueueFull
		})
		if err != nil {
			return err
		}
	}
	if outcome == scheduler.Queued {
		return nil
	}
	refusal := o.refusalFor(outcome)
	o.exe.monitor.DeadLetter(o.name, j.message(), refusal)
	return refusal
}

// awaitRoom waits as post would, for a message that is to be queued later.
func (o *Object) awaitRoom(ctx context.Context) error {
	switch {
	case o.Backlog() < o.exe.limits.Queue:
		return nil
	case isImpatient(ctx):
		return o.refusalFor(scheduler.QueueFull)
	}
	return o.whenRoom(ctx, func() bool { return true })
}

// whenRoom calls try whenever o's queue has room, until that returns true. Another sender may
// take the room first.
func (o *Object) whenRoom(ctx context.Context, try func() bool) error {
	e := o.exe
	w, err := o.beginWait(ctx, nil)
	if err != nil {
		return err
	}
	defer w.end()
	ctx, cancel := e.bounded(ctx)
	defer cancel()
	for {
		room := e.scheduler.Room(&o.queue)
		if room == nil {
			if try() {
				return nil
			}
			continue
		}
		select {
		case <-room:
		case <-ctx.Done():
			return failure.Interrupted(ctx, "room in the queue of "+o.name)
		case <-e.ctx.Done():
			return e.closedError()
		}
	}
}

type impatientKey struct{}

// Impatient returns a context whose sends fail where they would have to wait.
func Impatient(ctx context.Context) context.Context {
	return context.WithValue(ctx, impatientKey{}, true)
}

func isImpatient(ctx context.Context) bool { return ctx.Value(impatientKey{}) != nil }
