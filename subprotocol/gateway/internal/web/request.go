package web

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/gateway/internal/exposure"
)

// A Request has passed the guard, which has read its body.
type Request struct {
	*http.Request
	Caller exposure.Caller
	Body   []byte

	guard     *Guard
	place     chan struct{}
	reserved  int64 // This is its part of the guard's room for bodies.
	endStream context.CancelFunc
}

// takePlace gives up any that the request has.
func (r *Request) takePlace(among chan struct{}) error {
	select {
	case among <- struct{}{}:
	default:
		return fault.Errorf(object.ErrBusy, "the gateway is busy: its limit is %d open calls, and %d open streams", maxCalls, maxStreams)
	}
	if r.place != nil {
		<-r.place
	}
	r.place = among
	return nil
}

func (r *Request) end() {
	if r.place != nil {
		<-r.place
	}
	r.guard.bodies.Release(r.reserved)
	if r.endStream != nil {
		r.endStream()
	}
}

// readBody first takes room for as much as the body may have.
func (r *Request) readBody(w http.ResponseWriter) (err error) {
	size := r.ContentLength
	switch {
	case size == 0:
		return nil
	case size > MaxBody:
		return errTooLarge
	case size < 0:
		size = MaxBody
	}
	if !r.guard.bodies.TryAcquire(size) {
		return fault.Errorf(object.ErrBusy, "the gateway is busy: its limit for the bodies of all open requests is %d bytes", maxBodies)
	}
	r.reserved = size
	controller := http.NewResponseController(w)
	_ = controller.SetReadDeadline(time.Now().Add(transferTimeout)) // Not every server can.
	r.Body, err = io.ReadAll(http.MaxBytesReader(w, r.Request.Body, MaxBody))
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return errTooLarge
	}
	if err != nil {
		return fault.Errorf(object.ErrMalformed, "the body cannot be read: %v", err)
	}
	_ = controller.SetReadDeadline(time.Time{})
	r.guard.bodies.Release(size - int64(len(r.Body)))
	r.reserved = int64(len(r.Body))
	return nil
}

var errTooLarge = fault.Errorf(object.ErrLimit, "the body is too large: the limit is %d bytes", MaxBody)

// BecomeStream moves the request among those that stay open. Its context then ends when the executable closes,
// or when its token is no longer good.
func (r *Request) BecomeStream() error {
	if err := r.takePlace(r.guard.streams); err != nil {
		return err
	}
	catalog := r.guard.catalog
	header := r.Header
	ctx, cancel := context.WithCancel(r.Context())
	r.Request = r.WithContext(ctx)
	r.endStream = cancel
	hasToken := r.Caller.HasToken()
	catalog.Executable().Go(func(open context.Context) {
		defer cancel()
		defer context.AfterFunc(open, cancel)()
		for blocking.Sleep(ctx, recheckPeriod) == nil {
			if _, err := catalog.CallerOf(ctx, header); hasToken && err != nil {
				return
			}
		}
	})
	return nil
}
