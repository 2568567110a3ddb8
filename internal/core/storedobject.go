package core

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/core/budget"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/stored"
	"github.com/bondkqml/bond/kqml"
)

// This file runs the jobs of stored objects, with the help of package stored.

// storedState is what a stored object has beyond an ordinary one.
type storedState struct {
	keeper  stored.Keeper
	durable bool
	turns   stored.Turns
	movedTo atomic.Pointer[Shadow]

	// unanswered holds the questions that handlers have put off. The means to
	// answer them is probably in the state, which must therefore stay.
	unanswered []*Request
}

func (o *Object) makeStored(keeper stored.Keeper) {
	s := &storedState{keeper: keeper, durable: keeper.Durable()}
	s.turns.Keeper = keeper
	s.turns.Host = (*turnHost)(o)
	o.stored = true
	o.extra().stored = s
}

// storedState returns nil unless the object is stored.
func (o *Object) storedState() *storedState {
	if !o.stored {
		return nil
	}
	return o.extras.Load().stored
}

// turns returns nil unless o, which may be nil, is a durable object.
func (o *Object) turns() *stored.Turns {
	if o == nil || !o.stored {
		return nil
	}
	if s := o.storedState(); s.durable {
		return &s.turns
	}
	return nil
}

// Keeper returns nil unless the object was made by [Executable.AddPassive].
func (o *Object) Keeper() stored.Keeper {
	if s := o.storedState(); s != nil {
		return s.keeper
	}
	return nil
}

// A turnHost is an Object as package stored sees it.
type turnHost Object

func (h *turnHost) Name() string                  { return h.name }
func (h *turnHost) AnnounceChanges()              { (*Object)(h).announceChanges() }
func (h *turnHost) Limits() (int, *budget.Budget) { return h.exe.limits.Queue, h.exe.memory }
func (h *turnHost) AddHeldWork(n int)             { h.exe.scheduler.AddHeldWork(n) }

func (h *turnHost) Block(ctx context.Context) (context.Context, context.CancelFunc, bool) {
	if isImpatient(ctx) {
		return ctx, nil, false
	}
	handOver(ctx)
	ctx, cancel := h.exe.bounded(ctx)
	return ctx, cancel, true
}

func (o *Object) runStored(j *Job) {
	s := o.storedState()
	if j.is(jobStateless) {
		j.flags.Or(jobRunning)
		j.Work.Run()
		return
	}
	if !s.keeper.Ready() && !o.activate(j) {
		return
	}
	defer s.keeper.Used() // A handler that panics has used the object too.
	j.flags.Or(jobRunning)
	switch span := j.span(); {
	case s.durable && span != nil:
		s.turns.Run(func() {
			defer span.awaitDisk(&s.turns)
			j.Work.Run()
		})
	case s.durable:
		s.turns.Run(j.Work.Run)
	default:
		j.Work.Run()
		o.announceChanges()
	}
	if r, ok := j.Work.(*Request); ok && r.awaitsAnswer() {
		if len(s.unanswered) == cap(s.unanswered) {
			s.pruneUnanswered()
		}
		s.unanswered = append(s.unanswered, r)
	}
}

// activate reports whether j can run. If not, it has dealt with j.
func (o *Object) activate(j *Job) bool {
	var err error
	if o.movedTo() == nil {
		o.handOver()
		began := j.span().now()
		err = o.Keeper().Activate(j)
		j.span().addDiskWait(began)
		o.setListed(err == nil)
		if err == nil {
			return true
		}
	}
	to := o.movedTo()
	switch r, isRequest := j.Work.(*Request); {
	case o.removed.Load():
		j.drop(o.goneError())
	case to == nil:
		j.drop(failure.OfHandler(err))
	case isRequest && r.self == nil: // An alarm has gone with its object.
		r.follow(to)
	default:
		j.drop(o.goneError())
	}
	return false
}

// setListed makes a stored object one of the active ones, or takes it out.
func (o *Object) setListed(listed bool) {
	if !listed {
		o.exe.names.RemoveObject(o.name, o, nil)
		return
	}
	// The claim fails only if there is nothing to do.
	_ = o.exe.names.AddObject(o.name, o, func(now meaning) error {
		if now.Object != nil || o.removed.Load() {
			return errNothingToList
		}
		return nil
	})
}

var errNothingToList = errors.New("the object is listed already, or has been removed")

func (r *Request) awaitsAnswer() bool {
	isQuestion := r.env.WantsReply() && !r.env.IsReply()
	return isQuestion && !r.job.is(jobAnswered|jobForwarded) && (r.link == nil || !r.link.wire.IsClosed())
}

func (s *storedState) pruneUnanswered() {
	s.unanswered = slices.DeleteFunc(s.unanswered, func(r *Request) bool { return !r.awaitsAnswer() })
}

// noteError has j's turn undone if its handler is running and has failed with err.
func (j *Job) noteError(err error) {
	turns := j.object.turns()
	if turns == nil || err == nil || !j.running() || j.is(jobNotRun) {
		return
	}
	if !failure.IsRefusal(err) {
		turns.Fail(failure.OfHandler(err))
	}
}

// Commit stores what a running handler has changed so far, and returns once that is on disk.
func Commit(ctx context.Context) error {
	j := runningJob(ctx)
	if j == nil {
		return errors.New("only a running handler can commit, with its own context")
	}
	o := j.object
	if !o.stored {
		return nil
	}
	succeeded := func() {}
	if r, ok := j.Work.(*Request); ok && r.key != nil {
		succeeded = r.key.noteCommit(o)
	}
	done, err := o.storedState().turns.Commit()
	if err != nil {
		return err
	}
	defer j.span().addDiskWait(j.span().now())
	handOver(ctx)
	ctx, cancel := o.exe.bounded(ctx)
	defer cancel()
	select {
	case err := <-done:
		if err != nil {
			return failure.OfHandler(err)
		}
		succeeded()
		return nil
	case <-ctx.Done():
		return failure.Interrupted(ctx, "the state of "+o.name+" to be stored")
	}
}

// Passivate has the object's keeper asked, in its turn, to let go of the state. It reports false, and
// does nothing, if the object is busy or is not a stored one. It never blocks.
func (o *Object) Passivate() bool {
	s := o.storedState()
	if s == nil || o.Backlog() > 0 {
		return false
	}
	c := &internalJob{
		do: func(context.Context) {
			if s.keeper.Passivate(!o.needsItsState()) {
				o.setListed(false)
			}
		},
		dropped: func() { s.keeper.Passivate(false) },
	}
	c.job.flags.Store(jobStateless)
	c.job.Uncounted = true
	return o.later(c)
}

// needsItsState reports whether anything would be lost if a stored object left memory.
func (o *Object) needsItsState() bool {
	x := o.extra()
	x.stored.pruneUnanswered()
	if len(x.stored.unanswered) > 0 || x.additions != nil && x.additions.HoldState() {
		return true
	}
	return x.pins.count() > 0 || o.exe.conversations.Count(&x.conversations) > 0
}

// Redirect says that a stored object now lives in the named executable. Its messages go there, the
// queued ones too, and its subscribers look for it again. Its keeper must no longer be ready. An empty
// name undoes it.
func (o *Object) Redirect(executable string) {
	s := o.storedState()
	if s == nil {
		return
	}
	if executable == "" {
		s.movedTo.Store(nil)
		return
	}
	s.movedTo.Store(o.exe.finder.shadow(o.name+"@"+executable, nil))
	o.setListed(false)
	o.endActivities()
}

// movedTo returns a shadow of the object in its new place, or nil.
func (o *Object) movedTo() *Shadow {
	if s := o.storedState(); s != nil {
		return s.movedTo.Load()
	}
	return nil
}

// isGone reports whether local senders should look elsewhere. They wait for the queue of an object
// that has moved to be passed on, so as not to overtake it.
func (o *Object) isGone() bool {
	return o.removed.Load() || o.stored && o.movedTo() != nil && o.Backlog() == 0
}

// follow passes on a request that was queued for an object that has moved.
func (r *Request) follow(to *Shadow) {
	defer r.leaveBacklog()
	if r.IsGuarded() && r.link != nil && r.link.Peer() != "" { // It can go there itself, with no relay.
		r.job.drop(r.job.object.goneError())
		return
	}
	route, err := to.resolve(&r.job, r.env.Message)
	switch {
	case err != nil:
	case r.link == nil:
		err = r.Forward(to, kqml.Message{})
	default:
		r.link.relay(&r.job, &r.env, envelope.AddressOf(r.env.Message), route.link, route.receiver)
		r.settle() // A relayed question now keeps the link open.
	}
	if err != nil {
		r.failBeforeHandler(failure.Of(err))
	}
}
