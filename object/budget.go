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

func (b *budget) spent() bool { return b.used.Load() >= b.limit }

func (b *budget) refusal() *Error {
	return ErrBusy.errorf("the executable's buffers are full: the memory limit is %d bytes", b.limit)
}

// A signal wakes everyone who waits for some state to change. The mutex that
// guards the state guards the signal too. It costs nothing until waited on.
type signal struct{ ch chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) raise() {
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// nudge wakes the one goroutine that waits on ch, which has room for one.
func nudge(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
