package object

import (
	"context"
	"time"

	"github.com/bondkqml/bond/internal/core"
)

// This file has what a handler can learn from its context, and do with it.

// Self returns the object that a handler's context belongs to, or nil for any
// other context.
func Self(ctx context.Context) *Object { return (*Object)(core.Self(ctx)) }

// Caller returns a shadow of whoever sent the message that a handler is
// handling. It also takes the context of [Request.Keep], and returns nil for
// any other.
func Caller(ctx context.Context) *Shadow { return (*Shadow)(core.Caller(ctx)) }

// Deadline returns when the caller of a running handler will stop waiting, if it
// has said. The handler's context does not end then, as subscriptions and other
// work may outlast the call. To give up with the caller, derive a context:
//
//	if deadline, ok := object.Deadline(ctx); ok {
//		var cancel context.CancelFunc
//		ctx, cancel = context.WithDeadline(ctx, deadline)
//		defer cancel()
//	}
func Deadline(ctx context.Context) (deadline time.Time, ok bool) { return core.CallerDeadline(ctx) }

// Commit stores what a handler has changed so far, and returns once that is on
// disk. For a durable object, the messages that the handler has sent so far then
// leave, and a later failure undoes only what came after. Use it before a call
// that must not be made unless the state shows that it was begun.
//
// The context must be that of a running handler. If its object is not stored,
// there is nothing to do.
func Commit(ctx context.Context) error { return public(core.Commit(ctx)) }

// WithKey returns a context for one call that must take effect once. The message
// carries the key, and its receiver gives any repeat the first answer. The key is
// any text of up to 255 bytes, and belongs to that receiver and the caller's identity.
//
// [Operation.Call] and [Shadow.Ask] then try again by themselves until the deadline,
// for as long as the receiver is busy or out of reach. Once the call may have been
// carried out, they do so only if the receiver is durable. If they give up,
// [MayHaveRun] tells whether it may have been.
//
// The calls that the receiver's handler makes do not have the key.
func WithKey(ctx context.Context, key string) context.Context { return core.WithKey(ctx, key) }
