package scheduler

import "time"

// This file frees the messaging goroutine's role from a job that blocks.

const (
	// tickPeriod is how often the messaging goroutine is checked on while it has work.
	tickPeriod = 2 * time.Millisecond
	// briskTick is how many jobs a wholly busy tick must have run. With fewer it is too slow.
	briskTick = 40
	// spillPeriod is how long every busy queue gets a goroutine of its own after a slow job has
	// kept others waiting. Taking over from one job at a time would run a thousand slow objects
	// at one a tick.
	spillPeriod = 100 * time.Millisecond
)

// A watchdog notices that the messaging goroutine is stuck. The scheduler's mutex guards it.
type watchdog struct {
	timer      *time.Timer
	armed      bool
	rested     bool // There was nothing to do at some time in this tick.
	handled    int  // This counts this tick's jobs by messaging goroutines that have been replaced.
	spilling   bool
	spillUntil time.Time
	takeOvers  int64
}

func (d *watchdog) arm() {
	if !d.armed {
		d.armed = true
		d.rested = false
		d.timer.Reset(tickPeriod)
	}
}

// HandOver frees the messaging goroutine's role if it is serving q. A job calls it before it blocks.
func (s *Scheduler[O, W]) HandOver(q *Queue[O, W]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.messaging != nil && s.messaging.serving == q {
		s.vacateRole()
	}
}

// HandOverAny is HandOver for a caller that cannot tell whether it is a job. If it is not, some
// job merely finishes beside the next.
func (s *Scheduler[O, W]) HandOverAny() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.messaging != nil && s.messaging.serving != nil {
		s.vacateRole()
	}
}

// tick takes over from a slow job. The timer lapses after an idle tick.
func (s *Scheduler[O, W]) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := &s.watchdog
	handled := d.handled
	if w := s.messaging; w != nil {
		handled += int(w.handled.Swap(0))
		if w.serving != nil && !d.rested && handled < briskTick {
			s.takeOver()
		}
	}
	d.handled = 0
	d.rested = s.messaging == nil
	d.spilling = d.spilling && time.Now().Before(d.spillUntil)
	expectsWork := !s.stopped.Load() && (handled > 0 || d.spilling)
	d.armed = !d.rested || expectsWork
	if d.armed {
		d.timer.Reset(tickPeriod)
	}
}

func (s *Scheduler[O, W]) takeOver() {
	slow := s.messaging.serving
	s.watchdog.takeOvers++
	slow.takeOvers++
	s.host.TookOver(slow.owner)
	if s.readyHead != nil {
		s.watchdog.spilling = true
		s.watchdog.spillUntil = time.Now().Add(spillPeriod)
	}
	for q := s.popReady(); q != nil; q = s.popReady() {
		s.spawn(q)
	}
	s.vacateRole()
}
