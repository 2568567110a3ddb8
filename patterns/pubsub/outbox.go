package pubsub

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/eventwire"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	batchBytes = 256 << 10
	maxBatches = 8
)

// An outbox holds a client's events until a dispatcher has accepted them. One batch
// is on its way at a time, under the same numbers however often it is sent.
type outbox struct {
	batches  []*batch
	accepted int64 // the number of the last event that was
	refusal  error // for the next Flush
}

type batch struct {
	events    []kqml.Value
	bytes     int
	unwatched bool // it has an event from Send
	sent      bool
	done      bool
	err       error
}

// Publish sends an event, and returns once a dispatcher has accepted it: if that
// has a data directory, once it is on disk.
//
// An event is a [kqml.Value] of the form (type :key value ...), or a struct, whose
// type gives the first word: StockQuote{Price: 3} is (stock-quote :price 3).
//
// If ctx ends first, the client still has the event and goes on trying. Do not
// publish it again; call Flush.
func (c *Client) Publish(ctx context.Context, event any) error {
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	b, err := c.queue(ctx, event, false)
	if err == nil {
		err = c.await(ctx, "the event to be accepted", func() bool { return b.done })
	}
	if err == nil {
		err = b.err
	}
	return err
}

// Send is Publish that waits only while some megabytes are queued. Flush tells
// whether the events were accepted.
func (c *Client) Send(ctx context.Context, event any) error {
	_, err := c.queue(ctx, event, true)
	return err
}

// Flush waits until a dispatcher has answered for all the events sent so far.
func (c *Client) Flush(ctx context.Context) (err error) {
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	var last *batch
	failure := c.await(ctx, "events to be accepted", func() bool {
		if last == nil && len(c.batches) > 0 {
			last = c.batches[len(c.batches)-1]
		}
		if last != nil && !last.done {
			return false
		}
		err, c.refusal = c.refusal, nil
		return true
	})
	return cmp.Or(failure, err)
}

func (c *Client) queue(ctx context.Context, event any, unwatched bool) (b *batch, err error) {
	content, err := contentOf(event)
	if err != nil {
		return nil, err
	}
	put := func() bool {
		if b = c.openBatch(len(content.String())); b != nil {
			b.events, b.bytes, b.unwatched = append(b.events, content), b.bytes+len(content.String()), b.unwatched || unwatched
		}
		return b != nil
	}
	c.mu.Lock()
	done := c.failure == nil && put()
	if c.mu.Unlock(); done { // without the cost of a deadline
		return b, nil
	}
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	err = c.await(ctx, "room for the event, which was not sent", put)
	return b, err
}

// openBatch returns one that has room, or nil. A large event travels alone, as a dispatcher
// may refuse it.
func (c *Client) openBatch(size int) *batch {
	n := len(c.batches)
	if n > 0 && !c.batches[n-1].sent && c.batches[n-1].bytes+size <= batchBytes {
		return c.batches[n-1]
	} else if n == maxBatches {
		return nil
	}
	c.batches = append(c.batches, &batch{})
	blocking.Nudge(c.work)
	return c.batches[n]
}

// sendBatch returns an error if the batch has to be sent again.
func (c *Client) sendBatch(at *attachment) error {
	c.mu.Lock()
	if len(c.batches) == 0 {
		c.mu.Unlock()
		return nil
	}
	b, first := c.batches[0], c.accepted+1
	doubtful := b.sent // an earlier try may have been accepted
	b.sent = true
	c.mu.Unlock()

	_, err := eventwire.Publish.Call(at.ctx, at.to, eventwire.Publication{Client: at.Client, Move: at.Move, First: first, Events: kqml.List(b.events...)})
	refused := errors.Is(err, object.ErrDenied) || errors.Is(err, object.ErrBadArgument)
	if err != nil && (doubtful && refused || errors.Is(err, dispatch.ErrMoved)) {
		at.abort(err) // the next welcome says how many have been accepted
	}
	c.update(func() {
		if c.trouble = err; err != nil && !refused {
			return
		}
		if b.done, b.err, c.trouble, c.batches = true, err, nil, c.batches[1:]; err == nil {
			c.accepted += int64(len(b.events))
		} else if b.unwatched {
			c.refusal = cmp.Or(c.refusal, err)
		}
		if b.events = nil; len(c.batches) > 0 {
			blocking.Nudge(c.work)
		}
	})
	if refused {
		return nil
	}
	return err
}

// abandon is Flush for a client that will not move in again.
func (c *Client) abandon() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.batches) > 0 {
		return errMovedOut
	}
	return c.refusal
}

// withUnsent adds to an error how many events are still in the outbox.
func (c *Client) withUnsent(err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	count := 0
	for _, b := range c.batches {
		count += len(b.events)
	}
	if err == nil || count == 0 {
		return err
	}
	return fmt.Errorf("%w; no dispatcher is known to have the last %d events", err, count)
}
