// Package background answers questions outside an object, so that many can wait
// at once.
package background

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
)

// Places bounds the questions being worked on. Make it with that capacity.
type Places chan struct{}

// GoInTrace is [object.Executable.Go] for work that belongs to the same request as from. The context of f
// takes only its trace from there.
func GoInTrace(from context.Context, exe *object.Executable, f func(context.Context)) {
	trace := inside.Executable(exe).TraceOf(from)
	if trace.IsZero() {
		exe.Go(f)
		return
	}
	exe.Go(func(ctx context.Context) { f(inside.Executable(exe).Resume(ctx, trace)) })
}

// AsUpkeep returns a context for what a service does by itself, for as long as it runs. Whatever request
// has started the service, that work is no part of it, and makes no spans.
func AsUpkeep(ctx context.Context, exe *object.Executable) context.Context {
	return inside.Executable(exe).Resume(ctx, tracing.Upkeep())
}

// Answer replies with the outcome of work, which runs on a goroutine of exe. It
// reports false, and does nothing, if no place is free.
func Answer[R any](exe *object.Executable, places Places, reply object.Reply[R], work func(context.Context) (R, error)) bool {
	select {
	case places <- struct{}{}:
	default:
		return false
	}
	exe.Go(func(ctx context.Context) {
		defer func() {
			<-places
			// A panic is treated as one in the handler whose work this is.
			if cause := recover(); cause != nil {
				exe.Logger().Error("handler panicked", "panic", cause, "stack", string(debug.Stack()))
				reply.Fail(fault.Errorf(object.ErrPanic, "the handler panicked: %v", cause))
			}
		}()
		result, err := work(ctx)
		Settle(reply, result, err)
	})
	return true
}

// AnswerAfter replies with what result gives once done is closed. wanted is from
// [object.Reply.Keep], which bounds such questions.
func AnswerAfter[R any](wanted context.Context, done <-chan struct{}, reply object.Reply[R], result func() (R, error)) {
	object.Self(wanted).Executable().Go(func(context.Context) {
		select {
		case <-done:
			answer, err := result()
			Settle(reply, answer, err)
		case <-wanted.Done():
			reply.Fail(context.Cause(wanted)) // The asker hears this only if the executable is closing.
		}
	})
}

// Settle replies with a result or an error.
func Settle[R any](reply object.Reply[R], result R, err error) {
	if err != nil {
		reply.Fail(err)
	} else {
		_ = reply.Send(result) // This fails if the asker has gone.
	}
}

// DoWithRetry is [object.Object.Do] for what must not be skipped, however long the object's queue
// is. life is from [object.Object.Pin].
func DoWithRetry(life context.Context, o *object.Object, f func(context.Context) error) error {
	for ran := false; ; {
		err := o.Do(life, func(ctx context.Context) error {
			ran = true
			return f(ctx)
		})
		wasTurnedAway := !ran && (errors.Is(err, object.ErrTimeout) || errors.Is(err, object.ErrBusy))
		if !wasTurnedAway {
			return err
		}
		if err := blocking.Sleep(life, 10*time.Millisecond); err != nil {
			return err
		}
	}
}
