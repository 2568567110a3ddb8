package object

import (
	"context"
	"errors"

	"github.com/bondkqml/bond/internal/core"
)

// A Reply is the right to answer one question, once, from any goroutine.
type Reply[R any] struct{ request *core.Request }

// Send answers with result. It fails if the question has been answered or its
// link is gone.
func (r Reply[R]) Send(result R) error {
	if !r.request.ClaimAnswer() {
		return errors.New("the question has already been answered")
	}
	err := public(r.request.Answer(&result))
	if err != nil && !errors.Is(err, ErrUnreachable) {
		r.request.Fail(err)
	}
	r.request.Release()
	return err
}

// Fail answers with err, unless the question has been answered.
func (r Reply[R]) Fail(err error) {
	if r.request.ClaimAnswer() {
		r.request.Fail(err)
	}
}

// Keep returns a context that ends with the answer, or when nobody wants one any more: the
// asker has gone or sent discard, or the object is removed. Call it as [Request.Keep].
func (r Reply[R]) Keep() (context.Context, error) { return (*Request)(r.request).Keep() }

// Unwanted is for a handler that queues its work. It returns an error once the message
// would no longer be begun if it were still in the object's own queue: its deadline has
// passed, or it only reads and its asker has gone. To learn of a discard, use [Reply.Keep].
func (r Reply[R]) Unwanted() error { return public(r.request.Unwanted()) }
