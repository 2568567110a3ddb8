package object

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/bondkqml/bond/kqml"
)

// This file runs the jobs of stored objects.

// kept is what a stored object has beyond an ordinary one.
type kept struct {
	Keeper
	durable bool
	movedTo atomic.Pointer[Shadow]

	// unanswered holds the questions that handlers have put off. The means to
	// answer them is probably in the state, which must therefore stay.
	unanswered []*Request

	mu        sync.Mutex
	held      []*heldReplies // one for each handler whose state is not yet safe
	heldBytes int
}

type heldReplies struct {
	sends []func(stored error)
	bytes int
}

// keeping returns nil unless the object is stored.
func (o *Object) keeping() *kept {
	if !o.stored {
		return nil
	}
	return o.extras.Load().kept
}

// Keeper returns what [Executable.AddPassive] was given, or nil.
func (o *Object) Keeper() Keeper {
	if k := o.keeping(); k != nil {
		return k.Keeper
	}
	return nil
}

func (k *kept) run(o *Object, j *job) {
	if j.is(jobStateless) {
		j.flags.Or(jobRunning)
		j.work.run()
		return
	}
	if !k.Ready() && !k.activate(o, j) {
		return
	}
	var stored func(error)
	if k.durable {
		stored = k.beginHolding()
	}
	defer k.Handled(stored) // after a panic too
	j.flags.Or(jobRunning)
	j.work.run()
	o.announceChanges()
	if r, ok := j.work.(*Request); ok && r.awaitsAnswer() {
		if len(k.unanswered) == cap(k.unanswered) {
			k.pruneUnanswered()
		}
		k.unanswered = append(k.unanswered, r)
	}
}

// activate reports whether j can run. If not, it has dealt with j.
func (k *kept) activate(o *Object, j *job) bool {
	var err error
	if k.movedTo.Load() == nil {
		o.exe.scheduler.handOver(o)
		if err = k.Activate(j); err == nil {
			o.setListed(true)
			return true
		}
		o.setListed(false)
	}
	to := k.movedTo.Load()
	switch r, isRequest := j.work.(*Request); {
	case to == nil:
		o.drop(j, handlerError(err))
	case isRequest:
		r.follow(to)
	default:
		o.drop(j, o.goneError())
	}
	return false
}

func (r *Request) awaitsAnswer() bool {
	return r.wantsReply() && !r.isReply() && !r.job.is(jobAnswered) && (r.link == nil || !isClosed(r.link.closed))
}

func (k *kept) pruneUnanswered() {
	k.unanswered = slices.DeleteFunc(k.unanswered, func(r *Request) bool { return !r.awaitsAnswer() })
}

// beginHolding holds back replies until the function that it returns is called.
func (k *kept) beginHolding() (release func(stored error)) {
	h := new(heldReplies)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.held = append(k.held, h)
	return func(stored error) {
		k.mu.Lock()
		defer k.mu.Unlock()
		for len(h.sends) > 0 { // more may come while these are sent
			sends := h.sends
			h.sends = nil
			k.mu.Unlock()
			for _, send := range sends {
				send(stored)
			}
			k.mu.Lock()
		}
		k.held[0] = nil
		k.held, k.heldBytes = k.held[1:], k.heldBytes-h.bytes
	}
}

// hold has send called once the state that the object has now is stored. It
// reports false, and does nothing, if that is so already.
func (k *kept) hold(bytes int, send func(stored error)) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.held) == 0 {
		return false
	}
	h := k.held[len(k.held)-1]
	h.sends, h.bytes, k.heldBytes = append(h.sends, send), h.bytes+bytes, k.heldBytes+bytes
	return true
}

func (k *kept) holding() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.heldBytes
}

// replyWhenStored is [Request.deliver] for a durable object.
func (k *kept) replyWhenStored(r *Request, v verb, text []byte) error {
	o := r.job.object
	if limit := o.exe.limits.Queue; !v.isFailure() && k.holding() >= limit {
		return ErrBusy.errorf("%s is busy: the limit for replies that wait for the disk is %d bytes", o.name, limit)
	}
	later := slices.Clone(text)
	held := k.hold(len(later)+jobOverhead, func(err error) {
		if r.job.is(jobRetracted) {
			return
		} else if err == nil || v.isFailure() {
			err = r.deliver(v, later)
		}
		if err != nil && !v.isFailure() && !r.isReply() {
			r.job.flags.Or(jobFailed | jobRetracted)
			m := handlerError(err).Message()
			failure, _ := r.compose(nil, verbError, m, nil) // only content can fail
			_ = r.deliver(verbError, failure)               // the asker may have gone
		}
	})
	if held {
		return nil
	}
	return r.deliver(v, text)
}

// Passivate has the object's [Keeper] asked, in its turn, to let go of the
// state. It reports false, and does nothing, if the object is busy or is not a
// stored one. It never blocks.
func (o *Object) Passivate() bool {
	k := o.keeping()
	if k == nil || o.Backlog() > 0 {
		return false
	}
	c := &chore{dropped: func() { k.Passivate(false) }, do: func(context.Context) {
		k.pruneUnanswered()
		if k.Passivate(len(k.unanswered) == 0 && len(o.extra().added) == 0 && !o.engaged()) {
			o.setListed(false)
		}
	}}
	c.job.flags.Store(jobStateless | jobUncounted)
	return o.later(c)
}

// Redirect says that a stored object now lives in the named executable. Its
// messages go there, the queued ones too, and its subscribers look for it
// again. Its [Keeper] must no longer be ready. An empty name undoes it.
func (o *Object) Redirect(executable string) {
	k := o.keeping()
	if k == nil {
		return
	} else if executable == "" {
		k.movedTo.Store(nil)
		return
	}
	k.movedTo.Store(o.exe.shadowByName(o.name+"@"+executable, nil))
	o.setListed(false)
	o.disengage()
}

// movedTo returns a shadow of the object in its new place, or nil.
func (o *Object) movedTo() *Shadow {
	if k := o.keeping(); k != nil {
		return k.movedTo.Load()
	}
	return nil
}

// gone reports whether local senders should look elsewhere. They wait for the
// queue of an object that has moved to be passed on, so as not to overtake it.
func (o *Object) gone() bool {
	return o.removed.Load() || o.stored && o.movedTo() != nil && o.Backlog() == 0
}

// follow passes on a request that was queued for an object that has moved.
func (r *Request) follow(to *Shadow) {
	defer r.leaveBacklog()
	if o := r.job.object; r.guarded() && r.link != nil && r.link.Peer() != "" { // it can go there itself, with no relay
		o.drop(&r.job, o.goneError())
		return
	}
	route, err := to.resolve(&r.job, r.message)
	switch {
	case err != nil:
	case r.link == nil:
		err = r.Forward(to, kqml.Message{})
	default:
		was := address{r.message.Get(kqml.Sender).String(), r.message.Get(kqml.Receiver).String()}
		r.link.relay(&r.job, &r.envelope, was, route.link, route.receiver)
		r.settle() // an errand now keeps the link open
	}
	if err != nil {
		r.fail(asError(err))
	}
}
