package object

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/lean"
	"github.com/bondkqml/bond/kqml"
)

// An Object is the host's handle on a value that it gave to [Executable.Add].
// While idle it holds no goroutine, channel or timer.
type Object struct {
	name    string
	exe     *Executable
	class   *class
	state   any
	extras  atomic.Pointer[extras]
	removed atomic.Bool
	stored  bool // it has extras.kept

	// The queue, guarded by scheduler.mu. Senders write it while the handlers read
	// the fields above, so it has a cache line to itself.
	head, tail *job
	nextReady  *Object
	queued     int // bytes
	busy       bool

	takeOvers   uint32
	handled     int64
	handlerTime time.Duration
	_           [8]byte
}

// extras holds what most objects never need.
type extras struct {
	// Only the object's own jobs touch these.
	added  []property
	topics map[topicKey]*topic

	conversations lean.Map[*conversation, *conversation] // guarded by conversations.mu
	pins          map[*context.CancelFunc]struct{}       // likewise
	subscriptions map[*slot]struct{}                     // guarded by waiting.mu

	kept *kept // set before the object has a name

	noReplySlots, noEventSlots atomic.Bool
}

func (e *Executable) newObject(name string, kind *Kind, state any) (*Object, error) {
	if kind == nil {
		return nil, fmt.Errorf("object %s needs a kind", name)
	}
	if state == nil {
		state = &struct{}{}
	}
	v := reflect.ValueOf(state)
	if v.Kind() != reflect.Pointer || v.Elem().Kind() != reflect.Struct {
		return nil, fmt.Errorf("the state of %s must point to a struct, and not be nil; it is a %T", name, state)
	}
	c, err := kind.class(v.Type())
	if err != nil {
		return nil, err
	}
	return &Object{name: name, exe: e, class: c, state: state}, nil
}

func (o *Object) extra() *extras {
	if o.extras.Load() == nil {
		o.extras.CompareAndSwap(nil, new(extras))
	}
	return o.extras.Load()
}

// Name returns the name that the object was added under.
func (o *Object) Name() string { return o.name }

// Executable returns the executable that hosts the object.
func (o *Object) Executable() *Executable { return o.exe }

// State returns the pointer that the object was added with. What it points to
// may be touched only in handlers and in [Object.Do].
func (o *Object) State() any { return o.state }

// Speaks reports whether the object implements the named subprotocol.
func (o *Object) Speaks(subprotocol string) bool {
	return slices.ContainsFunc(o.class.subprotocols, func(s kqml.Symbol) bool { return strings.EqualFold(string(s), subprotocol) })
}

// Backlog returns roughly the bytes of the messages that the object is handling
// or has queued. It is 0 while the object is idle.
func (o *Object) Backlog() int {
	o.exe.scheduler.mu.Lock()
	defer o.exe.scheduler.mu.Unlock()
	return o.queued
}

// Idle returns a channel that is closed when the object next has no handler
// running and nothing queued. After [Object.Remove], that is for good.
func (o *Object) Idle() <-chan struct{} {
	s := &o.exe.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	if !o.busy {
		done := make(chan struct{})
		close(done)
		return done
	}
	if s.idlers[o] == nil {
		s.idlers = with(s.idlers, o, new(blocking.Signal))
	}
	return s.idlers[o].Next()
}

// Shadow returns a shadow through which to send the object messages.
func (o *Object) Shadow() *Shadow { return o.exe.shadowByName(o.name, &route{object: o}) }

// Context returns a context for goroutines that work on the object's behalf
// outside its handlers. Messages sent with it name the object as their sender,
// and callbacks run as its handlers. It ends when the executable closes.
func (o *Object) Context() context.Context {
	j := &job{object: o}
	j.flags.Store(jobFinished)
	return j
}

// Remove takes the object out of its executable and frees its name. A running
// handler finishes. Queued messages and its subscribers get
// [ErrUnknownReceiver], and its own subscriptions end. A stored object is
// deleted from its [Storage] too, in the background.
func (o *Object) Remove() {
	if o.removed.Swap(true) {
		return
	}
	if k := o.keeping(); k != nil {
		k.Removed()
	}
	o.exe.forget(o)
	o.disengage()
}

func (o *Object) goneError() *Error {
	if to := o.movedTo(); to != nil {
		return ErrUnknownReceiver.errorf("%s has moved, and is now %s", o.name, to.name)
	}
	return ErrUnknownReceiver.errorf("%s has been removed from %s", o.name, o.exe.name)
}

// SetReplySlots turns the object's reply slots on or off. While they are off,
// [Operation.Start] and [Shadow.Open] send their question and return a slot
// that has already ended, and the replies go to the [Default] handler.
// Blocking calls, which would have nothing to wait on, fail.
func (o *Object) SetReplySlots(on bool) { o.extra().noReplySlots.Store(!on) }

// SetEventSlots does for subscriptions what [Object.SetReplySlots] does for
// questions. Closing the returned slot still ends the subscription.
func (o *Object) SetEventSlots(on bool) { o.extra().noEventSlots.Store(!on) }

// slotsOff reports whether o, which may be nil, has turned off slots of a mode.
func (o *Object) slotsOff(mode slotMode) bool {
	if o == nil {
		return false
	}
	x := o.extras.Load()
	if mode == subscription {
		return x != nil && x.noEventSlots.Load()
	}
	return x != nil && x.noReplySlots.Load()
}

// run does one job. The scheduler recovers from a panic.
func (o *Object) run(j *job) {
	_, isChore := j.work.(*chore)
	switch withheld := j.withheld(); {
	case o.removed.Load():
		o.drop(j, o.goneError())
	case o.exe.scheduler.stopped.Load() && !isChore: // callbacks still learn of the close
		o.drop(j, o.exe.closedError())
	case withheld != nil:
		o.drop(j, withheld)
	case o.stored:
		o.keeping().run(o, j)
	default:
		j.flags.Or(jobRunning)
		j.work.run()
		o.announceChanges()
	}
	j.flags.Or(jobFinished)
}

func (o *Object) drop(j *job, reason *Error) {
	if _, isChore := j.work.(*chore); !isChore {
		o.exe.deadLetter(o.name, letterOf(j), reason)
	}
	j.work.abandon(reason)
}

// Do runs f as one of the object's handlers and returns its error, so f may
// read and change the state; subscribers see the changes. Called from the
// object's own handler, with that handler's context, it runs f at once.
//
// For a durable object, Do returns once what f did is stored.
//
// If ctx ends before f's turn has come, f never runs. Once f has begun, Do
// waits for it.
func (o *Object) Do(ctx context.Context, f func(ctx context.Context) error) error {
	if j := jobOf(ctx); j != nil && j.object == o && j.running() {
		return f(ctx)
	}
	if err := o.exe.accepting(ctx); err != nil {
		return err
	}
	t := &task{f: f, done: make(chan error, 1)}
	t.job.init(o, t, 0)
	w, err := o.exe.scheduler.beginWait(ctx, o, &t.job)
	if err != nil {
		return err
	}
	defer o.exe.scheduler.endWait(w)
	ctx, cancel := o.exe.bounded(ctx)
	defer cancel()
	if err := o.exe.scheduler.post(ctx, &t.job); err != nil {
		return err
	}
	select {
	case err = <-t.done:
		return err
	case <-ctx.Done():
		err = waitError(ctx, o.name)
	case <-o.exe.ctx.Done():
		err = o.exe.closedError()
	}
	if t.claimed.Swap(true) {
		return <-t.done
	}
	return err
}

// A task is a function given to Do.
type task struct {
	job     job
	f       func(context.Context) error
	claimed atomic.Bool // by whichever comes first: its turn, or Do giving up
	done    chan error
}

func (t *task) run() {
	if !t.claimed.Swap(true) {
		err := t.f(&t.job)
		t.job.object.announceChanges() // before Do returns
		t.finish(err)
	}
}

func (t *task) abandon(reason *Error) { t.finish(reason) }

func (t *task) finish(err error) {
	if t.job.flags.Or(jobAnswered)&jobAnswered != 0 {
		return
	}
	k := t.job.object.keeping()
	if k == nil || !k.hold(0, func(stored error) { t.done <- cmp.Or(err, stored) }) {
		t.done <- err
	}
}

// accepting reports why ctx may not start anything new. While the executable
// drains, only its own objects may.
func (e *Executable) accepting(ctx context.Context) error {
	if e.closing.Load() && (e.sender(ctx) == nil || e.ctx.Err() != nil) {
		return e.closedError()
	}
	if ctx.Err() != nil {
		return waitError(ctx, "a message to be sent")
	}
	return nil
}

var errNotAnObject = errors.New("the context belongs to no object: use a handler's, or Object.Context")
