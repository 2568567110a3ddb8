package core

import (
	"context"
	"fmt"
	"reflect"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/core/conversations"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/scheduler"
	"github.com/bondkqml/bond/internal/core/slots"
)

// An Object is a name, a state and a queue. While idle it holds no goroutine, channel or timer.
type Object struct {
	name    string
	exe     *Executable
	class   *Class
	state   any
	extras  atomic.Pointer[extras]
	removed atomic.Bool
	stored  bool // It has extras.stored.

	// Senders write the queue while handlers read the fields above, so it has a cache line to itself.
	queue scheduler.Queue[*Object, Work]
}

// extras holds what most objects never need.
type extras struct {
	additions     Additions
	conversations conversations.Group[*Request]
	subscriptions slots.Group[question]
	pins          pins
	stored        *storedState // This is set before the object has a name.

	noReplySlots, noEventSlots atomic.Bool
}

func newObject(e *Executable, name string, kind *Kind, state any) (*Object, error) {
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
	class, err := kind.declaration.ClassOf(v.Type())
	if err != nil {
		return nil, err
	}
	return objectOfClass(e, name, class, state), nil
}

func objectOfClass(e *Executable, name string, class *Class, state any) *Object {
	o := &Object{name: name, exe: e, class: class, state: state}
	o.queue.Init(o, class.OwnGoroutine)
	return o
}

func (o *Object) extra() *extras {
	if o.extras.Load() == nil {
		o.extras.CompareAndSwap(nil, new(extras))
	}
	return o.extras.Load()
}

// Name returns the name that the object was added under.
func (o *Object) Name() string { return o.name }

func (o *Object) nameOrNone() string {
	if o == nil {
		return ""
	}
	return o.name
}

func namesOf(objects []*Object) (all []string) {
	for _, o := range objects {
		all = append(all, o.name)
	}
	return all
}

// Executable returns the executable that hosts the object.
func (o *Object) Executable() *Executable { return o.exe }

// Class returns the object's class.
func (o *Object) Class() *Class { return o.class }

// State returns the pointer that the object was added with.
func (o *Object) State() any { return o.state }

// IsResident reports whether the object is the one that speaks for its executable.
func (o *Object) IsResident() bool { return o == o.exe.resident }

// Additions returns what SetAdditions was given, or nil.
func (o *Object) Additions() Additions {
	if x := o.extras.Load(); x != nil {
		return x.additions
	}
	return nil
}

// SetAdditions may be called only by the object's own jobs.
func (o *Object) SetAdditions(a Additions) { o.extra().additions = a }

func (o *Object) announceChanges() {
	x := o.extras.Load()
	if x == nil || x.additions == nil {
		return
	}
	if x.stored == nil || x.stored.keeper.Ready() {
		x.additions.AnnounceChanges()
	}
}

// Backlog returns roughly the bytes of the messages that the object is handling or has queued.
func (o *Object) Backlog() int { return o.figures().Queued }

func (o *Object) figures() scheduler.Figures { return o.exe.scheduler.Figures(&o.queue) }

// Idle returns a channel that is closed when the object next has no handler running and nothing
// queued. After [Object.Remove], that is for good.
func (o *Object) Idle() <-chan struct{} { return o.exe.scheduler.Idle(&o.queue) }

// Shadow returns a shadow through which to send the object messages.
func (o *Object) Shadow() *Shadow { return o.exe.finder.shadow(o.name, &route{object: o}) }

// Context returns a context for goroutines that work on the object's behalf outside its handlers.
func (o *Object) Context() context.Context {
	j := &Job{object: o}
	j.flags.Store(jobFinished)
	return j
}

// Remove takes the object out of its executable and frees its name.
func (o *Object) Remove() {
	if o.removed.Swap(true) {
		return
	}
	if s := o.storedState(); s != nil {
		s.keeper.Removed()
	}
	e := o.exe
	e.names.RemoveObject(o.name, o, func() {
		e.defaultReceiver.CompareAndSwap(o, nil)
		e.storage.forget(o)
	})
	o.endActivities()
}

// endActivities ends the keys, pins, conversations and subscriptions of an object that is no longer here.
func (o *Object) endActivities() {
	failRepeats(o.exe.keys.Forget(o.name))
	x := o.extras.Load()
	if x == nil {
		return
	}
	x.pins.cancelAll()
	for _, r := range o.exe.conversations.Requests(&x.conversations) {
		r.fail(o.goneError())
	}
	o.exe.slots.CloseGroup(&x.subscriptions, o.goneError())
}

func (o *Object) goneError() *failure.Error {
	if to := o.movedTo(); to != nil {
		return failure.UnknownReceiver.Errorf("%s has moved, and is now %s", o.name, to.name)
	}
	return failure.UnknownReceiver.Errorf("%s has been removed from %s", o.name, o.exe.name)
}

// SetReplySlots turns the object's reply slots on or off.
func (o *Object) SetReplySlots(on bool) { o.extra().noReplySlots.Store(!on) }

// SetEventSlots turns the slots of its subscriptions on or off.
func (o *Object) SetEventSlots(on bool) { o.extra().noEventSlots.Store(!on) }

// slotsOff reports whether o, which may be nil, has turned off slots of a mode.
func (o *Object) slotsOff(mode slots.Mode) bool {
	if o == nil {
		return false
	}
	x := o.extras.Load()
	if mode == slots.Subscription {
		return x != nil && x.noEventSlots.Load()
	}
	return x != nil && x.noReplySlots.Load()
}
