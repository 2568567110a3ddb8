package pubsub

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/eventwire"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// An attachment is a client's side of one move-in. It has a link of its own, so
// that one client's backlog does not stand in another's way.
type attachment struct {
	eventwire.Badge
	to      *object.Shadow
	ctx     context.Context // ends with the attachment
	abort   context.CancelCauseFunc
	parting atomic.Bool // the client has asked the dispatcher to end it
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
	var link *object.Link
	if at.to = c.exe.Local(dispatch.Name); url != "" {
		if link, err = c.exe.Dial(ctx, url); err != nil {
			return nil, err
		}
		context.AfterFunc(at.ctx, link.Close)
		at.to = link.Shadow(dispatch.Name)
	}
	c.mu.Lock()
	ticket := c.ticket
	ticket.Received = c.finished
	c.mu.Unlock()
	deliveries, w, err := at.open(ctx, ticket)
	if errors.Is(err, object.ErrUnknownReceiver) {
		return nil, object.ErrUnknownReceiver.Errorf("there is no dispatcher at %s: start it with --dispatcher, or call pubsub.Host", cmp.Or(url, c.exe.Name()))
	} else if err != nil {
		return nil, err
	}
	if c.save != nil {
		if err := c.save(Ticket(w.Ticket)); err != nil {
			return nil, err
		}
	}
	if c.arrive != nil {
		if err := c.arrive(ctx, dispatch.Visit{Client: w.Client, Link: link, Context: at.ctx}); err != nil {
			return nil, err
		}
	}
	c.enter(at, w)
	if _, err := eventwire.Acknowledge.Call(ctx, at.to, eventwire.Receipt{Badge: at.Badge, Received: w.Received}); err != nil {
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

func (at *attachment) open(ctx context.Context, t Ticket) (deliveries *object.Slot[kqml.Message], w dispatch.Welcome, err error) {
	if at.to == nil {
		return nil, w, object.ErrUnknownReceiver
	}
	m, err := eventwire.MoveIn.Message(dispatch.Ticket(t))
	if err == nil {
		deliveries, err = at.to.Open(at.ctx, m)
	}
	if err == nil {
		m, err = deliveries.Next(ctx)
	}
	if err == nil {
		err = kqml.Unmarshal(m.Content(), &w)
	}
	if err == nil && w.Client == "" {
		err = object.ErrUnreachable.Errorf("the dispatcher's welcome was lost on its way")
	}
	at.Badge = eventwire.Badge{Client: w.Client, Move: w.Move}
	return deliveries, w, err
}

func (c *Client) enter(at *attachment, w dispatch.Welcome) {
	filters := map[string]string{}
	for _, text := range w.Subscriptions {
		if f, err := eventwire.ParseFilter(text); err == nil {
			filters[f.Key()] = text
		}
	}
	c.update(func() {
		received := max(c.ticket.Received, w.Received)
		c.at, c.filters, c.ticket, c.ticket.Received = at, filters, Ticket(w.Ticket), received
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
			c.at, c.trouble, c.deliveries, c.events, c.unread = nil, cause, nil, nil, false
		}
	})
}
