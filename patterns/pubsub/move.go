package pubsub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/eventwire"
	"github.com/bondkqml/bond/object"
)

// This file moves a client in and out.

// A stay lasts from MoveIn to MoveOut. Its goroutine sends the client's events and
// receipts, and replaces an attachment that breaks.
type stay struct {
	end   context.CancelFunc
	ended chan struct{}
}

// MoveIn takes the client to the dispatcher at url, or with an empty one to its
// executable's own. It need not have moved out first. After an error it is moved
// out, with nothing lost, and may try again.
func (c *Client) MoveIn(ctx context.Context, url string) error {
	return c.move(ctx, func(ctx context.Context) error {
		c.leave()
		at, err := c.attach(ctx, url)
		if err != nil {
			return err
		}
		staying, end := context.WithCancel(context.Background())
		s := &stay{end, make(chan struct{})}
		c.update(func() { c.stay = s })
		c.exe.Go(func(exe context.Context) {
			defer close(s.ended)
			ctx, cancel := within(exe, staying)
			defer cancel()
			if err := c.remain(ctx, url, at); staying.Err() == nil {
				c.update(func() { c.failure = cmp.Or(err, object.ErrClosed.Errorf("%s is closed", c.exe.Name())) })
			}
		})
		return nil
	})
}

// MoveOut leaves the dispatcher, which keeps the client's events. Those that Next
// has returned will not come again. Those that the client has sent, and that are
// not yet accepted, wait in it for the next MoveIn.
//
// It succeeds even if the dispatcher cannot be told.
func (c *Client) MoveOut(ctx context.Context) error {
	return c.move(ctx, func(ctx context.Context) error {
		c.mu.Lock()
		at, received := c.at, c.ticket.Received
		c.mu.Unlock()
		if at != nil {
			at.parting.Store(true)
			_, _ = eventwire.MoveOut.Call(ctx, at.to, eventwire.Receipt{Badge: at.Badge, Received: received}) // the ticket says as much
		}
		if c.leave(); c.save == nil || c.Ticket().Client == "" {
			return nil
		}
		return c.save(c.Ticket())
	})
}

// Close waits until the client's events are accepted, and ends it for good, with its
// subscriptions and its backlog. If it is moved out, those stay for its ticket.
//
// Telling the dispatcher takes up to two seconds, even if ctx has ended. If another
// move lasts longer than ctx, Close does nothing, and can be called again.
func (c *Client) Close(ctx context.Context) error {
	err := c.move(ctx, func(ctx context.Context) error {
		defer c.update(func() { c.failure = cmp.Or(c.failure, errClientClosed) })
		if c.stay == nil {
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

const endPatience = 2 * time.Second

// end fails only if the dispatcher may go on keeping events for the client.
func (c *Client) end(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endPatience)
	defer cancel()
	err := c.call(ctx, func(ctx context.Context, at *attachment) error {
		at.parting.Store(true)
		_, err := eventwire.End.Call(ctx, at.to, at.Badge)
		return err
	})
	if err == nil || errors.Is(err, ErrExpired) || len(c.Subscriptions()) == 0 {
		return nil
	}
	return fmt.Errorf("the subscriptions may last until they expire: %w", err)
}

var errClientClosed = object.ErrClosed.Errorf("the client is closed")

// move runs f as the only one that may change c.stay.
func (c *Client) move(ctx context.Context, f func(context.Context) error) error {
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	if err := c.await(ctx, "another move", func() bool {
		free := !c.moving
		c.moving = true
		return free
	}); err != nil {
		return err
	}
	defer c.update(func() { c.moving = false })
	return f(ctx)
}

// leave ends the stay, if there is one.
func (c *Client) leave() {
	if c.stay != nil {
		c.stay.end()
		<-c.stay.ended
	}
	c.update(func() { c.stay, c.trouble, c.finished = nil, nil, c.ticket.Received })
}

// remain returns why the client cannot stay, or nil once ctx has ended.
func (c *Client) remain(ctx context.Context, url string, at *attachment) error {
	for {
		err := c.serve(ctx, at)
		c.detach(at, err)
		var again retry
		// If it was turned out, whoever else has the ticket gets time to make it stale.
		// If it asked to leave, the stay is about to end.
		if errors.Is(err, dispatch.ErrMoved) || at.parting.Load() {
			again.pause = time.Second
		} else if ctx.Err() == nil {
			c.exe.Logger().Warn("lost the dispatcher, and trying again", "cause", err)
		}
		for err != nil {
			if !again.wait(ctx, nil) {
				return nil
			}
			attempt, cancel := c.bounded(ctx)
			at, err = c.attach(attempt, url)
			if cancel(); slices.ContainsFunc(lasting, func(code error) bool { return errors.Is(err, code) }) {
				return err
			}
			c.update(func() { c.trouble = err })
		}
	}
}

// lasting are the refusals that trying again will not mend.
var lasting = []error{ErrStale, ErrExpired, object.ErrDenied, object.ErrBadArgument}

// serve returns why the attachment is of no more use.
func (c *Client) serve(ctx context.Context, at *attachment) error {
	defer context.AfterFunc(ctx, func() { at.abort(ctx.Err()) })()
	var lull <-chan time.Time
	var again retry
	for quiet := false; at.ctx.Err() == nil; {
		owed := c.sendReceipt(at, quiet)
		if quiet = false; owed && lull == nil {
			lull = time.After(receiptDelay)
		}
		if err := c.sendBatch(at); err == nil {
			again = retry{}
		} else if again.wait(at.ctx, nil) {
			blocking.Nudge(c.work)
		}
		select {
		case <-c.work:
		case <-lull:
			quiet, lull = true, nil
		case <-at.ctx.Done():
		}
	}
	return context.Cause(at.ctx)
}
