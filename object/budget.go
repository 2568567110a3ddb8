package object

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// A budget counts the bytes in all buffers and queues of an executable.
type budget struct {
	limit int64
	used  atomic.Int64

	collecting sync.Mutex
	allocated  int64 // in large buffers, since allocating last collected
}

// reserve takes n bytes if they are there. A negative n gives bytes back.
func (b *budget) reserve(n int) bool {
	if b.used.Add(int64(n)) > b.limit && n > 0 {
		b.used.Add(int64(-n))
		return false
	}
	return true
}

// force takes n bytes even past the limit. It is for the small allowance that
// keeps well-behaved clients answered while others have used up the budget.
func (b *budget) force(n int) { b.used.Add(int64(n)) }

func (b *budget) release(n int) { b.used.Add(int64(-n)) }

// allocating is told of each large buffer before it is made. Those that it replaces are outside the
// budget, and thousands of links can leave them faster than Go collects. So while most of the budget
// is in use, it blocks now and then for a collection.
func (b *budget) allocating(n int) {
	if b.used.Load() < b.limit/2 {
		return
	}
	b.collecting.Lock()
	defer b.collecting.Unlock()
	if b.allocated += int64(n); b.allocated > max(b.limit/2, 64<<20) {
		runtime.GC()
		b.allocated = 0
	}
}

// spent holds a little short of the limit, which reserve alone would never reach.
func (b *budget) spent() bool { return b.used.Load() >= b.limit-b.limit/32 }

func (b *budget) refusal() *Error {
	return ErrBusy.errorf("the executable's buffers are full: the memory limit is %d bytes", b.limit)
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
