package object

import (
	"context"
	"sync/atomic"
	"time"
)

// A job is one entry in an object's queue. It is also the context of the
// handler that it runs, which saves making one for each message.
type job struct {
	next   *job
	object *Object
	work   work // the request, call or task that this job is a field of
	size   int32
	flags  atomic.Uint32
}

type work interface {
	// run does the work, with the object to itself.
	run()
	// abandon reports that the work cannot be done, or that run panicked.
	abandon(*Error)
}

const (
	jobRunning   uint32 = 1 << iota // its handler has begun and not returned
	jobFinished                     // its handler has returned, or will never run
	jobAnswered                     // a reply to it is on its way
	jobFailed                       // that reply was a failure, so no more may follow
	jobReleased                     // it no longer counts in its link's backlog
	jobOwed                         // it counts among its link's unanswered questions
	jobRouted                       // its object's router has seen it
	jobStateless                    // it runs even while its object is passive
	jobRetracted                    // a failure was sent in place of a reply that had been held back
	jobUncounted                    // it is monitoring's own, and no part of the figures
	jobByName                       // it came by a bare name, which a cluster may give to another
)

// jobOverhead is roughly what a queued job costs beyond its message.
const jobOverhead = 160

func (j *job) init(o *Object, w work, size int) {
	j.object, j.work, j.size = o, w, int32(min(size+jobOverhead, 1<<30))
}

func (j *job) is(flags uint32) bool { return j.flags.Load()&flags != 0 }

func (j *job) running() bool { return j.flags.Load()&(jobRunning|jobFinished) == jobRunning }

type jobKey struct{}

func (j *job) Deadline() (time.Time, bool) { return time.Time{}, false }
func (j *job) Done() <-chan struct{}       { return j.object.exe.ctx.Done() }
func (j *job) Err() error                  { return j.object.exe.ctx.Err() }

func (j *job) Value(key any) any {
	if key == (jobKey{}) {
		return j
	}
	return j.object.exe.ctx.Value(key)
}

// jobOf returns the job whose handler ctx descends from, or nil.
func jobOf(ctx context.Context) *job {
	j, _ := ctx.Value(jobKey{}).(*job)
	return j
}

// Self returns the object that a handler's context belongs to, or nil for any
// other context.
func Self(ctx context.Context) *Object {
	if j := jobOf(ctx); j != nil {
		return j.object
	}
	return nil
}

// sender returns the object of e on whose behalf ctx sends, or nil.
func (e *Executable) sender(ctx context.Context) *Object {
	if o := Self(ctx); o != nil && o.exe == e {
		return o
	}
	return nil
}

// handOver tells the executable that the handler behind ctx, if there is one,
// is about to block.
func handOver(ctx context.Context) {
	if j := jobOf(ctx); j != nil && j.running() {
		j.object.exe.scheduler.handOver(j.object)
	}
}

// A chore is work of the runtime's own that needs the object to itself.
type chore struct {
	job     job
	do      func(ctx context.Context)
	dropped func() // optional
}

func (c *chore) run() { c.do(&c.job) }

func (c *chore) abandon(*Error) {
	if c.dropped != nil && !c.job.is(jobRunning) {
		c.dropped()
	}
}

// later queues a chore, past the queue's limit: whatever posts chores is
// bounded in some other way. It never blocks, and may be called under a lock.
func (o *Object) later(c *chore) bool {
	c.job.init(o, c, 0)
	return o.exe.scheduler.push(&c.job)
}
