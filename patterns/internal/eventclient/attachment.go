package eventclient

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// An attachment is a client's side of one move-in. It has a link of its own, so
// that one client's backlog does not stand in another's way.
type attachment struct {
	eventwire.Badge
	to      *object.Shadow
	ctx     context.Context // ctx ends with the attachment.
	abort   context.CancelCauseFunc
	leaving atomic.Bool // leaving says that the client has asked the dispatcher to end the attachment.

	takesTraces bool // takesTraces is false for a dispatcher that would refuse a batch that has them.
}

// attach moves in once. The old ticket stays good until the new one is saved.
func (c *Client) attach(ctx context.Context, url string) (_ *attachment, err error) {
	at := &attachment{}
	at.ctx, at.abort = context.WithCancelCause(context.Background())
	defer func() {
		if err != nil {
			c.detach(at, err)
		}
	}()
	var link *core.Link
	at.to = c.exe.Local(dispatch.Name)
	if url != "" {
		if link, err = inside.Dial(ctx, c.exe, url); err != nil {
			return nil, err
		}
		context.AfterFunc(at.ctx, link.Close)
		at.to = inside.ShadowOn(link, dispatch.Name)
	}
	c.mu.Lock()
	ticket := c.ticket
	ticket.Received = c.finished
	c.mu.Unlock()
	deliveries, w, err := at.open(ctx, eventwire.MoveIn, ticket)
	if errors.Is(err, dispatch.ErrExpired) && c.knowsSubscriptions() {
		deliveries, w, err = at.rejoin(ctx, ticket, err)
	}
	if errors.Is(err, object.ErrUnknownReceiver) {
		return nil, fault.Errorf(object.ErrUnknownReceiver, "there is no dispatcher at %s: start it with --dispatcher, or call pubsub.Host", cmp.Or(url, c.exe.Name()))
	}
	if err != nil {
		return nil, err
	}
	if c.save != nil {
		if err := c.save(w.Ticket); err != nil {
			return nil, err
		}
	}
	if c.onMoveIn != nil {
		if err := c.onMoveIn(ctx, Connection{Client: w.Client, Link: link, Context: at.ctx}); err != nil {
			return nil, err
		}
	}
	c.enter(at, w)
	if _, err := eventwire.Acknowledge.Call(ctx, at.to, eventwire.Receipt{Badge: at.Badge, Received: w.Received}); err != nil {
		return nil, err
	}
	if err := c.restoreSubscriptions(ctx, at, w); err != nil {
		return nil, err
	}
	deliveries.Then(func(_ context.Context, m kqml.Message, err error) {
		if errors.Is(err, io.EOF) {
			err = errors.New("the dispatcher has ended the conversation")
		}
		if err != nil {
			at.abort(err)
		} else {
			c.receive(at, m.Content())
		}
	})
	return at, nil
}

// open asks to move in, and returns the welcome and the slot in which deliveries follow it.
func (at *attachment) open(ctx context.Context, op object.Operation[dispatch.Ticket, dispatch.Welcome], t dispatch.Ticket) (deliveries *object.Slot[kqml.Message], w dispatch.Welcome, err error) {
	if at.to == nil {
		return nil, w, object.ErrUnknownReceiver
	}
	m, err := op.Message(t)
	if err == nil {
		deliveries, err = at.to.Open(at.ctx, eventwire.AskForTraces(m))
	}
	if err == nil {
		m, err = deliveries.Next(ctx)
	}
	if err == nil {
		err = kqml.Unmarshal(m.Content(), &w)
	}
	if err == nil && w.Client == "" {
		err = fault.Errorf(object.ErrUnreachable, "the dispatcher's welcome was lost on its way")
	}
	at.Badge = eventwire.Badge{Client: w.Client, Move: w.Move}
	at.takesTraces = w.Traces
	return deliveries, w, err
}

// isBrokenBy reports whether the client has to move in again after a call has failed so.
func (at *attachment) isBrokenBy(err error) bool {
	return at.ctx.Err() != nil || errors.Is(err, object.ErrUnreachable) || errors.Is(err, dispatch.ErrMoved)
}

// enter takes on what a welcome says.
func (c *Client) enter(at *attachment, w dispatch.Welcome) {
	filters := byKey(w.Subscriptions)
	c.update(func() {
		// The event in hand comes again under its number, and is passed over then.
		received := max(c.ticket.Received, w.Received)
		if c.isForgotten(w) {
			received = w.Received
			c.noteForgotten()
		}
		if !c.restoring {
			c.filters = filters
		}
		c.at = at
		c.ticket = w.Ticket
		c.ticket.Received = received
		c.inbox = inbox{finished: w.Received, receipted: w.Received}
		if len(c.batches) == 0 || !c.batches[0].sent {
			c.accepted = w.Published
		}
	})
}

// detach drops the events that Next has not returned, as they will come again.
func (c *Client) detach(at *attachment, cause error) {
	at.abort(cause)
	c.update(func() {
		if c.at == at {
			c.at = nil
			c.lastError = cause
			c.deliveries = nil
			c.events = nil
			c.unread = false
		}
	})
}
