// Package scheduler runs the jobs that are queued for objects, one at a time for each object.
// It knows nothing of what an object or a job is: those are its type parameters O and W, and
// a [Host] runs them.
//
// A queue with jobs is busy. It is then either in the ready list or being served by exactly
// one worker. One worker, the messaging goroutine, serves the ready list. Taking over from it
// is just naming another worker. The old one keeps the queue that it was serving, and ends when
// that is empty. All of this is decided under one mutex, which is never held while a job runs.
//
// While there is nothing to do the role is vacant, and one spare worker sleeps. A link's reader
// may then take the role itself for what it has just read, which saves waking a thread.
package scheduler

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/core/budget"
)

// A Host is what the scheduler needs to know of objects and their work.
type Host[O, W any] interface {
	// Run does the work, with the object to itself.
	Run(o O, work W)
	// Died reports that Run has panicked with cause, or has called runtime.Goexit if cause is nil.
	// It is called on that goroutine, before its stack is unwound.
	Died(o O, work W, cause any)

	// These two are called under the scheduler's mutex, so they must not use the scheduler.
	IsRemoved(o O) bool
	TookOver(o O)
}

// A Scheduler is safe for concurrent use.
type Scheduler[O, W any] struct {
	host       Host[O, W]
	queueLimit int
	memory     *budget.Budget
	goroutines sync.WaitGroup
	stopped    atomic.Bool
	stopwatch  stopwatch
	_          [64]byte // Every job reads stopped, and every sender writes mu.

	mu                   sync.Mutex
	readyHead, readyTail *Queue[O, W]
	busyQueues           int
	heldWork             int           // This is work outside the queues, which draining waits for.
	messaging            *Worker[O, W] // This is nil while there is nothing to do.
	spare                *Worker[O, W]
	workers              map[*Worker[O, W]]struct{}
	watchdog             watchdog
	handled              int64

	queuedBytes   int // This is the sum over all queues.
	reservedBytes int // This is what has been taken from the budget for them.

	roomSignals map[*Queue[O, W]]*blocking.Signal
	idleSignals map[*Queue[O, W]]*blocking.Signal
	waits       map[*Queue[O, W]][]*Wait[O, W] // The key is the queue whose handler waits.
}

// New returns a scheduler whose queues each hold about queueLimit bytes.
func New[O, W any](host Host[O, W], queueLimit int, memory *budget.Budget) *Scheduler[O, W] {
	s := &Scheduler[O, W]{
		host:        host,
		queueLimit:  queueLimit,
		memory:      memory,
		workers:     map[*Worker[O, W]]struct{}{},
		roomSignals: map[*Queue[O, W]]*blocking.Signal{},
		idleSignals: map[*Queue[O, W]]*blocking.Signal{},
		waits:       map[*Queue[O, W]][]*Wait[O, W]{},
	}
	s.stopwatch.started = time.Now()
	s.watchdog.timer = time.AfterFunc(time.Hour, s.tick)
	s.watchdog.timer.Stop()
	return s
}

// Totals are the figures of all queues together.
type Totals struct {
	Queued    int // This is in bytes.
	Handled   int64
	TakeOvers int64
}

// Totals leaves out the bytes and the jobs of one queue, such as that of whoever asks.
func (s *Scheduler[O, W]) Totals(except *Queue[O, W]) Totals {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Totals{
		Queued:    s.queuedBytes - except.bytes,
		Handled:   s.handled - except.handled,
		TakeOvers: s.watchdog.takeOvers,
	}
}

// IsIdle reports whether no job is queued or running.
func (s *Scheduler[O, W]) IsIdle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.busyQueues == 0
}

// AddHeldWork counts work that is not in a queue yet, such as a send that waits for the disk.
// A negative n counts it out again.
func (s *Scheduler[O, W]) AddHeldWork(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heldWork += n
}

// IsDrained is IsIdle, with no more work to come from outside the queues.
func (s *Scheduler[O, W]) IsDrained() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.busyQueues == 0 && s.heldWork == 0
}

// Serving returns the objects that workers are serving now.
func (s *Scheduler[O, W]) Serving() (objects []O) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for w := range s.workers {
		if w.serving != nil {
			objects = append(objects, w.serving.owner)
		}
	}
	return objects
}

// Stop refuses further jobs. Those that are queued still go to the host, which can tell from
// Stopped that it should abandon them. Workers end once they have nothing to do.
func (s *Scheduler[O, W]) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped.Store(true)
	if s.spare != nil {
		s.spare.wake <- struct{}{}
		s.spare = nil
	}
	if s.busyQueues == 0 {
		s.watchdog.timer.Stop()
	}
}

// Stopped reports whether Stop has been called.
func (s *Scheduler[O, W]) Stopped() bool { return s.stopped.Load() }

// Join waits for the workers to end, after Stop.
func (s *Scheduler[O, W]) Join() { s.goroutines.Wait() }
