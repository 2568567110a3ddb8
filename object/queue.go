package object

import (
	"context"

	"github.com/bondkqml/bond/internal/blocking"
)

// This file admits jobs to objects' queues. Room is charged when a job is
// queued, so that running one never has to wait.

// reserveStep is how much the scheduler takes from the budget at a time.
const reserveStep = 64 << 10

// allowance is what a link or an idle object may hold even when the budget is
// spent.
const allowance = 16 << 10

// push queues j whatever the limits. It fails if the object is gone.
func (s *scheduler) push(j *job) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.admit(j, pastLimits) == nil
}

// offer queues jobs that cannot wait for room, and drops those that are refused.
// backlog is what their link has queued already.
func (s *scheduler) offer(jobs []*job, backlog int) {
	s.mu.Lock()
	refused := s.admitAll(jobs, backlog)
	s.mu.Unlock()
	dropAll(refused)
}

// offerAndServe is offer for a link's reader, which runs the jobs itself if no
// other goroutine is messaging. It reports whether the caller is still the
// reader; if not, relieve has been called.
func (s *scheduler) offerAndServe(jobs []*job, backlog int, w *worker, relieve func()) bool {
	s.mu.Lock()
	lent := s.lend(w, relieve)
	refused, turns := s.admitAll(jobs, backlog), len(jobs)
	clear(jobs) // the slice is the next reader's, once the lock is released
	if !lent || len(refused) > 0 {
		s.mu.Unlock()
		if dropAll(refused); !lent {
			return true
		}
		s.mu.Lock()
	}
	return s.serveAsReader(w, turns)
}

type refusal struct {
	job    *job
	reason *Error
}

func (s *scheduler) admitAll(jobs []*job, backlog int) (refused []refusal) {
	share := s.fairShare()
	for _, j := range jobs {
		terms := withinLimits
		if backlog > share {
			terms = withinHalf
		} else if backlog+int(j.size) <= allowance {
			terms = pastBudget
		}
		if r, ok := j.work.(*Request); ok && r.isReply() && j.object.queued < 2*s.exe.limits.Queue {
			terms = pastLimits
		}
		if reason := s.admit(j, terms); reason != nil {
			refused = append(refused, refusal{j, reason})
		} else {
			backlog += int(j.size)
		}
	}
	return refused
}

// crowd is how many links it takes to fill the queue of an object that is not slow,
// although each is paced.
const crowd = 32

// fairShare is what a link may have queued and still use the second half of a
// queue. That keeps room for a modest link among many greedy ones.
func (s *scheduler) fairShare() int {
	if links := int(s.exe.admitted.Load()); links >= crowd {
		return s.exe.limits.Queue / 4 / links
	}
	return unlimited
}

func dropAll(refused []refusal) {
	for _, r := range refused {
		r.job.object.drop(r.job, r.reason)
	}
}

// post queues a job from a local sender, waiting while the queue is full.
func (s *scheduler) post(ctx context.Context, j *job) error {
	s.mu.Lock()
	if j.object.queued >= s.exe.limits.Queue && !isImpatient(ctx) {
		s.mu.Unlock()
		return s.postWhenRoom(ctx, j)
	}
	err := s.admitLocal(j)
	s.mu.Unlock()
	return err
}

func (s *scheduler) admitLocal(j *job) error {
	terms := withinLimits
	if !j.object.busy && j.size <= allowance {
		terms = pastBudget
	}
	if err := s.admit(j, terms); err != nil {
		s.exe.deadLetter(j.object.name, letterOf(j), err)
		return err
	}
	return nil
}

func (s *scheduler) postWhenRoom(ctx context.Context, j *job) error {
	o := j.object
	w, err := s.beginWait(ctx, o, nil)
	if err != nil {
		return err
	}
	defer s.endWait(w)
	ctx, cancel := s.exe.bounded(ctx)
	defer cancel()
	for {
		s.mu.Lock()
		if o.queued < s.exe.limits.Queue {
			defer s.mu.Unlock()
			return s.admitLocal(j)
		}
		if s.room[o] == nil {
			s.room[o] = new(blocking.Signal)
		}
		room := s.room[o].Next()
		s.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
			return waitError(ctx, "room in the queue of "+o.name)
		case <-s.exe.ctx.Done():
			return s.exe.closedError()
		}
	}
}

type admission uint8

const (
	withinHalf admission = iota
	withinLimits
	pastBudget
	pastLimits
)

func (s *scheduler) admit(j *job, terms admission) *Error {
	o, memory := j.object, &s.exe.memory
	switch {
	case s.stopped.Load():
		return s.exe.closedError()
	case o.removed.Load():
		return o.goneError()
	case terms != pastLimits && o.queued >= s.exe.limits.Queue, terms == withinHalf && o.queued >= s.exe.limits.Queue/2:
		return ErrBusy.errorf("%s is busy: its queue limit is %d bytes", o.name, s.exe.limits.Queue)
	}
	if short := s.queued + int(j.size) - s.reserved; short > 0 {
		switch {
		case memory.reserve(short + reserveStep):
			short += reserveStep
		case terms <= withinLimits:
			return memory.refusal()
		default:
			memory.force(short)
		}
		s.reserved += short
	}
	s.queued += int(j.size)
	o.queued += int(j.size)
	if o.head == nil {
		o.head = j
	} else {
		o.tail.next = j
	}
	if o.tail = j; !o.busy {
		o.busy = true
		s.busy++
		s.activate(o)
	}
	return nil
}

// release gives back the room of jobs that have run.
func (s *scheduler) release(o *Object, bytes int) {
	o.queued -= bytes
	s.queued -= bytes
	if spare := s.reserved - s.queued; spare > 4*reserveStep {
		s.exe.memory.release(spare - reserveStep)
		s.reserved = s.queued + reserveStep
	}
	if len(s.room) > 0 && o.queued < s.exe.limits.Queue && s.room[o] != nil {
		s.room[o].Raise()
		delete(s.room, o)
	}
}
