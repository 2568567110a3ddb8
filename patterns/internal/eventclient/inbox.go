package eventclient

import (
	"context"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// receiptDelay is how long a client that takes few events puts off saying so.
const receiptDelay = 50 * time.Millisecond

// An Item is an event, or else a gap that stands in the place of lost ones.
type Item struct {
	Content   kqml.Value
	Publisher string
	Trace     *Trace // Trace is nil if the event has no context.

	Lost    int64 // Lost counts the events of a gap.
	Unknown bool  // Unknown marks a gap whose events nobody can count.
}

// An inbox holds what has been delivered and not yet taken. The dispatcher's
// window bounds it.
type inbox struct {
	deliveries []delivery

	current   delivery
	events    []kqml.Value // events holds what is left of the current delivery.
	buffer    []kqml.Value
	last      Item // last is the event that Next returned last.
	lastTrace tracing.Context
	unread    bool

	finished  int64 // finished is the number of the last event that the program is done with.
	receipted int64 // receipted is the number that the dispatcher was last told.
	freed     int   // freed counts the bytes of its window that have been freed since then.
}

type delivery struct {
	first, lost int64
	unknown     bool // unknown means that lost says only how many numbers the gap takes up.
	publisher   string
	events      kqml.Value
	traces      dispatch.Traces
}

// receive queues a delivery, unless it is from an attachment that has been replaced.
func (c *Client) receive(at *attachment, content kqml.Value) {
	var d delivery
	for key, value := range content.Params() {
		switch key {
		case ":first":
			d.first, _ = value.Int()
		case ":count":
			d.lost, _ = value.Int()
		case ":unknown":
			d.unknown = !value.Is("nil")
		case ":publisher":
			d.publisher = value.Clone().Text()
		case ":events":
			d.events = value
		case ":traces":
			_ = kqml.Unmarshal(value, &d.traces) // Events are delivered even if their contexts are malformed.
			d.traces = d.traces.Valid()
		}
	}
	c.update(func() {
		if c.at == at {
			c.deliveries = append(c.deliveries, d)
		}
	})
}

// Next waits for the next event or gap. It says that the program has finished with the one before.
func (c *Client) Next(ctx context.Context) (item Item, err error) {
	var trace tracing.Context
	err = c.await(ctx, "an event", func() (ok bool) {
		c.finish()
		item, ok = c.take()
		if !item.Content.IsZero() {
			trace = c.lastTrace
		}
		return ok
	})
	item.Trace = c.noteReceived(item.Content, trace)
	return item, err
}

// Unread puts back the event that Next has just returned, unless it is too late.
func (c *Client) Unread() (ok bool) {
	c.update(func() {
		hasEventInHand := !c.last.Content.IsZero() && c.finished < c.ticket.Received
		ok = hasEventInHand && !c.unread
		if ok {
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
	c.finished = c.ticket.Received
	if len(c.events) == 0 {
		c.freed += len(c.current.events.String()) + c.current.traces.Size() + dispatch.Overhead
		wake = wake || c.isReceiptUrgent()
	}
	if wake {
		blocking.Nudge(c.work)
	}
}

func (in *inbox) isReceiptUrgent() bool { return in.freed >= dispatch.Window/4 }

// take returns the next event or gap, and reports false if there is none yet. The caller holds the
// lock.
func (c *Client) take() (_ Item, ok bool) {
	if c.unread {
		c.unread = false
		c.ticket.Received++
		return c.last, true
	}
	c.last = Item{}
	for len(c.events) == 0 && len(c.deliveries) > 0 {
		c.current = c.deliveries[0]
		c.deliveries[0] = delivery{}
		c.deliveries = c.deliveries[1:]
		// If a delivery is missing, moving in again brings it.
		if c.current.first > c.ticket.Received+1 && c.at != nil {
			c.current = delivery{}
			c.deliveries = nil
			c.at.abort(fault.Errorf(object.ErrUnreachable, "a delivery was lost on its way"))
			break
		}
		// The event in hand when a link broke comes again.
		had := max(0, c.ticket.Received+1-c.current.first)
		if lost := c.current.lost - had; lost > 0 {
			c.ticket.Received += lost
			if c.current.unknown {
				return Item{Unknown: true}, true
			}
			return Item{Lost: lost}, true
		}
		c.buffer = slices.AppendSeq(c.buffer[:0], c.current.events.Items())
		c.events = c.buffer[min(had, int64(len(c.buffer))):]
	}
	if len(c.events) == 0 {
		return Item{}, false
	}
	c.last = Item{Content: c.events[0], Publisher: c.current.publisher}
	c.lastTrace = c.current.traces.At(len(c.buffer) - len(c.events))
	c.events = c.events[1:]
	c.ticket.Received++
	return c.last, true
}

// sendReceipt sends a receipt if one is urgent or now is set. Otherwise it reports whether one is
// owed.
func (c *Client) sendReceipt(at *attachment, now bool) (owed bool) {
	c.mu.Lock()
	finished := c.finished
	owed = finished > c.receipted
	now = owed && (now || c.isReceiptUrgent())
	if now {
		c.receipted = finished
		c.freed = 0
	}
	c.mu.Unlock()
	if now {
		if _, err := eventwire.Acknowledge.Call(at.ctx, at.to, eventwire.Receipt{Badge: at.Badge, Received: finished}); err != nil {
			at.abort(err)
		}
	}
	return owed && !now
}
