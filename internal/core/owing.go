package core

import (
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/observe"
)

// This file keeps count of what a link has asked for, so that the link stays open until it has its
// answers, and its reader keeps pace with the handlers.

// owe is called as a request is queued. A discard is noted too, as it ends what is owed.
func (l *Link) owe(r *Request) {
	env := &r.env
	if env.Verb == envelope.Discard && !env.InReplyTo.IsZero() {
		r.job.flags.Or(jobDiscarding)
		l.discards.Add(r.job.object, env.Sender, env.InReplyTo, 1)
	}
	if env.Verb.IsDemand() && env.WantsReply() {
		r.job.flags.Or(jobOwed)
		l.wire.Owe()
		if !r.job.object.IsResident() { // A monitor would see only its own question.
			l.exe.monitor.owed.Queued(&l.questions, r, env.Label)
		}
	}
	if observe.IsPoller(env.Sender.String()) {
		r.job.Uncounted = true
	}
}

// offer queues a request outside the batches of its link's reader.
func (r *Request) offer() {
	backlog := 0
	if l := r.link; l != nil {
		l.owe(r)
		backlog = l.wire.AddBacklog(int(r.job.Size))
	}
	r.job.offer(backlog)
}

// leaveBacklog is called when a request has left its object's queue.
func (r *Request) leaveBacklog() {
	l := r.link
	if l == nil || !r.job.setOnce(jobReleased) {
		return
	}
	o := r.job.object
	if r.job.is(jobDiscarding) {
		l.discards.Add(o, r.env.Sender, r.env.InReplyTo, -1)
	}
	// A durable object's answer is on its way, though it is owed until it is stored.
	answerWaitsForDisk := r.job.is(jobAnswered) && o.stored && r.env.Verb != envelope.StreamAll
	if r.job.is(jobOwed) && !answerWaitsForDisk {
		l.exe.monitor.owed.Deferred(&l.questions, r, &r.env, o.name)
	}
	l.wire.RemoveBacklog(int(r.job.Size))
}

// settle notes that the sender is owed nothing more.
func (r *Request) settle() {
	r.span.finish(pendingAnswer)
	wasOwed := r.job.is(jobOwed) && r.job.flags.And(^jobOwed)&jobOwed != 0
	if !wasOwed {
		return
	}
	l := r.link
	wasInQueue := l.questions.Settled(r)
	if !wasInQueue && !r.job.is(jobForwarded) {
		l.exe.monitor.owed.Answered(&l.questions, r.env.Label)
	}
	l.wire.Settle()
}
