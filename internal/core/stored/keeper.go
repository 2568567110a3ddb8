// Package stored has what a stored object needs beyond an ordinary one: a [Keeper] of its state, the
// [Turns] that make a durable object's handlers all or nothing, and a [Table] that finds it while it
// is passive.
package stored

import (
	"context"

	"github.com/bondkqml/bond/internal/core/once"
)

// A Keeper moves one object's state between memory and a store. Its methods,
// apart from Exists, IsUnmade, IsShared, IsTakenOver, Ready and Removed, are called one at a time,
// with the object to themselves.
type Keeper interface {
	// Exists is false if the store is too damaged to tell whether there is such
	// an object. The name may then be given to an ordinary one.
	Exists() bool

	// IsUnmade reports whether the object only stands for a name in a family, so that to activate it
	// would make it. It may block.
	IsUnmade() bool

	// IsShared reports whether another executable can take the object over, and IsTakenOver
	// whether one may have done so.
	IsShared() bool
	IsTakenOver() bool

	// Ready reports whether the state is fit for a handler.
	Ready() bool

	// Activate makes it so, or says why the message must be refused. It may block.
	Activate(ctx context.Context) error

	// Durable reports whether each handler's changes are stored, or else undone,
	// before anything that depends on them leaves the object.
	Durable() bool

	// Ledger holds the keys of a durable object. Capture, Undo and Flush apply to it too.
	Ledger() once.Ledger

	// Used follows each handler.
	Used()

	// Capture notes the state as it is now, or says why it cannot be stored.
	Capture() error

	// Undo returns the state to the one that was last captured or activated.
	Undo()

	// Flush stores the state that was last captured. It does not block. It calls
	// stored when that state is safe or cannot be made so: once, in the order of
	// the flushes, and from any goroutine.
	Flush(stored func(error))

	// Passivate follows a request to passivate the object, and reports whether it has let go of
	// the state. It may do so only if the object is free.
	Passivate(free bool) bool

	// Removed follows the removal of the object. It must not block.
	Removed()
}
