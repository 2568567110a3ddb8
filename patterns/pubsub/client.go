package pubsub

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/eventwire"
	"github.com/bondkqml/bond/internal/seam"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A Client publishes and subscribes through one dispatcher at a time. If its link
// breaks, it keeps trying to move in there again, and loses nothing by it.
//
// Its methods are safe for concurrent use. Apart from Next, they wait no longer
// than [object.Limits].Wait if their context has no deadline.
type Client struct {
	exe    *object.Executable
	save   func(Ticket) error
	arrive dispatch.Rider
	work   chan struct{} // there is something to send

	mu      sync.Mutex
	changed chan struct{} // closed at the next change, if anyone waits
	ticket  Ticket
	filters map[string]string // by key
	moving  bool              // in or out
	stay    *stay             // nil while it is moved out
	at      *attachment       // nil also while it tries to move in again
	trouble error             // why it is trying, or why its events are not accepted
	failure error             // why it has stopped for good
	inbox
	outbox
}

// ClientConfig describes a client. The zero value gives a new one.
type ClientConfig struct {
	// Ticket, if not zero, is that of the client to carry on as.
	Ticket Ticket

	// Save, if not nil, is given each new ticket before the last goes stale, and the
	// final one at MoveOut. It is for a client that must outlive its process. After a
	// crash, it gets again what it had not yet finished with.
	Save func(Ticket) error

	rider //nolint:unused // seam.Of reaches it
}

// rider is set by package agvent.
type rider = seam.Field[dispatch.Rider] //nolint:unused // seam.Of reaches it

// NewClient returns a client that has yet to move in.
func NewClient(exe *object.Executable, config ClientConfig) *Client {
	c := &Client{exe: exe, save: config.Save, arrive: *seam.Of(&config), ticket: config.Ticket, work: make(chan struct{}, 1)}
	c.finished = c.ticket.Received
	return c
}

// Connect returns a new client that has moved in at url.
func Connect(ctx context.Context, exe *object.Executable, url string) (*Client, error) {
	c := NewClient(exe, ClientConfig{})
	if err := c.MoveIn(ctx, url); err != nil {
		return nil, err
	}
	return c, nil
}

// Ticket returns the client's ticket, which is zero until it has moved in.
func (c *Client) Ticket() Ticket {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ticket
}

// Subscriptions returns the client's subscriptions, as they were written.
func (c *Client) Subscriptions() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Values(c.filters))
}

// Subscribe asks for the events that match a KQML pattern or a rule, and returns
// when that is in force at every dispatcher within reach. An event that matches
// several subscriptions comes once.
func (c *Client) Subscribe(ctx context.Context, filter string) error {
	return c.changeInterest(ctx, eventwire.Subscribe, filter)
}

// Unsubscribe ends the subscription that is equivalent to filter, if there is one.
// Events that were already waiting for the client still come.
func (c *Client) Unsubscribe(ctx context.Context, filter string) error {
	return c.changeInterest(ctx, eventwire.Unsubscribe, filter)
}

func (c *Client) changeInterest(ctx context.Context, op object.Operation[eventwire.Interest, struct{}], filter string) error {
	f, err := eventwire.ParseFilter(filter)
	if err != nil {
		return err
	}
	err = c.call(ctx, func(ctx context.Context, at *attachment) error {
		_, err := op.Call(ctx, at.to, eventwire.Interest{Badge: at.Badge, Filter: kqml.String(f.String())})
		return err
	})
	c.update(func() {
		if err == nil && op == eventwire.Unsubscribe {
			delete(c.filters, f.Key())
		} else if err == nil && c.filters[f.Key()] == "" {
			c.filters[f.Key()] = f.String()
		}
	})
	return err
}

// call has f ask the dispatcher, and again if the client has to move in anew.
func (c *Client) call(ctx context.Context, f func(context.Context, *attachment) error) error {
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	for last := (*attachment)(nil); ; {
		var at *attachment
		if err := c.await(ctx, "the dispatcher", func() bool { at = c.at; return c.stay == nil || at != nil && at != last }); err != nil {
			return err
		} else if at == nil {
			return errMovedOut
		}
		err := f(ctx, at)
		if err == nil || at.ctx.Err() == nil && !errors.Is(err, object.ErrUnreachable) && !errors.Is(err, dispatch.ErrMoved) {
			return err
		}
		at.abort(err)
		last = at
	}
}

var errMovedOut = object.ErrUnreachable.Errorf("the client is moved out")

func (c *Client) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return blocking.Bounded(ctx, c.exe.Limits().Wait)
}

// await blocks until done, which is called under the lock, holds.
func (c *Client) await(ctx context.Context, what string, done func() bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.failure == nil && !done() {
		if ctx.Err() != nil {
			return c.waitError(ctx, what)
		}
		if c.changed == nil {
			c.changed = make(chan struct{})
		}
		changed := c.changed
		c.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	return c.failure
}

func (c *Client) waitError(ctx context.Context, what string) error {
	if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return context.Cause(ctx)
	}
	if c.stay == nil {
		what += ": " + errMovedOut.Error()
	} else if c.trouble != nil {
		what += fmt.Sprint(": ", c.trouble)
	}
	return object.ErrTimeout.Errorf("timed out waiting for %s", what)
}

// update calls f under the lock, and wakes those who wait.
func (c *Client) update(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}
