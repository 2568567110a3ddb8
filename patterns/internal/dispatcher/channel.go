package dispatcher

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
)

const (
	channelBytes    = 64 << 20 // channelBytes bounds a queue, which is mostly chunks that the log shares.
	bundleBytes     = 1 << 20
	exchangeTimeout = 10 * time.Second
)

// A channel takes messages to a peer in order and once, or else ends. It has one
// bundle on its way at a time, and what gathers meanwhile is the next.
type channel struct {
	from     string
	instance string // instance is empty for a peer of version 1, which is sent nothing newer.
	link     *core.Link
	to       *object.Shadow
	wake     chan struct{}

	mu    sync.Mutex
	queue []dispatch.Message
	bytes int
}

func newChannel(from, instance string, link *core.Link) *channel {
	return &channel{
		from:     from,
		instance: instance,
		link:     link,
		to:       inside.ShadowOn(link, peersName),
		wake:     make(chan struct{}, 1),
	}
}

// put never blocks. A channel that overflows ends, and the peer fetches what it missed.
func (c *channel) put(m dispatch.Message) {
	if c.instance == "" {
		var known bool
		m, known = m.ForVersion1()
		if !known {
			return
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bytes <= channelBytes {
		c.queue = append(c.queue, m)
		c.bytes += m.Size()
	}
	blocking.Nudge(c.wake)
}

func (c *channel) take() (next []dispatch.Message, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bytes > channelBytes {
		return nil, errors.New("it is too far behind")
	}
	n := 0
	size := 0
	for ; n < len(c.queue) && size < bundleBytes; n++ {
		size += c.queue[n].Size()
	}
	next = c.queue[:n]
	c.queue = c.queue[n:]
	c.bytes -= size
	if len(c.queue) == 0 {
		c.queue = nil
	}
	return next, nil
}

func (c *channel) send(ctx context.Context, messages []dispatch.Message) error {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	_, err := exchange.Call(ctx, c.to, bundle{From: c.from, Instance: c.instance, Messages: messages})
	return err
}

// run returns why the channel has ended.
func (c *channel) run(ctx context.Context) error {
	for {
		next, err := c.take()
		if len(next) > 0 {
			err = c.send(ctx, next)
		} else if err == nil {
			select {
			case <-c.wake:
			case <-c.link.Context().Done():
				err = errors.New("the link broke")
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		if err != nil {
			return err
		}
	}
}
