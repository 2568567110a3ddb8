package core

import (
	"context"
	"sync"
)

// pins are the contexts of the goroutines that work for one object.
type pins struct {
	mu      sync.Mutex
	cancels map[*context.CancelFunc]struct{}
}

// Pin returns a context that ends when the object is removed or moves away, and keeps a stored
// object in memory meanwhile.
func (o *Object) Pin() (ctx context.Context, unpin context.CancelFunc) {
	ctx, cancel := context.WithCancel(o.Context())
	p := &o.extra().pins
	p.mu.Lock()
	defer p.mu.Unlock()
	if o.removed.Load() || o.movedTo() != nil {
		cancel()
		return ctx, cancel
	}
	if p.cancels == nil {
		p.cancels = map[*context.CancelFunc]struct{}{}
	}
	p.cancels[&cancel] = struct{}{}
	return ctx, func() {
		cancel()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.cancels, &cancel)
	}
}

func (p *pins) count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.cancels)
}

func (p *pins) cancelAll() {
	p.mu.Lock()
	all := p.cancels
	p.cancels = nil
	p.mu.Unlock()
	for cancel := range all {
		(*cancel)()
	}
}
