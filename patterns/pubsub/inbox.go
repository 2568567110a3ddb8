package pubsub

import (
	"context"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/eventwire"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// receiptDelay is how long a client that takes few events puts off saying so.
const receiptDelay = 50 * time.Millisecond

// An inbox holds what has been delivered and not yet taken. The dispatcher's
// window bounds it.
type inbox struct {
	deliveries []delivery

	current delivery
	events  []kqml.Value // those left of it
	spare   []kqml.Value
	last    Event // as Next returned it
	unread  bool

	finished  int64 // the number of the last event that the program is done with
	receipted int64 // as the dispatcher was last told
	freed     int   // bytes of its window since then
}

type delivery struct {
	first, lost int64
	publisher   string
	events      kqml.Value
}

func (c *Client) receive(at *attachment, content kqml.Value) {
	var d delivery
	for key, value := range content.Params() {
		switch key {
		case ":first":
			d.first, _ = value.Int()
		case ":count":
			d.lost, _ = value.Int()
		case ":publisher":
			d.publisher = value.Clone().Text()
		case ":events":
			d.events = value
		}
	}
	c.update(func() {
		if c.at == at {
			c.deliveries = append(c.deliveries, d)
		}
	})
}

// Next waits for the next event, for as long as ctx lasts. Where events were lost
// the error is a [*Gap], and Next may be called again. While the client is moved
// out, it waits for it to move in.
//
// Calling Next says that the program has finished with the event before.
func (c *Client) Next(ctx context.Context) (event Event, err error) {
	if failure := c.await(ctx, "an event", func() (ok bool) {
		c.finish()
		event, ok, err = c.take()
		return ok
	}); failure != nil {
		return Event{}, failure
	}
	return event, err
}

// Unread puts back the event that Next has just returned, so that it comes again, after a
// MoveOut too. It reports false if it is too late: the client has moved or lost its link since.
func (c *Client) Unread() (ok bool) {
	c.update(func() {
		if ok = !c.unread && !c.last.Content.IsZero() && c.finished < c.ticket.Received; ok {
			c.unread = true
			c.ticket.Received--
		}
	})
	return ok
}

// finish wakes the sender when a receipt is first owed, and when one is pressing.
func (c *Client) finish() {
	if c.finished == c.ticket.Received {
		return
	}
	wake := c.finished == c.receipted
	if c.finished = c.ticket.Received; len(c.events) == 0 {
		c.freed += len(c.current.events.String()) + dispatch.Overhead
		wake = wake || c.pressing()
	}
	if wake {
		blocking.Nudge(c.work)
	}
}

func (in *inbox) pressing() bool { return in.freed >= dispatch.Window/4 }

func (c *Client) take() (_ Event, ok bool, err error) {
	if c.unread {
		c.unread = false
		c.ticket.Received++
		return c.last, true, nil
	}
	for c.last = (Event{}); len(c.events) == 0 && len(c.deliveries) > 0; {
		c.current, c.deliveries[0] = c.deliveries[0], delivery{}
		c.deliveries = c.deliveries[1:]
		if c.current.first > c.ticket.Received+1 && c.at != nil { // moving in again brings what is missing
			c.current, c.deliveries = delivery{}, nil
			c.at.abort(object.ErrUnreachable.Errorf("a delivery was lost on its way"))
			break
		}
		// The event in hand when a link broke comes again.
		had := max(0, c.ticket.Received+1-c.current.first)
		if lost := c.current.lost - had; lost > 0 {
			c.ticket.Received += lost
			return Event{}, true, &Gap{lost}
		}
		c.spare = slices.AppendSeq(c.spare[:0], c.current.events.Items())
		c.events = c.spare[min(had, int64(len(c.spare))):]
	}
	if len(c.events) == 0 {
		return Event{}, false, nil
	}
	c.last, c.events = Event{c.events[0], c.current.publisher}, c.events[1:]
	c.ticket.Received++
	return c.last, true, nil
}

// sendReceipt sends one if it is pressing or now is the time, and otherwise reports
// whether one is owed.
func (c *Client) sendReceipt(at *attachment, now bool) (owed bool) {
	c.mu.Lock()
	finished := c.finished
	owed = finished > c.receipted
	if now = owed && (now || c.pressing()); now {
		c.receipted, c.freed = finished, 0
	}
	c.mu.Unlock()
	if now {
		if _, err := eventwire.Acknowledge.Call(at.ctx, at.to, eventwire.Receipt{Badge: at.Badge, Received: finished}); err != nil {
			at.abort(err)
		}
	}
	return owed && !now
}
