package scheduler

import "github.com/bondkqml/bond/internal/core/budget"

// This file admits jobs to queues. Room is charged when a job is queued, so that running one
// never has to wait.

// reserveStep is how much the scheduler takes from the budget at a time.
const reserveStep = 64 << 10

// An Outcome says whether a job has been queued, or why not.
type Outcome uint8

// The outcomes.
const (
	Queued Outcome = iota
	Stopped
	Removed
	QueueFull
	NoMemory
)

// terms say which limits apply to a job.
type terms uint8

const (
	withinHalf terms = iota // Only the first half of the queue is open to it.
	withinLimits
	pastBudget
	pastLimits
)

// Push queues a job whatever the limits. Its sender must be bounded in some other way.
func (s *Scheduler[O, W]) Push(q *Queue[O, W], j *Job[W]) Outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.admit(q, j, pastLimits)
}

// Post queues a job from a local sender, which can wait for [Scheduler.Room] if the queue is full.
func (s *Scheduler[O, W]) Post(q *Queue[O, W], j *Job[W]) Outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !q.busy && j.Size <= budget.Allowance {
		return s.admit(q, j, pastBudget)
	}
	return s.admit(q, j, withinLimits)
}

// An Entry is a job with the queue that it is for.
type Entry[O, W any] struct {
	Queue *Queue[O, W]
	Job   *Job[W]
}

// A Batch holds jobs from one sender that cannot wait for room, such as a link.
type Batch[O, W any] struct {
	Entries []Entry[O, W]

	// Backlog is what the sender has in queues already, in bytes. Above FairShare it may use only
	// the first half of a queue, which keeps room for a modest sender among many greedy ones.
	Backlog, FairShare int

	// Refuse is called for each job that is not queued, outside the scheduler's mutex.
	Refuse func(O, W, Outcome)
}

type refusal[O, W any] struct {
	entry   Entry[O, W]
	outcome Outcome
}

// Offer queues the jobs of a batch.
func (s *Scheduler[O, W]) Offer(b Batch[O, W]) {
	s.mu.Lock()
	refusals := s.admitAll(b)
	s.mu.Unlock()
	b.refuseAll(refusals)
}

// OfferAndServe is Offer for a link's reader, which runs the jobs itself, as worker w, if no other
// goroutine is messaging. It reports whether the caller is still the reader. If not, it got stuck
// in a job, and relieve has been called to start another. The batch's entries are cleared.
func (s *Scheduler[O, W]) OfferAndServe(b Batch[O, W], w *Worker[O, W], relieve func()) bool {
	s.mu.Lock()
	hasRole := s.lendRole(w, relieve)
	refusals := s.admitAll(b)
	clear(b.Entries) // The slice is the next reader's once the mutex is released.
	if !hasRole || len(refusals) > 0 {
		s.mu.Unlock()
		b.refuseAll(refusals)
		if !hasRole {
			return true
		}
		s.mu.Lock()
	}
	defer s.retire(w)
	return s.serve(w, len(b.Entries))
}

func (b Batch[O, W]) refuseAll(refusals []refusal[O, W]) {
	for _, r := range refusals {
		b.Refuse(r.entry.Queue.owner, r.entry.Job.Work, r.outcome)
	}
}

func (s *Scheduler[O, W]) admitAll(b Batch[O, W]) (refusals []refusal[O, W]) {
	backlog := b.Backlog
	for _, entry := range b.Entries {
		size := int(entry.Job.Size)
		allowed := withinLimits
		switch {
		case entry.Job.Urgent && entry.Queue.bytes < 2*s.queueLimit:
			allowed = pastLimits
		case backlog > b.FairShare:
			allowed = withinHalf
		case backlog+size <= budget.Allowance:
			allowed = pastBudget
		}
		if outcome := s.admit(entry.Queue, entry.Job, allowed); outcome != Queued {
			refusals = append(refusals, refusal[O, W]{entry, outcome})
			continue
		}
		backlog += size
	}
	return refusals
}

func (s *Scheduler[O, W]) admit(q *Queue[O, W], j *Job[W], allowed terms) Outcome {
	switch {
	case s.stopped.Load():
		return Stopped
	case s.host.IsRemoved(q.owner):
		return Removed
	case allowed != pastLimits && q.bytes >= s.queueLimit:
		return QueueFull
	case allowed == withinHalf && q.bytes >= s.queueLimit/2:
		return QueueFull
	}
	size := int(j.Size)
	if short := s.queuedBytes + size - s.reservedBytes; short > 0 && !s.reserve(short, allowed) {
		return NoMemory
	}
	s.queuedBytes += size
	q.bytes += size
	if q.head == nil {
		q.head = j
	} else {
		q.tail.next = j
	}
	q.tail = j
	if !q.busy {
		q.busy = true
		s.busyQueues++
		s.activate(q)
	}
	return Queued
}

func (s *Scheduler[O, W]) reserve(bytes int, allowed terms) bool {
	switch {
	case s.memory.Reserve(bytes + reserveStep):
		bytes += reserveStep
	case allowed <= withinLimits:
		return false
	default:
		s.memory.Force(bytes)
	}
	s.reservedBytes += bytes
	return true
}

// release gives back the room of jobs that have run.
func (s *Scheduler[O, W]) release(q *Queue[O, W], bytes int) {
	q.bytes -= bytes
	s.queuedBytes -= bytes
	if spare := s.reservedBytes - s.queuedBytes; spare > 4*reserveStep {
		s.memory.Release(spare - reserveStep)
		s.reservedBytes = s.queuedBytes + reserveStep
	}
	if len(s.roomSignals) > 0 && q.bytes < s.queueLimit {
		raiseSignal(s.roomSignals, q)
	}
}
