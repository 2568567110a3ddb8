// Package eventclient is the client of a dispatcher. Package pubsub gives it to users, and states
// what each method promises. Package agvent adds its own protocol with [Client.OnMoveIn].
package eventclient

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A Client publishes and subscribes through one dispatcher at a time. It must have no exported
// fields, as they would show in pubsub.Client.
type Client struct {
	exe      *object.Executable
	save     func(dispatch.Ticket) error
	onMoveIn func(context.Context, Connection) error
	work     chan struct{} // work is nudged when there is something to send.

	mu        sync.Mutex
	changed   chan struct{} // changed is closed at the next change, if anyone waits.
	ticket    dispatch.Ticket
	filters   map[string]string // filters holds the text of each subscription, by its key.
	moving    bool              // moving says that a move in or out is under way.
	residence *residence        // residence is nil while the client is moved out.
	at        *attachment       // at is nil then, and also while the client tries to move in again.
	lastError error             // lastError is why it is trying again, or why its events are not accepted.
	failure   error             // failure is why it has stopped for good.
	inbox
	outbox
	recovery
}

// Config is pubsub.ClientConfig, which documents the fields.
type Config struct {
	Ticket        dispatch.Ticket
	Save          func(dispatch.Ticket) error
	Subscriptions []string
}

// New returns a client that has yet to move in.
func New(exe *object.Executable, config Config) *Client {
	c := &Client{
		exe:    exe,
		save:   config.Save,
		ticket: config.Ticket,
		work:   make(chan struct{}, 1),
	}
	c.finished = c.ticket.Received
	c.configured = slices.Clone(config.Subscriptions)
	return c
}

// A Connection is a client's way to the executable where it has moved in.
type Connection struct {
	Client  string
	Link    *core.Link      // Link is the client's own. It is nil at its executable's dispatcher.
	Context context.Context // Context ends when the client leaves, or the link breaks.
}

// OnMoveIn has f called each time that the client has moved in, by itself too, before it publishes
// or takes anything there. An error from f fails that move. Call OnMoveIn before the first move.
func (c *Client) OnMoveIn(f func(context.Context, Connection) error) { c.onMoveIn = f }

// Ticket returns the client's ticket.
func (c *Client) Ticket() dispatch.Ticket {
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

// Subscribe asks for the events that match a KQML pattern or a rule.
func (c *Client) Subscribe(ctx context.Context, filter string) error {
	return c.changeInterest(ctx, eventwire.Subscribe, filter)
}

// Unsubscribe ends the subscription that is equivalent to filter, if there is one.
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
	var last *attachment
	for {
		var at *attachment
		err := c.await(ctx, "the dispatcher", func() bool {
			at = c.at
			return c.residence == nil || at != nil && at != last
		})
		if err != nil {
			return err
		}
		if at == nil {
			return errMovedOut
		}
		err = f(ctx, at)
		if err == nil || !at.isBrokenBy(err) {
			return err
		}
		at.abort(err)
		last = at
	}
}

var errMovedOut = fault.Errorf(object.ErrUnreachable, "the client is moved out")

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
	if c.residence == nil {
		what += ": " + errMovedOut.Error()
	} else if c.lastError != nil {
		what += fmt.Sprint(": ", c.lastError)
	}
	return fault.Errorf(object.ErrTimeout, "timed out waiting for %s", what)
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
