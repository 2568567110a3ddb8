package object

import (
	"context"
	"maps"
	"slices"
)

// Pin is for a goroutine that works for the object. It returns a context like
// [Object.Context] that also ends when the object is removed or moves away.
// Until then, or until unpin is called, a stored object stays in memory.
func (o *Object) Pin() (ctx context.Context, unpin context.CancelFunc) {
	ctx, cancel := context.WithCancel(o.Context())
	t, x := &o.exe.conversations, o.extra()
	t.mu.Lock()
	defer t.mu.Unlock()
	if o.removed.Load() || o.movedTo() != nil {
		cancel()
		return ctx, cancel
	}
	x.pins = with(x.pins, &cancel, struct{}{})
	return ctx, func() {
		cancel()
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(x.pins, &cancel)
	}
}

// engaged reports whether the object is pinned or has a conversation open.
func (o *Object) engaged() bool {
	t, x := &o.exe.conversations, o.extra()
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(x.pins)+x.conversations.Len() > 0
}

// disengage ends the pins, conversations and subscriptions of an object that is
// no longer here.
func (o *Object) disengage() {
	t, x := &o.exe.conversations, o.extras.Load()
	if x == nil {
		return
	}
	t.mu.Lock()
	pins := slices.Collect(maps.Keys(x.pins))
	clear(x.pins)
	t.mu.Unlock()
	for _, cancel := range pins {
		(*cancel)()
	}
	t.failAll(o)
	o.exe.waiting.closeSubscriptions(x)
}
