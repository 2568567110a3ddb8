package scheduler

import (
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
)

// A Job is one entry in a queue. It is meant to be a field of its work, so that queueing
// allocates nothing. Set its fields before it is queued.
type Job[W any] struct {
	next *Job[W]
	Work W
	Size int32 // This is in bytes, and is charged to the queue until the job has run.

	// Urgent lets the job fill a queue to twice its limit, as a reply may.
	Urgent bool
	// Uncounted keeps the job out of the figures, as monitoring's own are.
	Uncounted bool
}

// A Queue holds the jobs of one object, and is meant to be a field of that. It fills one cache
// line. The scheduler's mutex guards it.
type Queue[O, W any] struct {
	owner      O
	head, tail *Job[W]
	nextReady  *Queue[O, W]
	bytes      int
	busy       bool

	ownGoroutine bool
	untimed      bool

	takeOvers   uint32
	handled     int64
	handlerTime time.Duration
}

// Init must be called before the queue is used. With ownGoroutine, its jobs never run on the
// messaging goroutine.
func (q *Queue[O, W]) Init(owner O, ownGoroutine bool) {
	q.owner = owner
	q.ownGoroutine = ownGoroutine
}

// SkipTiming keeps a queue's jobs out of the latencies.
func (s *Scheduler[O, W]) SkipTiming(q *Queue[O, W]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q.untimed = true
}

// Figures describe one queue.
type Figures struct {
	Queued      int // This is in bytes, and includes the job in hand.
	Handled     int64
	HandlerTime time.Duration // This grows only while jobs are timed.
	TakeOvers   int64
}

// Figures returns those of q.
func (s *Scheduler[O, W]) Figures(q *Queue[O, W]) Figures {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Figures{Queued: q.bytes, Handled: q.handled, HandlerTime: q.handlerTime, TakeOvers: int64(q.takeOvers)}
}

// Idle returns a channel that is closed when q next has no job running or queued.
func (s *Scheduler[O, W]) Idle(q *Queue[O, W]) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !q.busy {
		done := make(chan struct{})
		close(done)
		return done
	}
	return nextSignal(s.idleSignals, q)
}

// Room returns nil if q is not full, and otherwise a channel that is closed once it is not.
func (s *Scheduler[O, W]) Room(q *Queue[O, W]) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if q.bytes < s.queueLimit {
		return nil
	}
	return nextSignal(s.roomSignals, q)
}

// The signals are kept in maps, and not in the queues, because few queues ever have one.

func nextSignal[K comparable](signals map[K]*blocking.Signal, key K) <-chan struct{} {
	if signals[key] == nil {
		signals[key] = new(blocking.Signal)
	}
	return signals[key].Next()
}

func raiseSignal[K comparable](signals map[K]*blocking.Signal, key K) {
	if signal := signals[key]; signal != nil {
		signal.Raise()
		delete(signals, key)
	}
}
