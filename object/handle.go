package object

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/kqml"
)

// A handler serves one member of a subprotocol, or whatever no member claims.
type handler struct {
	member *member      // nil for a default handler
	takes  reflect.Type // the state that it wants; nil for none
	serve  func(state any, r *Request) error
	direct any // a func(any, context.Context, A) (R, error), if it can do without text

	// These are set in each class's own copy.
	receiver  func(state any) any // finds what it takes within the class's state
	anonymous directCall          // shared by all one-way sends from no object
}

func (h handler) option() Option {
	return Option{func(k *Kind) error { return k.handle(h) }}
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
	if handle := f; op.member.steps != nil {
		f = func(state any, ctx context.Context, args A) (result R, err error) {
			err = op.member.inTurn(ctx, func() (err error) {
				result, err = handle(state, ctx, args)
				return err
			})
			return result, err
		}
	}
	frames := sync.Pool{New: func() any { return new(frame) }}
	return handler{member: op.member, takes: takes, direct: f, serve: func(state any, r *Request) error {
		fr := frames.Get().(*frame)
		err := op.member.readArgs(r, &fr.args)
		if err == nil {
			fr.result, err = f(state, &r.job, fr.args)
		}
		if err == nil {
			err = r.answer(&fr.result)
		}
		*fr = frame{}
		frames.Put(fr)
		return err
	}}
}

func (m *member) readArgs(r *Request, args any) error {
	if err := kqml.UnmarshalStrict(r.content, args); err != nil {
		return ErrBadArgument.errorf("%s: %v", m.name, discreet(err))
	}
	return nil
}

// discreet keeps a decoding error from quoting a credential.
func discreet(err error) error {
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
		return method(state, ctx, args, Reply[R]{r})
	})
}

// HandleRequest binds an operation to a method that answers through the
// [Request], as a [Default] handler does. It is for building message patterns.
func HandleRequest[S, A, R any](op Operation[A, R], method func(S, context.Context, A, *Request) error) Option {
	return handler{member: op.member, takes: reflect.TypeFor[S](), serve: func(state any, r *Request) error {
		var args A
		if err := op.member.readArgs(r, &args); err != nil {
			return err
		}
		return op.member.inTurn(&r.job, func() error { return method(state.(S), &r.job, args, r) })
	}}.option()
}

// A Reply is the right to answer one question, once, from any goroutine.
type Reply[R any] struct{ request *Request }

// Send answers with result. It fails if the question has been answered or its
// link is gone.
func (r Reply[R]) Send(result R) error {
	if !r.claim() {
		return errors.New("the question has already been answered")
	}
	err := r.request.answer(&result)
	if err != nil && !errors.Is(err, ErrUnreachable) {
		r.request.Fail(err)
	}
	r.request.Release()
	return err
}

// Keep returns a context that ends with the answer, or when nobody wants one any more: the
// asker has gone or sent discard, or the object is removed. Call it as [Request.Keep].
func (r Reply[R]) Keep() (context.Context, error) { return r.request.Keep() }

// Fail answers with err, unless the question has been answered.
func (r Reply[R]) Fail(err error) {
	if r.claim() {
		r.request.Fail(err)
	}
}

func (r Reply[R]) claim() bool { return r.request.job.flags.Or(jobAnswered)&jobAnswered == 0 }

// Default gives a kind a method for every message that no slot and no
// subprotocol claims. The method answers through the [Request], now or later.
// An error that it returns is sent as the answer.
func Default[S any](method func(S, context.Context, *Request) error) Option {
	return handler{takes: reflect.TypeFor[S](), serve: func(state any, r *Request) error {
		return method(state.(S), &r.job, r)
	}}.option()
}
