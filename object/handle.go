package object

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/kqml"
)

// A handler serves one member of a subprotocol, or whatever no member claims.
type handler struct {
	member *member      // This is nil for a default handler.
	takes  reflect.Type // This is the state that it wants, or nil.
	serve  func(state any, r *core.Request) error
	direct any // This is a func(any, context.Context, A) (R, error), if it can do without text.

	// receiver finds what it takes within a class's state. It is set in each class's own copy.
	receiver func(state any) any
}

func (h handler) option() Option {
	return Option{func(k *kind) error { return k.handle(h) }}
}

// Handle binds an operation to a method, as in Handle(Add, (*Counter).Add).
// What the method returns is the answer.
func Handle[S, A, R any](op Operation[A, R], method func(S, context.Context, A) (R, error)) Option {
	return op.handler(reflect.TypeFor[S](), func(state any, ctx context.Context, args A) (R, error) {
		return method(state.(S), ctx, args)
	}).option()
}

// HandleFunc binds an operation to a function that needs no state.
func HandleFunc[A, R any](op Operation[A, R], f func(context.Context, A) (R, error)) Option {
	return op.handler(nil, func(_ any, ctx context.Context, args A) (R, error) { return f(ctx, args) }).option()
}

// HandleNotice binds a notice to a method. An error goes back to the sender.
func HandleNotice[S, A any](n Notice[A], method func(S, context.Context, A) error) Option {
	return n.op.handler(reflect.TypeFor[S](), func(state any, ctx context.Context, args A) (struct{}, error) {
		return struct{}{}, method(state.(S), ctx, args)
	}).option()
}

func (op Operation[A, R]) handler(takes reflect.Type, f func(any, context.Context, A) (R, error)) handler {
	type frame struct {
		args   A
		result R
	}
	if op.member.steps != nil {
		handle := f
		f = func(state any, ctx context.Context, args A) (result R, err error) {
			err = op.member.inTurn(ctx, func() (err error) {
				result, err = handle(state, ctx, args)
				return err
			})
			return result, err
		}
	}
	frames := sync.Pool{New: func() any { return new(frame) }}
	return handler{member: op.member, takes: takes, direct: f, serve: func(state any, r *core.Request) error {
		fr := frames.Get().(*frame)
		err := op.member.readArgs(r, &fr.args)
		switch {
		case err != nil:
		case r.Job().IsIntercepted():
			fr.result, err = handleIntercepted(r.Job(), op.member, f, state, fr.args)
		default:
			fr.result, err = f(state, r.Job(), fr.args)
		}
		if err == nil {
			err = r.Answer(&fr.result)
		}
		*fr = frame{}
		frames.Put(fr)
		return err
	}}
}

func (m *member) readArgs(r *core.Request, args any) error {
	if err := kqml.UnmarshalStrict(r.Envelope().Content, args); err != nil {
		return r.Job().RefuseBeforeHandler(ErrBadArgument.errorf("%s: %v", m.name, redactError(err)))
	}
	return nil
}

// redactError keeps a decoding error from quoting a credential.
func redactError(err error) error {
	if field, ok := errors.AsType[*kqml.FieldError](err); ok && observe.IsCredential(field.Path) {
		return fmt.Errorf("%s is missing or has the wrong form", field.Path)
	}
	return err
}

// HandleLater binds an operation to a method that answers through a [Reply],
// which it may keep and use after it has returned. If the method returns an
// error, that is the answer.
func HandleLater[S, A, R any](op Operation[A, R], method func(S, context.Context, A, Reply[R]) error) Option {
	return HandleRequest(op, func(state S, ctx context.Context, args A, r *Request) error {
		return method(state, ctx, args, Reply[R]{r.core()})
	})
}

// HandleRequest binds an operation to a method that answers through the
// [Request], as a [Default] handler does. It is for building message patterns.
func HandleRequest[S, A, R any](op Operation[A, R], method func(S, context.Context, A, *Request) error) Option {
	return handler{member: op.member, takes: reflect.TypeFor[S](), serve: func(state any, r *core.Request) error {
		var args A
		if err := op.member.readArgs(r, &args); err != nil {
			return err
		}
		return r.Job().Intercept(&op.member.operation, func(ctx context.Context) error {
			return op.member.inTurn(ctx, func() error { return method(state.(S), ctx, args, (*Request)(r)) })
		})
	}}.option()
}

// Default gives a kind a method for every message that no slot and no
// subprotocol claims. The method answers through the [Request], now or later.
// An error that it returns is sent as the answer.
func Default[S any](method func(S, context.Context, *Request) error) Option {
	return handler{takes: reflect.TypeFor[S](), serve: func(state any, r *core.Request) error {
		if !r.Job().IsIntercepted() {
			return method(state.(S), r.Job(), (*Request)(r))
		}
		return r.Job().Intercept(nil, func(ctx context.Context) error { return method(state.(S), ctx, (*Request)(r)) })
	}}.option()
}
