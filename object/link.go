package object

import (
	"context"

	"github.com/bondkqml/bond/internal/core"
)

// A Connection keeps a link to one address, where a Bond executable or any
// other KQML agent may listen. When the link breaks it dials again, with
// back-off, and at once whenever a shadow needs the link.
type Connection core.Connection

// Connect is like an entry in Config.Connect, but fails if the first dial does.
func (e *Executable) Connect(ctx context.Context, url string) (*Connection, error) {
	c, err := e.core().Connector().Connect(ctx, url)
	return (*Connection)(c), public(err)
}

// Shadow returns a shadow of whatever has that name at the other end. It asks
// nothing first, so it works with agents that are not Bond. An empty name sends
// messages without a :receiver.
func (c *Connection) Shadow(name string) *Shadow {
	return (*Shadow)((*core.Connection)(c).Shadow(name))
}

// Close sends what is queued, closes the link and stops dialling. It does not wait.
func (c *Connection) Close() { (*core.Connection)(c).Close() }

// A Link is one connection to another executable. Most programs never touch one.
// It is for a message that must go to that very executable, as an identity has
// been proven there. Its methods are safe for concurrent use.
type Link core.Link

// Dial makes one link to a Bond executable, and returns once that has
// introduced itself. Unlike [Executable.Connect], it never dials again.
func (e *Executable) Dial(ctx context.Context, url string) (*Link, error) {
	l, err := e.core().Connector().Dial(ctx, url)
	return (*Link)(l), public(err)
}

// Peer returns a link to the Bond executable with that name, or nil if there is none.
func (e *Executable) Peer(name string) *Link { return (*Link)(e.core().Peer(name)) }

// Peer returns the name of the executable at the other end.
func (l *Link) Peer() string { return (*core.Link)(l).Peer() }

// Shadow returns a shadow of whatever has that name at the other end, which
// stays with this link. An empty name leaves :receiver as it is in each message.
func (l *Link) Shadow(name string) *Shadow { return (*Shadow)((*core.Link)(l).Shadow(name)) }

// Principal returns who is at the other end, or nil if the executable has no [Guard].
func (l *Link) Principal() Principal { return asPrincipal((*core.Link)(l).Principal()) }

// Context returns a context that ends when nothing more can come by the link.
func (l *Link) Context() context.Context { return (*core.Link)(l).Context() }

// Close fails the link's slots at once. It sends what is queued, for up to
// [Limits].Drain, and then closes the link. It does not wait.
func (l *Link) Close() { (*core.Link)(l).Close() }
