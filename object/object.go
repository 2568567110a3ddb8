package object

import (
	"context"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/kqml"
)

// An Object is the host's handle on a value that it gave to [Executable.Add].
// While idle it holds no goroutine, channel or timer.
type Object core.Object

func (o *Object) core() *core.Object { return (*core.Object)(o) }

func (o *Object) class() *class { return o.core().Class().Behavior.(*class) }

// Name returns the name that the object was added under.
func (o *Object) Name() string { return o.core().Name() }

// Executable returns the executable that hosts the object.
func (o *Object) Executable() *Executable { return (*Executable)(o.core().Executable()) }

// State returns the pointer that the object was added with. What it points to
// may be touched only in handlers and in [Object.Do].
func (o *Object) State() any { return o.core().State() }

// Speaks reports whether the object implements the named subprotocol.
func (o *Object) Speaks(subprotocol string) bool {
	return slices.ContainsFunc(o.class().subprotocols, func(s kqml.Symbol) bool { return strings.EqualFold(string(s), subprotocol) })
}

// Backlog returns roughly the bytes of the messages that the object is handling
// or has queued. It is 0 while the object is idle.
func (o *Object) Backlog() int { return o.core().Backlog() }

// Shadow returns a shadow through which to send the object messages.
func (o *Object) Shadow() *Shadow { return (*Shadow)(o.core().Shadow()) }

// Do runs f as one of the object's handlers and returns its error, so f may
// read and change the state; subscribers see the changes. Called from the
// object's own handler, with that handler's context, it runs f at once.
//
// For a durable object, Do returns once what f did is stored. If f fails, as a
// handler might, what it did is undone.
//
// If ctx ends before f's turn has come, f never runs. Once f has begun, Do
// waits for it.
func (o *Object) Do(ctx context.Context, f func(ctx context.Context) error) error {
	return public(o.core().Do(ctx, f))
}

// Context returns a context for goroutines that work on the object's behalf
// outside its handlers. Messages sent with it name the object as their sender,
// and callbacks run as its handlers. It ends when the executable closes.
func (o *Object) Context() context.Context { return o.core().Context() }

// Pin is for a goroutine that works for the object. It returns a context like
// [Object.Context] that also ends when the object is removed or moves away.
// Until then, or until unpin is called, a stored object stays in memory.
func (o *Object) Pin() (ctx context.Context, unpin context.CancelFunc) { return o.core().Pin() }

// Remove takes the object out of its executable and frees its name. A running
// handler finishes. Queued messages and its subscribers get
// [ErrUnknownReceiver], and its own subscriptions end. A stored object is
// deleted from its store too, in the background.
func (o *Object) Remove() { o.core().Remove() }

// SetReplySlots turns the object's reply slots on or off. While they are off,
// [Operation.Start] and [Shadow.Open] send their question and return a slot
// that has already ended, and the replies go to the [Default] handler.
// Blocking calls, which would have nothing to wait on, fail.
func (o *Object) SetReplySlots(on bool) { o.core().SetReplySlots(on) }

// SetEventSlots does for subscriptions what [Object.SetReplySlots] does for
// questions. Closing the returned slot still ends the subscription.
func (o *Object) SetEventSlots(on bool) { o.core().SetEventSlots(on) }
