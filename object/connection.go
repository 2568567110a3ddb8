package object

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/transport"
)

// minRedial spaces out the dials that callers ask for.
const minRedial = 10 * time.Millisecond

// A Connection keeps a link to one address, where a Bond executable or any
// other KQML agent may listen. When the link breaks it dials again, with
// back-off, and at once whenever a shadow needs the link.
type Connection struct {
	exe     *Executable
	address transport.Address
	onLink  func(*Link)
	ctx     context.Context
	stop    context.CancelFunc
	wanted  chan struct{}

	mu      sync.Mutex
	link    *Link
	attempt *attempt // the next dial
}

type attempt struct {
	done chan struct{}
	link *Link
	err  error
}

// Connect is like an entry in Config.Connect, but fails if the first dial does.
func (e *Executable) Connect(ctx context.Context, url string) (*Connection, error) {
	c, err := e.Maintain(url, nil)
	if err != nil {
		return nil, err
	}
	if _, err := c.current(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Maintain is like [Executable.Connect], but the other end need not be up yet.
// If onLink is not nil, it is called with each new link before any shadow uses
// that. It may send, but not wait for an answer.
func (e *Executable) Maintain(url string, onLink func(*Link)) (*Connection, error) {
	address, err := transport.Parse(url)
	if err != nil {
		return nil, err
	}
	c := &Connection{exe: e, address: address, onLink: onLink, wanted: make(chan struct{}, 1), attempt: newAttempt()}
	c.ctx, c.stop = context.WithCancel(e.ctx)
	e.mu.Lock()
	e.connections[c] = struct{}{}
	e.mu.Unlock()
	if !e.spawn(c.maintain) {
		c.Close()
		return nil, e.closedError()
	}
	return c, nil
}

func newAttempt() *attempt { return &attempt{done: make(chan struct{})} }

// Shadow returns a shadow of whatever has that name at the other end. It asks
// nothing first, so it works with agents that are not Bond. An empty name sends
// messages without a :receiver.
func (c *Connection) Shadow(name string) *Shadow {
	s := &Shadow{exe: c.exe, name: name, find: func(ctx context.Context) (*route, error) {
		l, err := c.current(ctx)
		if err != nil {
			return nil, err
		}
		return l.route(name), nil
	}}
	if name == "" {
		s.name = c.address.String()
	}
	return s
}

// Close sends what is queued, closes the link and stops dialling. It does not
// wait.
func (c *Connection) Close() {
	c.stop()
	c.exe.mu.Lock()
	defer c.exe.mu.Unlock()
	delete(c.exe.connections, c)
}

func (c *Connection) maintain() {
	var retry backoff
	for failing := false; ; failing = true {
		if l := c.dial(); l != nil {
			if failing {
				c.exe.log.Info("link restored", "link", c.address.String())
			}
			if !c.hold(l) {
				return
			}
			if c.exe.now()-l.peer.since > time.Second {
				retry = backoff{}
			}
		}
		sleep(c.ctx, minRedial)
		select {
		case <-c.wanted:
		case <-time.After(retry.next()):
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
			c.exe.log.Info("link lost", "link", l.describe(), "cause", l.cause)
		}
		return true
	case <-c.ctx.Done():
	}
	if c.exe.ctx.Err() == nil { // else Close sees to the link
		l.Close()
	}
	return false
}

func (c *Connection) dial() *Link {
	a := c.renewAttempt()
	if a.link, a.err = c.exe.dial(c.ctx, c.address); a.link != nil {
		if c.onLink != nil {
			c.onLink(a.link)
		}
		c.mu.Lock()
		c.link = a.link
		c.mu.Unlock()
		late := c.renewAttempt() // those who came while it dialled
		late.link = a.link
		close(late.done)
	} else if errors.Is(a.err, ErrDenied) { // unlike an absence, this will not mend itself
		c.exe.warn("a link was refused", "cause", a.err)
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
	if l != nil && !l.broken.Load() {
		return l, nil
	}
	handOver(ctx)
	blocking.Nudge(c.wanted)
	select {
	case <-a.done: // within two dials' timeouts
		return a.link, a.err
	case <-ctx.Done():
		return nil, waitError(ctx, "a link to "+c.address.String())
	case <-c.ctx.Done():
		return nil, c.closedError()
	}
}

func (c *Connection) closedError() error {
	return ErrClosed.errorf("the connection to %s is closed", c.address)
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
	case <-time.After(l.peer.since + greetingPatience - c.exe.now()):
		return nil, nil
	case <-l.gone:
		return nil, l.brokenError()
	case <-ctx.Done():
		return nil, waitError(ctx, "a greeting from "+c.address.String())
	}
}
