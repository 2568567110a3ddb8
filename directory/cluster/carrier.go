package cluster

import (
	"context"

	"github.com/bondkqml/bond/internal/core/transport"
)

// carrier keeps the methods that only the executable calls out of the API.
type carrier struct{ *Cluster }

func (c carrier) URL() string { return c.urlOf(c.exe.Name()) }

func (c carrier) Accept() { c.listener.change(func() { close(c.listener.accepted) }) }

// Refuse also passes on what the store has reported, while that can still be asked about it.
// Searchers are told first, so that they wait for a family's next owner instead of failing.
func (c carrier) Refuse() {
	c.closing.Store(true)
	if c.handsOver() {
		c.flushBriefly()
	}
	c.listener.change(func() { c.listener.closed = true })
	if c.local.isLasting() {
		c.flushBriefly()
	}
}

func (c carrier) flushBriefly() {
	ctx, cancel := context.WithTimeout(c.ctx, leaveTimeout)
	defer cancel()
	registry(c).Flush(ctx)
}

// handsOver reports whether others go on with the objects of this member's families when it has left.
func (c *Cluster) handsOver() bool { return c.checkpoints.isInUse() && len(c.local.hosted()) > 0 }

func (c carrier) Pending(name string) bool {
	c.audit.bringForward(name)
	return c.claims.isPending(name)
}

func (c carrier) Claim(ctx context.Context) error { return c.claims.sync(ctx) }

func (c carrier) Dial(ctx context.Context, a transport.Address) (transport.Carried, error) {
	return c.dial(ctx, a)
}

func (c carrier) Close() {
	c.spawning.Lock()
	c.cancel()
	c.spawning.Unlock()
	c.goroutines.Wait()
	c.leave()
	c.close()
}
