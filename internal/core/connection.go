package core

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/transport"
)

// minRedial spaces out the dials that callers ask for.
const minRedial = 10 * time.Millisecond

// A Connection keeps a link to one address, and dials again when that breaks.
type Connection struct {
	exe     *Executable
	address transport.Address
	opening opening
	onLink  func(*Link)
	ctx     context.Context
	stop    context.CancelFunc
	wanted  chan struct{}

	mu      sync.Mutex
	link    *Link
	attempt *attempt // This is the next dial.
}

type attempt struct {
	done chan struct{}
	link *Link
	err  error
}

func newAttempt() *attempt { return &attempt{done: make(chan struct{})} }

// Connect is Maintain, but fails if the first dial does.
func (c *Connector) Connect(ctx context.Context, url string) (*Connection, error) {
	connection, err := c.Maintain(url, nil)
	if err != nil {
		return nil, err
	}
	if _, err := connection.current(ctx); err != nil {
		connection.Close()
		return nil, err
	}
	return connection, nil
}

// Maintain keeps a link to an address, which need not be up yet. If onLink is not nil, it is called
// with each new link before any shadow uses that. It may send, but not wait for an answer.
func (c *Connector) Maintain(url string, onLink func(*Link)) (*Connection, error) {
	return c.maintain(url, dialled, onLink)
}

func (c *Connector) maintain(url string, how opening, onLink func(*Link)) (*Connection, error) {
	address, err := transport.Parse(url)
	if err != nil {
		return nil, err
	}
	e := c.exe
	connection := &Connection{exe: e, address: address, opening: how, onLink: onLink, wanted: make(chan struct{}, 1), attempt: newAttempt()}
	connection.ctx, connection.stop = context.WithCancel(e.ctx)
	c.mu.Lock()
	c.connections[connection] = struct{}{}
	c.mu.Unlock()
	if !e.goroutines.spawn(connection.keepDialling) {
		connection.Close()
		return nil, e.closedError()
	}
	return connection, nil
}

func (c *Connector) forget(connection *Connection) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.connections, connection)
}

func (c *Connector) allConnections() []*Connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.connections))
}

// Shadow returns a shadow of whatever has that name at the other end.
func (c *Connection) Shadow(name string) *Shadow {
	find := func(ctx context.Context) (*route, error) {
		l, err := c.current(ctx)
		if err != nil {
			return nil, err
		}
		l.awaitGreetingIfTraced(ctx)
		return l.route(name), nil
	}
	return &Shadow{exe: c.exe, name: cmp.Or(name, c.address.String()), find: find}
}

// Close sends what is queued, closes the link and stops dialling. It does not wait.
func (c *Connection) Close() {
	c.stop()
	c.exe.connector.forget(c)
}

func (c *Connection) keepDialling() {
	pauses := newBackoff()
	for failing := false; ; failing = true {
		if l := c.dial(); l != nil {
			if failing {
				c.exe.log.Info("link restored", "link", c.address.String())
			}
			if !c.hold(l) {
				return
			}
			if c.exe.now()-l.peer.since > time.Second {
				pauses.Reset()
			}
		}
		_ = blocking.Sleep(c.ctx, minRedial) // The select sees that it has ended.
		select {
		case <-c.wanted:
		case <-time.After(pauses.Next()):
		case <-c.ctx.Done():
			return
		}
	}
}

// hold waits for the link to break, and reports whether to dial again.
func (c *Connection) hold(l *Link) bool {
	select {
	case <-l.gone:
		if !c.exe.closing.Load() {
			c.exe.log.Info("link lost", "link", l.describe(), "cause", l.wire.Cause())
		}
		return true
	case <-c.ctx.Done():
	}
	if c.exe.ctx.Err() == nil { // Otherwise Close sees to the link.
		l.Close()
	}
	return false
}

func (c *Connection) dial() *Link {
	a := c.renewAttempt()
	if c.opening == dialledToShare {
		a.link, a.err = c.exe.connector.dialShared(c.ctx, c.address)
	} else {
		a.link, a.err = c.exe.connector.dial(c.ctx, c.address, dialled)
	}
	if a.link != nil {
		if c.onLink != nil {
			c.onLink(a.link)
		}
		c.mu.Lock()
		c.link = a.link
		c.mu.Unlock()
		late := c.renewAttempt() // This is for those who came while it dialled.
		late.link = a.link
		close(late.done)
	} else if failure.Is(a.err, failure.Denied) { // Unlike an absence, this will not mend itself.
		c.exe.monitor.Warn("a link was refused", "cause", a.err)
	}
	close(a.done)
	return a.link
}

func (c *Connection) renewAttempt() *attempt {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := c.attempt
	c.attempt = newAttempt()
	return a
}

// current returns the link, or the result of the next dial if there is none.
func (c *Connection) current(ctx context.Context) (*Link, error) {
	c.mu.Lock()
	l, a := c.link, c.attempt
	c.mu.Unlock()
	if l != nil && !l.wire.IsBroken() {
		return l, nil
	}
	handOver(ctx)
	blocking.Nudge(c.wanted)
	select {
	case <-a.done: // This comes within two dials' timeouts.
		return a.link, a.err
	case <-ctx.Done():
		return nil, failure.Interrupted(ctx, "a link to "+c.address.String())
	case <-c.ctx.Done():
		return nil, failure.Closed.Errorf("the connection to %s is closed", c.address)
	}
}

// peer returns the link if a Bond executable is at its other end.
func (c *Connection) peer(ctx context.Context) (*Link, error) {
	l, err := c.current(ctx)
	if err != nil || isClosed(l.peer.known) {
		return l, err
	}
	select {
	case <-l.peer.known:
		return l, nil
	case <-time.After(l.peer.since + greetingTimeout - c.exe.now()):
		return nil, nil
	case <-l.gone:
		return nil, l.brokenError()
	case <-ctx.Done():
		return nil, failure.Interrupted(ctx, "a greeting from "+c.address.String())
	}
}
