package pubsub

import (
	"context"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/internal/eventclient"
)

// A Client publishes and subscribes through one dispatcher at a time. If its link
// breaks, it keeps trying to move in there again, and loses nothing by it.
//
// Its methods are safe for concurrent use. Apart from Next, they wait no longer
// than [object.Limits].Wait if their context has no deadline.
type Client eventclient.Client

func (c *Client) inner() *eventclient.Client { return (*eventclient.Client)(c) }

// ClientConfig describes a client. The zero value gives a new one.
type ClientConfig struct {
	// Ticket, if not zero, is that of the client to carry on as.
	Ticket Ticket

	// Save, if not nil, is given each new ticket before the last goes stale, and the
	// final one at MoveOut. It is for a client that must outlive its process. After a
	// crash, it gets again what it had not yet finished with.
	Save func(Ticket) error

	// Subscriptions are those that the client of Ticket has made. With them it can carry on at a
	// dispatcher that was restored from a backup which lacks them. Without them it has only those
	// in the backup, and gets [ErrExpired] if the backup lacks the client itself.
	Subscriptions []string
}

// NewClient returns a client that has yet to move in.
func NewClient(exe *object.Executable, config ClientConfig) *Client {
	own := eventclient.Config{Ticket: dispatch.Ticket(config.Ticket), Subscriptions: config.Subscriptions}
	if config.Save != nil {
		own.Save = func(t dispatch.Ticket) error { return config.Save(Ticket(t)) }
	}
	return (*Client)(eventclient.New(exe, own))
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
	return Ticket(c.inner().Ticket())
}

// Subscriptions returns the client's subscriptions, as they were written.
func (c *Client) Subscriptions() []string {
	return c.inner().Subscriptions()
}

// Subscribe asks for the events that match a KQML pattern or a rule, and returns
// when that is in force at every dispatcher within reach. An event that matches
// several subscriptions comes once.
func (c *Client) Subscribe(ctx context.Context, filter string) error {
	return c.inner().Subscribe(ctx, filter)
}

// Unsubscribe ends the subscription that is equivalent to filter, if there is one.
// Events that were already waiting for the client still come.
func (c *Client) Unsubscribe(ctx context.Context, filter string) error {
	return c.inner().Unsubscribe(ctx, filter)
}

// Publish sends an event, and returns once a dispatcher has accepted it: if that
// has a data directory, once it is on disk.
//
// An event is a [kqml.Value] of the form (type :key value ...), or a struct, whose
// type gives the first word: StockQuote{Price: 3} is (stock-quote :price 3).
//
// The event carries the trace context of ctx to its subscribers: see [Event.Context].
//
// If ctx ends first, the client still has the event and goes on trying. Do not
// publish it again; call Flush.
func (c *Client) Publish(ctx context.Context, event any) error {
	return c.inner().Publish(ctx, event)
}

// Send is Publish that waits only while some megabytes are queued. Flush tells
// whether the events were accepted.
func (c *Client) Send(ctx context.Context, event any) error {
	return c.inner().Send(ctx, event)
}

// Flush waits until a dispatcher has answered for all the events sent so far.
func (c *Client) Flush(ctx context.Context) error {
	return c.inner().Flush(ctx)
}

// Next waits for the next event, for as long as ctx lasts. Where events were lost
// the error is a [*Gap], and Next may be called again. While the client is moved
// out, it waits for it to move in.
//
// Calling Next says that the program has finished with the event before.
func (c *Client) Next(ctx context.Context) (Event, error) {
	item, err := c.inner().Next(ctx)
	switch {
	case err != nil:
		return Event{}, err
	case item.Lost > 0 || item.Unknown:
		return Event{}, &Gap{Count: item.Lost, Unknown: item.Unknown}
	}
	return Event{Content: item.Content, Publisher: item.Publisher, trace: item.Trace}, nil
}

// Unread puts back the event that Next has just returned, so that it comes again, after a
// MoveOut too. It reports false if it is too late: the client has moved or lost its link since.
func (c *Client) Unread() bool {
	return c.inner().Unread()
}

// MoveIn takes the client to the dispatcher at url, or with an empty one to its
// executable's own. It need not have moved out first. After an error it is moved
// out, with nothing lost, and may try again.
func (c *Client) MoveIn(ctx context.Context, url string) error {
	return c.inner().MoveIn(ctx, url)
}

// MoveOut leaves the dispatcher, which keeps the client's events. Those that Next
// has returned will not come again. Those that the client has sent, and that are
// not yet accepted, wait in it for the next MoveIn.
//
// It succeeds even if the dispatcher cannot be told.
func (c *Client) MoveOut(ctx context.Context) error {
	return c.inner().MoveOut(ctx)
}

// Close waits until the client's events are accepted, and ends it for good, with its
// subscriptions and its backlog. If it is moved out, those stay for its ticket.
//
// Telling the dispatcher takes up to two seconds, even if ctx has ended. If another
// move lasts longer than ctx, Close does nothing, and can be called again.
func (c *Client) Close(ctx context.Context) error {
	return c.inner().Close(ctx)
}
