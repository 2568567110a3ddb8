package object

import "sync/atomic"

// A budget counts the bytes in all buffers and queues of an executable.
type budget struct {
	limit int64
	used  atomic.Int64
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
