package pubsub

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/object"
)

const (
	channelBytes   = 64 << 20 // mostly parcels, which the log shares
	bundleBytes    = 1 << 20
	bundlePatience = 10 * time.Second
)

// A channel takes messages to a peer in order and once, or else ends. It has one
// bundle on its way at a time, and what gathers meanwhile is the next.
type channel struct {
	from string
	link *object.Link
	to   *object.Shadow
	wake chan struct{}

	mu    sync.Mutex
	queue []dispatch.Message
	bytes int
}

func newChannel(from string, link *object.Link) *channel {
	return &channel{from: from, link: link, to: link.Shadow(peersName), wake: make(chan struct{}, 1)}
}

// put never blocks. A channel that overflows ends, and the peer fetches what it missed.
func (c *channel) put(m dispatch.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bytes <= channelBytes {
		c.queue, c.bytes = append(c.queue, m), c.bytes+m.Size()
	}
	blocking.Nudge(c.wake)
}

func (c *channel) take() (next []dispatch.Message, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bytes > channelBytes {
		return nil, errors.New("it is too far behind")
	}
	n, size := 0, 0
	for ; n < len(c.queue) && size < bundleBytes; n++ {
		size += c.queue[n].Size()
	}
	if next, c.queue, c.bytes = c.queue[:n], c.queue[n:], c.bytes-size; len(c.queue) == 0 {
		c.queue = nil
	}
	return next, nil
}

func (c *channel) send(ctx context.Context, messages []dispatch.Message) error {
	ctx, cancel := context.WithTimeout(ctx, bundlePatience)
	defer cancel()
	_, err := exchange.Call(ctx, c.to, bundle{c.from, messages})
	return err
}

// pump returns why the channel has ended.
func (c *channel) pump(ctx context.Context) error {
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
