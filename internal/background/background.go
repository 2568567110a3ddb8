// Package background answers questions outside an object, so that many can wait
// at once.
package background

import (
	"context"

	"github.com/bondkqml/bond/object"
)

// Places bounds the questions being worked on. Make it with that capacity.
type Places chan struct{}

// Answer replies with the outcome of work, which runs on a goroutine of exe. It
// reports false, and does nothing, if no place is free.
func Answer[R any](exe *object.Executable, places Places, reply object.Reply[R], work func(context.Context) (R, error)) bool {
	select {
	case places <- struct{}{}:
	default:
		return false
	}
	exe.Go(func(ctx context.Context) {
		defer func() { <-places }()
		if result, err := work(ctx); err != nil {
			reply.Fail(err)
		} else {
			_ = reply.Send(result) // the asker may have gone
		}
	})
	return true
}
