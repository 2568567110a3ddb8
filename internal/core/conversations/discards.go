package conversations

import (
	"sync"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/kqml"
)

// QueuedDiscards holds the discards from one link that are still in the queues of objects, whose
// type is O. Each stands behind the question that it ends, which then need not be begun. The zero
// value is ready to use.
type QueuedDiscards[O comparable] struct {
	count atomic.Int32 // This spares most questions the lock.

	mu      sync.Mutex
	byLabel map[discardKey[O]]int
}

type discardKey[O comparable] struct {
	object        O
	sender, label string // Both are folded.
}

func discardKeyOf[O comparable](object O, sender, label kqml.Value) discardKey[O] {
	return discardKey[O]{object, fold.Case(sender.String()), fold.Case(label.String())}
}

// Add counts a discard in as it is queued, with an n of 1, and out again with -1.
func (d *QueuedDiscards[O]) Add(object O, sender, label kqml.Value, n int) {
	key := discardKeyOf(object, sender, label)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.count.Add(int32(n))
	if d.byLabel == nil {
		d.byLabel = map[discardKey[O]]int{}
	}
	d.byLabel[key] += n
	if d.byLabel[key] == 0 {
		delete(d.byLabel, key)
	}
}

// Covers reports whether a discard for that question is queued.
func (d *QueuedDiscards[O]) Covers(object O, sender, label kqml.Value) bool {
	if d.count.Load() == 0 {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.byLabel[discardKeyOf(object, sender, label)] > 0
}
