// Package budget counts the bytes in all buffers and queues of an executable, against one limit.
package budget

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Allowance is what a link or an idle object may hold even when the budget is spent. It keeps
// well-behaved clients answered while others have used up the rest.
const Allowance = 16 << 10

// A Budget is safe for concurrent use.
type Budget struct {
	limit int64
	used  atomic.Int64

	collecting sync.Mutex
	allocated  int64 // This counts the bytes of large buffers since the last collection.
}

// New returns a budget of limit bytes.
func New(limit int) *Budget { return &Budget{limit: int64(limit)} }

// Limit returns the size of the budget.
func (b *Budget) Limit() int64 { return b.limit }

// Used returns the bytes that are taken.
func (b *Budget) Used() int64 { return b.used.Load() }

// Reserve takes n bytes if they are there. A negative n gives bytes back.
func (b *Budget) Reserve(n int) bool {
	if b.used.Add(int64(n)) > b.limit && n > 0 {
		b.used.Add(int64(-n))
		return false
	}
	return true
}

// Force takes n bytes even past the limit. It is for what fits in an [Allowance].
func (b *Budget) Force(n int) { b.used.Add(int64(n)) }

// Release gives n bytes back.
func (b *Budget) Release(n int) { b.used.Add(int64(-n)) }

// Spent is true a little short of the limit, which Reserve alone would never reach.
func (b *Budget) Spent() bool { return b.used.Load() >= b.limit-b.limit/32 }

// Allocating is told of each large buffer before it is made. The buffers that it replaces are
// outside the budget, and thousands of links can leave them faster than Go collects. So while
// most of the budget is in use, it blocks now and then for a collection.
func (b *Budget) Allocating(n int) {
	if b.used.Load() < b.limit/2 {
		return
	}
	b.collecting.Lock()
	defer b.collecting.Unlock()
	b.allocated += int64(n)
	if b.allocated > max(b.limit/2, 64<<20) {
		runtime.GC()
		b.allocated = 0
	}
}
