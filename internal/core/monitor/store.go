package monitor

import (
	"context"
	"sync"
	"time"
)

// countTimeout is how long a status question waits for the disk. One that is stuck must not make the
// executable look dead.
const countTimeout = 100 * time.Millisecond

// A Family is one that a store hosts.
type Family struct {
	Name    string
	Durable bool
}

// Overdue counts the alarms and posts that should have been dealt with by now.
type Overdue struct{ Alarms, Posts int }

// A Store is what monitors are told of an executable's store. Its exported fields never change.
type Store struct {
	Families []Family
	Count    func() Overdue              // Count may wait for the disk.
	Go       func(func(context.Context)) // Go runs a function on a goroutine that the executable owns.

	mu       sync.Mutex
	last     Overdue
	counting bool
}

// Overdue returns fresh counts, or the last ones if the disk is slow.
func (s *Store) Overdue() Overdue {
	if s.beginCount() {
		counted := make(chan struct{})
		s.Go(func(context.Context) {
			defer close(counted)
			s.endCount(s.Count())
		})
		select {
		case <-counted:
		case <-time.After(countTimeout):
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last
}

// beginCount reports false if a count is under way already.
func (s *Store) beginCount() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	wasIdle := !s.counting
	s.counting = true
	return wasIdle
}

func (s *Store) endCount(counts Overdue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = counts
	s.counting = false
}
