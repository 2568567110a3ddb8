package routing

import (
	"container/list"
	"context"
	"strings"
	"sync"
	"time"
)

// Some agents open a connection for each message. Every connection has a reader of
// its own, so their messages could overtake each other. This file delivers the first
// messages of one sender's connections in the order in which those were accepted.

// silenceTimeout is how long a new connection that says nothing can hold up later
// ones from its host. Until it speaks, it may be any sender's.
const silenceTimeout = 500 * time.Millisecond

// A ConnectionOrder lists, for each host, the accepted connections whose first message
// has not been delivered. The oldest is first. The zero value is ready to use.
type ConnectionOrder struct {
	mu     sync.Mutex
	byHost map[string]*list.List
}

// A NewConnection is one entry of a ConnectionOrder.
type NewConnection struct {
	order   *ConnectionOrder
	host    string
	spoke   chan struct{} // This is closed once sender is set.
	left    chan struct{} // This is closed once it is off the list.
	silence *time.Timer

	// The order's mutex guards these.
	element *list.Element // This is nil once it is off the list.
	sender  string
}

// Add lists a connection. It must be called in the order of acceptance.
func (o *ConnectionOrder) Add(host string) *NewConnection {
	c := &NewConnection{order: o, host: host, spoke: make(chan struct{}), left: make(chan struct{})}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byHost == nil {
		o.byHost = map[string]*list.List{}
	}
	if o.byHost[host] == nil {
		o.byHost[host] = list.New()
	}
	c.element = o.byHost[host].PushBack(c)
	c.silence = time.AfterFunc(silenceTimeout, c.leaveIfSilent)
	return c
}

// AwaitTurn returns once no earlier connection can hold an undelivered message of
// the sender, which is not empty.
func (c *NewConnection) AwaitTurn(ctx context.Context, sender string) {
	c.order.mu.Lock()
	c.sender = sender
	c.order.mu.Unlock()
	close(c.spoke)
	for ctx.Err() == nil {
		earlier, spoke := c.nearestObstacle()
		if earlier == nil {
			return
		}
		select {
		case <-spoke:
		case <-earlier.left:
		case <-ctx.Done():
		}
	}
}

// nearestObstacle returns the nearest earlier connection that is, or may be, of the same
// sender. If that one has yet to speak, the channel tells when it does.
func (c *NewConnection) nearestObstacle() (*NewConnection, <-chan struct{}) {
	c.order.mu.Lock()
	defer c.order.mu.Unlock()
	if c.element == nil {
		return nil, nil
	}
	for e := c.element.Prev(); e != nil; e = e.Prev() {
		earlier := e.Value.(*NewConnection)
		if earlier.sender == "" {
			return earlier, earlier.spoke
		}
		if strings.EqualFold(earlier.sender, c.sender) {
			return earlier, nil
		}
	}
	return nil, nil
}

// Leave lets later connections go ahead. It does nothing if c is nil or has left.
func (c *NewConnection) Leave() {
	if c == nil {
		return
	}
	c.order.mu.Lock()
	defer c.order.mu.Unlock()
	c.leaveLocked()
}

func (c *NewConnection) leaveIfSilent() {
	c.order.mu.Lock()
	defer c.order.mu.Unlock()
	if c.sender == "" {
		c.leaveLocked()
	}
}

func (c *NewConnection) leaveLocked() {
	if c.element == nil {
		return
	}
	c.silence.Stop()
	waiting := c.order.byHost[c.host]
	waiting.Remove(c.element)
	if waiting.Len() == 0 {
		delete(c.order.byHost, c.host)
	}
	c.element = nil
	close(c.left)
}
