package eventclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/internal/named"
)

const (
	batchBytes = 256 << 10
	maxBatches = 8
)

// An outbox holds a client's events until a dispatcher has accepted them. One batch
// is on its way at a time, under the same numbers however often it is sent.
type outbox struct {
	batches  []*batch
	accepted int64 // accepted is the number of the last event that was accepted.
	refusal  error // refusal is kept for the next Flush.
}

type batch struct {
	dispatch.Batch
	bytes     int
	unwatched bool // unwatched says that it has an event from Send.
	sent      bool
	done      bool
	err       error
}

// Publish sends an event, and returns once a dispatcher has accepted it.
func (c *Client) Publish(ctx context.Context, event any) error {
	content, err := contentOf(event)
	if err != nil {
		return err
	}
	trace, end := c.beginPublishing(ctx, content)
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	b, err := c.queue(ctx, content, trace, false)
	if err == nil {
		err = c.await(ctx, "the event to be accepted", func() bool { return b.done })
	}
	if err == nil {
		err = b.err
	}
	end(err)
	return err
}

// Send queues an event. Flush tells whether it was accepted.
func (c *Client) Send(ctx context.Context, event any) error {
	content, err := contentOf(event)
	if err != nil {
		return err
	}
	trace, end := c.beginPublishing(ctx, content)
	_, err = c.queue(ctx, content, trace, true)
	end(err)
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
		err = c.refusal
		c.refusal = nil
		return true
	})
	return cmp.Or(failure, err)
}

// queue adds an event to the outbox, waiting for room if need be, and returns its batch.
func (c *Client) queue(ctx context.Context, content kqml.Value, trace tracing.Context, unwatched bool) (b *batch, err error) {
	size := len(content.String()) + dispatch.TraceSize(trace)
	put := func() bool {
		b = c.openBatch(size)
		if b != nil {
			b.Add(content, trace)
			b.bytes += size
			b.unwatched = b.unwatched || unwatched
		}
		return b != nil
	}
	c.mu.Lock()
	done := c.failure == nil && put()
	c.mu.Unlock()
	// The usual case is spared the cost of a deadline.
	if done {
		return b, nil
	}
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	err = c.await(ctx, "room for the event, which was not sent", put)
	return b, err
}

// openBatch returns a batch that has room, or nil. A large event travels alone, as a dispatcher may
// refuse it.
func (c *Client) openBatch(size int) *batch {
	n := len(c.batches)
	if n > 0 && !c.batches[n-1].sent && c.batches[n-1].bytes+size <= batchBytes {
		return c.batches[n-1]
	}
	if n == maxBatches {
		return nil
	}
	c.batches = append(c.batches, &batch{})
	blocking.Nudge(c.work)
	return c.batches[n]
}

// sendBatch sends the oldest batch, if there is one. It returns an error if that has to be sent again.
func (c *Client) sendBatch(at *attachment) error {
	c.mu.Lock()
	if len(c.batches) == 0 {
		c.mu.Unlock()
		return nil
	}
	b := c.batches[0]
	first := c.accepted + 1
	doubtful := b.sent // An earlier try may have been accepted.
	b.sent = true
	c.mu.Unlock()

	p := eventwire.Publication{
		Client: at.Client,
		Move:   at.Move,
		First:  first,
		Events: kqml.List(b.Events...),
	}
	if at.takesTraces {
		p.Traces = b.Traces
	}
	_, err := eventwire.Publish.Call(at.ctx, at.to, p)
	refused := errors.Is(err, object.ErrDenied) || errors.Is(err, object.ErrBadArgument)
	if err != nil && (doubtful && refused || errors.Is(err, dispatch.ErrMoved)) {
		at.abort(err) // The next welcome says how many have been accepted.
	}
	c.update(func() {
		c.lastError = err
		if err != nil && !refused {
			return
		}
		b.done = true
		b.err = err
		c.lastError = nil
		c.batches = c.batches[1:]
		if err == nil {
			c.accepted += int64(len(b.Events))
		} else if b.unwatched {
			c.refusal = cmp.Or(c.refusal, err)
		}
		b.Batch = dispatch.Batch{}
		if len(c.batches) > 0 {
			blocking.Nudge(c.work)
		}
	})
	if refused {
		return nil
	}
	return err
}

// failDoubtfulBatch gives up a batch that was sent and not answered, when the dispatcher can no
// longer say whether it had accepted it. To send it again could publish its events twice.
func (c *Client) failDoubtfulBatch() {
	if len(c.batches) == 0 || !c.batches[0].sent {
		return
	}
	b := c.batches[0]
	c.batches = c.batches[1:]
	b.done = true
	b.err = fault.Errorf(object.ErrFailed, "the dispatcher has lost data, and cannot say whether it had accepted %d of the client's events", len(b.Events))
	if b.unwatched {
		c.refusal = cmp.Or(c.refusal, b.err)
	}
	blocking.Nudge(c.work)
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
		count += len(b.Events)
	}
	if err == nil || count == 0 {
		return err
	}
	return fmt.Errorf("%w; no dispatcher is known to have the last %d events", err, count)
}

// contentOf returns a Go value as an event.
func contentOf(event any) (v kqml.Value, err error) {
	if v, err = named.Marshal(event); err != nil {
		return v, fault.Errorf(object.ErrBadArgument, "cannot publish a %T: %v", event, err)
	}
	return v, dispatch.CheckEvent(v)
}
