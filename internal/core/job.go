package core

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/scheduler"
	"github.com/bondkqml/bond/kqml"
)

// A Job is one entry in an object's queue. It is also the context of the handler that it runs, which
// saves making one for each message.
type Job struct {
	scheduler.Job[Work] // Its Work is the request, call or task that this job is a field of.

	object *Object
	flags  atomic.Uint32
}

// Work is a [Request], a typed call, a function given to [Object.Do], or an internalJob.
type Work interface {
	// Job returns the job that is a field of the work.
	Job() *Job
	// Run does the work, with the object to itself.
	Run()
	// Abandon reports that the work cannot be done, or that Run panicked.
	Abandon(*failure.Error)
}

// A job's flags are one word, because a queued message should be small and several goroutines set them.
const (
	// These say how far it has come.
	jobRunning  uint32 = 1 << iota // Its handler has begun and not returned.
	jobFinished                    // Its handler has returned, or will never run.
	jobNotRun                      // It has been refused before its handler.
	jobRouted                      // Its object's router has seen it.
	jobGivenUp                     // Its local asker no longer waits.

	// These say how it is answered.
	jobAnswered   // A reply to it is on its way.
	jobFailed     // That reply was a failure, so no more may follow.
	jobRetracted  // A failure was sent in place of a reply that had been held back.
	jobForwarded  // Another receiver will answer it.
	jobSubscribed // Its replies are a topic's news.
	jobStreamed   // Its replies come from a goroutine, and not from handlers.

	// These say where its link has counted it.
	jobReleased   // It no longer counts in the backlog.
	jobOwed       // It counts among the unanswered questions.
	jobDiscarding // It counts among the queued discards.

	// These say when it may run.
	jobStateless // It runs even while its object is passive.
	jobByName    // It came by a bare name, which a cluster may give to another.

	// These say how it is followed.
	jobHasSpan  // Its request or direct call has a span.
	jobHasTrace // Its request or task has a trace to hand on.
)

// jobOverhead is roughly what a queued job costs beyond its message.
const jobOverhead = 160

func (j *Job) init(o *Object, w Work, size int) {
	j.object = o
	j.Work = w
	j.Size = int32(min(size+jobOverhead, 1<<30))
}

func (j *Job) is(flags uint32) bool { return j.flags.Load()&flags != 0 }

// setOnce sets a flag, and reports whether this call was the first to do so.
func (j *Job) setOnce(flag uint32) bool { return j.flags.Or(flag)&flag == 0 }

func (j *Job) running() bool { return j.flags.Load()&(jobRunning|jobFinished) == jobRunning }

// Object returns the object in whose queue the job is.
func (j *Job) Object() *Object { return j.object }

// HasFailed reports whether the job has been answered with a failure.
func (j *Job) HasFailed() bool { return j.is(jobFailed) }

// RefuseBeforeHandler notes that the job is refused before its handler, and returns the reason.
func (j *Job) RefuseBeforeHandler(reason error) error {
	j.flags.Or(jobNotRun)
	return reason
}

// explain returns reason as a local caller of j should get it.
func (j *Job) explain(reason *failure.Error) *failure.Error {
	if j.is(jobNotRun) {
		return reason.BeforeHandler()
	}
	return reason
}

// drop refuses a job that will not be run.
func (j *Job) drop(reason *failure.Error) {
	if !j.isInternal() {
		j.object.exe.monitor.DeadLetter(j.object.name, j.message(), reason)
	}
	j.flags.Or(jobNotRun)
	span := j.span()
	span.begin(j)
	j.Work.Abandon(reason)
	span.handled()
}

// span returns nil unless the job is followed.
func (j *Job) span() *span {
	if !j.is(jobHasSpan) {
		return nil
	}
	return j.spanOfWork()
}

func (j *Job) spanOfWork() *span {
	if r, ok := j.Work.(*Request); ok {
		return r.span
	}
	return j.Work.(directWork).Direct().caller.span
}

// values returns the context that has the job's.
func (j *Job) values() context.Context {
	switch {
	case !j.is(jobHasSpan | jobHasTrace):
		return j.object.exe.ctx
	case j.is(jobHasSpan):
		return &j.spanOfWork().scope
	}
	if t, isTask := j.Work.(*task); isTask {
		return t.scope
	}
	return j.Work.(*Request).traceScope()
}

// message returns the message of a job that has not run, if it has one.
func (j *Job) message() kqml.Message {
	switch w := j.Work.(type) {
	case *Request:
		return w.env.Message
	case directWork:
		return messageOf(w)
	}
	return kqml.Message{}
}

type jobKey struct{}

// Deadline reports none, as subscriptions and other work may outlast the caller.
func (j *Job) Deadline() (time.Time, bool) { return time.Time{}, false }

// Done is closed when the executable closes.
func (j *Job) Done() <-chan struct{} { return j.object.exe.ctx.Done() }

// Err is nil until then.
func (j *Job) Err() error { return j.object.exe.ctx.Err() }

// Value lets [JobOf] find the job, and [scopeOf] its trace.
func (j *Job) Value(key any) any {
	if key == (jobKey{}) {
		return j
	}
	return j.values().Value(key)
}

// JobOf returns the job whose handler ctx descends from, or nil.
func JobOf(ctx context.Context) *Job {
	j, _ := ctx.Value(jobKey{}).(*Job)
	return j
}

// runningJob is JobOf, but returns nil unless the handler is running.
func runningJob(ctx context.Context) *Job {
	if j := JobOf(ctx); j != nil && j.running() {
		return j
	}
	return nil
}

// Self returns the object that ctx belongs to, or nil.
func Self(ctx context.Context) *Object {
	if j := JobOf(ctx); j != nil {
		return j.object
	}
	return nil
}

// senderOf returns the object of e on whose behalf ctx sends, or nil.
func senderOf(ctx context.Context, e *Executable) *Object {
	if o := Self(ctx); o != nil && o.exe == e {
		return o
	}
	return nil
}

// workOf returns the kept request or the handler's work that ctx stands for, or nil.
func workOf(ctx context.Context) Work {
	if r, ok := ctx.Value(keptRequestKey{}).(*Request); ok {
		return r
	}
	if j := JobOf(ctx); j != nil {
		return j.Work
	}
	return nil
}

// Caller returns a shadow of whoever sent the message that ctx stands for, or nil.
func Caller(ctx context.Context) *Shadow {
	switch w := workOf(ctx).(type) {
	case *Request:
		return w.caller()
	case directWork:
		return w.Direct().callerShadow()
	}
	return nil
}

// LinkOf returns the link by which that message came, or nil if its sender is local.
func LinkOf(ctx context.Context) *Link {
	if r, ok := workOf(ctx).(*Request); ok {
		return r.link
	}
	return nil
}
