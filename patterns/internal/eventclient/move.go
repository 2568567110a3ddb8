package eventclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// This file moves a client in and out.

// A client pauses for this long before it tries its dispatcher again.
const (
	firstPause   = 10 * time.Millisecond
	longestPause = time.Second
)

// A residence lasts from MoveIn to MoveOut. Its goroutine sends the client's events and
// receipts, and replaces an attachment that breaks.
type residence struct {
	end   context.CancelFunc
	ended chan struct{}
}

// MoveIn takes the client to the dispatcher at url, or with an empty one to its executable's own.
func (c *Client) MoveIn(ctx context.Context, url string) error {
	return c.move(ctx, func(ctx context.Context) error {
		c.leave()
		at, err := c.attach(ctx, url)
		if err != nil {
			return err
		}
		staying, end := context.WithCancel(context.Background())
		s := &residence{end, make(chan struct{})}
		c.update(func() { c.residence = s })
		c.exe.Go(func(exe context.Context) {
			defer close(s.ended)
			ctx, cancel := blocking.Within(exe, staying)
			defer cancel()
			if err := c.stayAttached(ctx, url, at); staying.Err() == nil {
				c.update(func() { c.failure = cmp.Or(err, fault.Errorf(object.ErrClosed, "%s is closed", c.exe.Name())) })
			}
		})
		return nil
	})
}

// MoveOut leaves the dispatcher, which keeps the client's events.
func (c *Client) MoveOut(ctx context.Context) error {
	return c.move(ctx, func(ctx context.Context) error {
		c.mu.Lock()
		at := c.at
		received := c.ticket.Received
		c.mu.Unlock()
		if at != nil {
			at.leaving.Store(true)
			// A failure does no harm, as the ticket says the same.
			_, _ = eventwire.MoveOut.Call(ctx, at.to, eventwire.Receipt{Badge: at.Badge, Received: received})
		}
		c.leave()
		if c.save == nil || c.Ticket().Client == "" {
			return nil
		}
		return c.save(c.Ticket())
	})
}

// Close waits until the client's events are accepted, and ends it for good.
func (c *Client) Close(ctx context.Context) error {
	err := c.move(ctx, func(ctx context.Context) error {
		defer c.update(func() { c.failure = cmp.Or(c.failure, errClientClosed) })
		if c.residence == nil {
			return c.abandon()
		}
		defer c.leave()
		return cmp.Or(c.Flush(ctx), c.end(ctx))
	})
	if errors.Is(err, errClientClosed) {
		return nil
	}
	return c.withUnsent(err)
}

const endTimeout = 2 * time.Second

// end fails only if the dispatcher may go on keeping events for the client.
func (c *Client) end(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endTimeout)
	defer cancel()
	err := c.call(ctx, func(ctx context.Context, at *attachment) error {
		at.leaving.Store(true)
		_, err := eventwire.End.Call(ctx, at.to, at.Badge)
		return err
	})
	if err == nil || errors.Is(err, dispatch.ErrExpired) || len(c.Subscriptions()) == 0 {
		return nil
	}
	return fmt.Errorf("the subscriptions may last until they expire: %w", err)
}

var errClientClosed = fault.Errorf(object.ErrClosed, "the client is closed")

// move runs f as the only one that may change c.residence.
func (c *Client) move(ctx context.Context, f func(context.Context) error) error {
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	claim := func() bool {
		free := !c.moving
		c.moving = true
		return free
	}
	if err := c.await(ctx, "another move", claim); err != nil {
		return err
	}
	defer c.update(func() { c.moving = false })
	return f(ctx)
}

// leave ends the client's residence, if there is one.
func (c *Client) leave() {
	if c.residence != nil {
		c.residence.end()
		<-c.residence.ended
	}
	c.update(func() {
		c.residence = nil
		c.lastError = nil
		c.finished = c.ticket.Received
	})
}

// stayAttached serves an attachment, and replaces it whenever it breaks. It returns why the client cannot
// stay, or nil once ctx has ended.
func (c *Client) stayAttached(ctx context.Context, url string, at *attachment) error {
	for {
		err := c.serve(ctx, at)
		c.detach(at, err)
		backoff := retry.Backoff{First: firstPause, Longest: longestPause}
		// If it was turned out, whoever else has the ticket gets time to make it stale.
		// If it asked to leave, its residence is about to end.
		if errors.Is(err, dispatch.ErrMoved) || at.leaving.Load() {
			backoff.First = longestPause
		} else if ctx.Err() == nil {
			c.exe.Logger().Warn("lost the dispatcher, and trying again", "cause", err)
		}
		for err != nil {
			if !backoff.Pause(ctx, nil) {
				return nil
			}
			attempt, cancel := c.bounded(ctx)
			at, err = c.attach(attempt, url)
			cancel()
			if slices.ContainsFunc(permanentErrors, func(code error) bool { return errors.Is(err, code) }) {
				return err
			}
			c.update(func() { c.lastError = err })
		}
	}
}

// permanentErrors are the refusals that trying again will not mend.
var permanentErrors = []error{dispatch.ErrStale, dispatch.ErrExpired, object.ErrDenied, object.ErrBadArgument}

// serve sends the client's events and receipts. It returns why the attachment is of no more use.
func (c *Client) serve(ctx context.Context, at *attachment) error {
	defer context.AfterFunc(ctx, func() { at.abort(ctx.Err()) })()
	var lull <-chan time.Time
	backoff := retry.Backoff{First: firstPause, Longest: longestPause}
	for quiet := false; at.ctx.Err() == nil; {
		owed := c.sendReceipt(at, quiet)
		quiet = false
		if owed && lull == nil {
			lull = time.After(receiptDelay)
		}
		if err := c.sendBatch(at); err == nil {
			backoff.Reset()
		} else if backoff.Pause(at.ctx, nil) {
			blocking.Nudge(c.work)
		}
		select {
		case <-c.work:
		case <-lull:
			quiet = true
			lull = nil
		case <-at.ctx.Done():
		}
	}
	return context.Cause(at.ctx)
}
