package views

import (
	"math"
	"slices"
	"time"
)

const (
	averagingWindow = 16 // averagingWindow is the number of updates over which the load is averaged.
	keptPoints      = 120

	// Strobe is starving once unbroken updates have put off its commit for this long.
	starvation = time.Second
)

// A meter measures a view's load and lag. It needs no timer: the seconds in which nothing
// happened are filled in when something does.
type meter struct {
	policy    Policy
	load      Load
	starving  bool
	roundTrip time.Duration // roundTrip is the time of a query that has its source to itself.

	updates, queries int64
	lastArrival      time.Time
	arrivals         []time.Time // arrivals holds the times of the pending updates.
	staleSince       time.Time   // staleSince is zero while the view is live.
	points           []Point
}

func (m *meter) lag(now time.Time) time.Duration {
	switch {
	case !m.staleSince.IsZero():
		return now.Sub(m.staleSince)
	case len(m.arrivals) > 0:
		return now.Sub(m.arrivals[0])
	}
	return 0
}

// point brings the history up to now. It must come before any change to the lag or the policy.
func (m *meter) point(now time.Time) *Point {
	second := now.Truncate(time.Second)
	if earliest := second.Add(-keptPoints * time.Second); len(m.points) == 0 {
		m.points = []Point{{At: second}}
	} else if m.points[len(m.points)-1].At.Before(earliest) {
		m.points = []Point{{At: earliest}}
	}
	for {
		p := &m.points[len(m.points)-1]
		if !p.At.Before(second) {
			p.Lag = max(p.Lag, m.lag(now))
			return p
		}
		end := p.At.Add(time.Second)
		p.Lag = max(p.Lag, m.lag(end))
		p.Policy = m.policy
		p.Cost = m.policy.Cost(m.load)
		if len(m.points) >= keptPoints {
			m.points = m.points[1:]
		}
		m.points = append(m.points, Point{At: end})
	}
}

func (m *meter) history(now time.Time) []Point {
	p := m.point(now)
	p.Policy = m.policy
	p.Cost = m.policy.Cost(m.load)
	return slices.Clone(m.points)
}

// arrived takes in an update. It continues the one before if that could not have been taken
// to all the other sources in the time between, whatever the policy. One that inserts any row
// counts as an insert, as it costs the same queries.
func (m *meter) arrived(now time.Time, inserts bool) {
	p := m.point(now)
	p.Updates++
	p.Messages++
	m.updates++
	continues := now.Sub(m.lastArrival) <= m.roundTrip*time.Duration(m.load.Sources-1)
	average := func(mean *float64, sample float64) {
		*mean += (sample - *mean) / float64(min(m.updates+averagingWindow/4, averagingWindow))
	}
	average(&m.load.Inserts, flag(inserts))
	average(&m.load.Continuity, flag(continues))
	average(&m.load.Backlog, float64(len(m.arrivals)))
	beginsToStarve := m.policy == Strobe && m.lag(now) > starvation
	m.starving = m.load.Continuity > 0.25 && (m.starving || beginsToStarve)
	m.lastArrival = now
	m.arrivals = append(m.arrivals, now)
}

func (m *meter) asked(now time.Time) {
	m.queries++
	m.point(now).Messages += 2
}

func (m *meter) timed(roundTrip time.Duration) {
	// The sample is capped, so that one slow answer does not count for much.
	m.roundTrip += (min(roundTrip, 4*m.roundTrip+time.Millisecond) - m.roundTrip) / 8
}

func (m *meter) committed(now time.Time, updates int) {
	m.point(now)
	m.arrivals = m.arrivals[updates:]
}

// setStale forgets the pending updates.
func (m *meter) setStale(now time.Time, stale bool) {
	m.point(now)
	m.arrivals = nil
	if !stale {
		m.staleSince = time.Time{}
	} else if m.staleSince.IsZero() {
		m.staleSince = now
	}
}

// near reports whether two loads are too alike to be worth a revision.
func (l Load) near(other Load) bool {
	return math.Abs(l.Inserts-other.Inserts) < 0.1 && math.Abs(l.Continuity-other.Continuity) < 0.1 &&
		math.Abs(l.Backlog-other.Backlog) < 0.5+other.Backlog/2
}
