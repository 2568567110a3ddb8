package checkpoint

import (
	"context"
	"fmt"
	"time"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/inside"
)

// This file runs a kind's Activate and Passivate.
//
// Between the two, an object is in use. After Passivate it rests: it is not ready, but keeps its state
// until that is saved. A message that comes meanwhile has Activate run again, so the two alternate.

// closingHooksTimeout is how long the Passivate hooks have, together, when the executable closes.
const closingHooksTimeout = 5 * time.Second

// A hook is one of the two, with the state's type forgotten.
type hook func(state any, ctx context.Context, id string) error

func hookOf[S any](f func(*S, context.Context, string) error) hook {
	if f == nil {
		return nil
	}
	return func(state any, ctx context.Context, id string) error { return f(state.(*S), ctx, id) }
}

func (e *entry) runHook(h hook) error {
	return inside.Object(e.object).RunHook(func(ctx context.Context) error {
		core.HandOver(ctx) // A hook is there to open and close things, so it is likely to block.
		return h(e.object.State(), ctx, e.id())
	})
}

// beginUse follows the loading of the state.
func (e *entry) beginUse() error {
	if e.kind.activate == nil {
		return nil
	}
	err := e.runHook(e.kind.activate)
	if err != nil {
		e.rest()
		return fmt.Errorf("%s cannot be activated: %w", e.object.Name(), err)
	}
	return nil
}

// endUse precedes the last saving of the state. It reports whether the object may leave memory.
func (e *entry) endUse() bool {
	if e.kind.passivate == nil || e.resting.Load() {
		return true
	}
	if err := e.runHook(e.kind.passivate); err != nil {
		e.store.warn("an idle object stays in memory, as its Passivate has failed", "object", e.object.Name(), "error", err)
		return false
	}
	e.rest()
	return true
}

func (e *entry) rest() {
	e.resting.Store(e.Ready()) // If the disk has refused its changes, there is nothing to keep.
	e.ready.Store(false)
}

// resume reports whether a resting object can go on with the state that it has. The caller holds disk.
func (e *entry) resume() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	isIntact := e.resting.Swap(false) && e.waitingErr == nil && e.deleted == nil
	e.ready.Store(isIntact)
	return isIntact
}

// endUseAtClose is endUse for an executable whose handlers' contexts have ended.
func (e *entry) endUseAtClose(deadline time.Time) error {
	if e.kind.passivate == nil || !e.Ready() {
		return nil
	}
	return e.runHook(func(state any, ctx context.Context, id string) error {
		ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
		defer cancel()
		return e.kind.passivate(state, ctx, id)
	})
}
