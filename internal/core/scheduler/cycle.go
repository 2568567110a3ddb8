package scheduler

import "slices"

// A Wait says that a job of one queue is blocked on another queue.
type Wait[O, W any] struct {
	From, On *Queue[O, W]

	// ForRoom says that it waits for room in On, and not for one of On's jobs.
	ForRoom bool

	// State is asked under the scheduler's mutex, so it must not use the scheduler.
	State interface {
		// Blocked reports whether the job still waits, and nothing but On's progress can end that.
		Blocked() bool
	}
}

func (s *Scheduler[O, W]) holds(w *Wait[O, W]) bool {
	if w.ForRoom && w.On.bytes < s.queueLimit {
		return false
	}
	return w.State.Blocked()
}

// BeginWait records w until EndWait. If w would close a cycle of waits, it records nothing and
// returns the objects on the way from w.On back to w.From.
func (s *Scheduler[O, W]) BeginWait(w *Wait[O, W]) (cycle []O) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holds(w) {
		cycle = s.path(w.On, w.From, map[*Queue[O, W]]bool{})
	}
	if cycle != nil {
		slices.Reverse(cycle)
		return cycle
	}
	s.waits[w.From] = append(s.waits[w.From], w)
	return nil
}

// EndWait forgets w.
func (s *Scheduler[O, W]) EndWait(w *Wait[O, W]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rest := slices.DeleteFunc(s.waits[w.From], func(other *Wait[O, W]) bool { return other == w })
	if len(rest) == 0 {
		delete(s.waits, w.From)
	} else {
		s.waits[w.From] = rest
	}
}

// path returns the objects on a chain of waits between two queues, the last first.
func (s *Scheduler[O, W]) path(from, to *Queue[O, W], seen map[*Queue[O, W]]bool) []O {
	if from == to {
		return []O{to.owner}
	}
	seen[from] = true
	for _, w := range s.waits[from] {
		if seen[w.On] || !s.holds(w) {
			continue
		}
		if path := s.path(w.On, to, seen); path != nil {
			return append(path, from.owner)
		}
	}
	return nil
}
