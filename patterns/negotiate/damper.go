package negotiate

import (
	"slices"
	"time"
)

// A damper slows switching. A measured task is noisy, and noise can pass any margin, but it does
// not last: so the more switches tasks have caused lately, the longer a rival must stay ahead.
type damper struct {
	dwell      time.Duration
	last       time.Time
	byTask     []time.Time // byTask holds the times of the recent switches that tasks caused.
	aheadSince time.Time   // aheadSince is zero while no rival is ahead.
}

const (
	dwellsRemembered = 600
	freeSwitches     = 2
	mostDoublings    = 5
)

// delay notes whether a rival is ahead, and says how long it must yet wait.
func (d *damper) delay(rivalAhead, byTask bool) time.Duration {
	if !rivalAhead {
		d.aheadSince = time.Time{}
	} else if d.aheadSince.IsZero() {
		d.aheadSince = time.Now()
	}
	d.byTask = slices.DeleteFunc(d.byTask, func(at time.Time) bool { return time.Since(at)/dwellsRemembered >= d.dwell })
	rest := time.Until(d.last.Add(d.dwell))
	if doublings := len(d.byTask) - freeSwitches; byTask && doublings >= 0 {
		return max(rest, time.Until(d.aheadSince.Add(d.dwell<<min(doublings, mostDoublings))))
	}
	return rest
}

func (d *damper) switched(byTask bool) {
	d.last = time.Now()
	d.aheadSince = time.Time{}
	if byTask {
		d.byTask = append(d.byTask, d.last)
	}
}
