package core

import (
	"context"
	"runtime/debug"
	"strings"

	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/core/scheduler"
)

// This file joins objects and their jobs to package scheduler.

// schedulerHost is how the scheduler calls back. Its Run is in messagepath.go.
type schedulerHost struct{}

func (schedulerHost) IsRemoved(o *Object) bool { return o.removed.Load() }
func (schedulerHost) TookOver(o *Object)       { o.exe.monitor.Announce(observe.TakenOver, o.name, "") }

func (schedulerHost) Died(o *Object, w Work, cause any) {
	if cause == nil {
		cause = "runtime.Goexit"
	}
	w.Abandon(o.reportPanic(cause))
	w.Job().flags.Or(jobFinished)
	w.Job().span().handled()
	o.announceChanges()
}

func (o *Object) reportPanic(cause any) *failure.Error {
	o.exe.log.Error("handler panicked", "object", o.name, "panic", cause, "stack", string(debug.Stack()))
	o.exe.monitor.Announce(observe.Panicked, o.name, "")
	return failure.Panic.Errorf("the handler of %s panicked: %v", o.name, cause)
}

// handOver tells the scheduler that the handler behind ctx, if there is one, is about to block.
func handOver(ctx context.Context) {
	if j := runningJob(ctx); j != nil {
		j.object.handOver()
	}
}

func (o *Object) handOver() { o.exe.scheduler.HandOver(&o.queue) }

// A wait says that a handler is blocked on another local object.
type wait struct {
	scheduler.Wait[*Object, Work]
	handler *Job
	request *Job // This is what it waits to have answered, or nil if it waits for room in the queue.
}

// Blocked is false once the request has been handled, as a deferred reply may come from anywhere.
func (w *wait) Blocked() bool {
	return w.handler.running() && (w.request == nil || !w.request.is(jobFinished|jobAnswered))
}

// beginWait is called before blocking on o. If ctx is a running handler's, it hands over the
// messaging goroutine's role, and refuses a wait that closes a cycle. Call end on the result,
// even if that is nil.
func (o *Object) beginWait(ctx context.Context, request *Job) (*wait, error) {
	handler := runningJob(ctx)
	if handler == nil {
		return nil, nil
	}
	waiting := handler.object
	waiting.handOver()
	if waiting.exe != o.exe {
		return nil, nil
	}
	w := &wait{handler: handler, request: request}
	w.Wait = scheduler.Wait[*Object, Work]{From: &waiting.queue, On: &o.queue, ForRoom: request == nil, State: w}
	if cycle := o.exe.scheduler.BeginWait(&w.Wait); cycle != nil {
		return nil, failure.Cycle.Errorf("this wait could never end: %s -> %s", waiting.name, strings.Join(namesOf(cycle), " -> "))
	}
	return w, nil
}

func (w *wait) end() {
	if w != nil {
		w.handler.object.exe.scheduler.EndWait(&w.Wait)
	}
}
