package bank

import (
	"slices"
	"sync"
)

// Sightings collects what [Rules.Witness] is shown. An audit wakes each account, and so could make up
// for an alarm that would have slept for ever. Sightings tell, without a message, whether all have rung.
type Sightings struct {
	mu   sync.Mutex
	seen map[Entry]bool
}

// Add notes an entry, which may yet be undone.
func (s *Sightings) Add(e Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seen == nil {
		s.seen = map[Entry]bool{}
	}
	s.seen[e] = true
}

// Unfinished returns the numbers of the payments that have not been seen to take a last step.
func (s *Sightings) Unfinished() (numbers []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for e := range s.seen {
		hasEnded := s.seen[Entry{e.Number, credited}] || s.seen[Entry{e.Number, bounced}] || s.seen[Entry{e.Number, revoked}]
		if !hasEnded && (e.Step == scheduled || e.Step == debited) {
			numbers = append(numbers, e.Number)
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}
