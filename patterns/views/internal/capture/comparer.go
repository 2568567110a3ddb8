package capture

import (
	"context"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
)

// A pace limits how often a table is compared. The pause after a comparison lasts a multiple of
// the time that it took, so its share of a processor does not grow with the table.
type pace struct {
	multiple int64
	least    time.Duration
}

var (
	awaitedPace = pace{multiple: 3} // This applies while a sync is waiting.
	// This applies after a commit that has logged nothing.
	neededPace = pace{multiple: 19, least: time.Second}
	// This applies if every commit may have logged all that it did.
	routinePace = pace{multiple: 19, least: 10 * time.Second}
)

// A comparer decides when a copy is compared with its table, and runs one comparison at a time
// beside the polls. Only the polling goroutine calls its methods.
type comparer struct {
	wake chan<- struct{}

	begun, ended int64 // These count comparisons.
	needed       int64 // needed is the comparison that covers every commit that logged nothing.
	committed    bool  // committed says that there has been a commit since the last comparison began.

	lastEnd  time.Time
	lastTook time.Duration
	alarm    *time.Timer // alarm wakes the poller at the end of a pause.
	running  *comparison
}

type comparison struct {
	cancel context.CancelFunc
	done   chan struct{}

	// These are set before done is closed.
	same       bool
	began, end time.Time
}

// restart records that the whole table has been read, which is as good as any comparison.
func (c *comparer) restart(began time.Time) {
	c.begun = max(c.begun, c.needed)
	c.ended = c.begun
	c.committed = false
	c.lastEnd = time.Now()
	c.lastTook = c.lastEnd.Sub(began)
}

// noteCommit has a comparison made in time. If the commit is suspect, syncs wait for that.
func (c *comparer) noteCommit(suspect bool) {
	c.committed = true
	if suspect {
		c.needed = c.begun + 1
	}
}

// due reports whether a comparison should begin. If it is too early, the poller is woken later.
func (c *comparer) due(awaited bool) bool {
	if c.running != nil || !c.committed {
		return false
	}
	p := routinePace
	if c.needed > c.begun && awaited {
		p = awaitedPace
	} else if c.needed > c.begun {
		p = neededPace
	}
	c.stopAlarm()
	left := max(p.least, time.Duration(p.multiple)*c.lastTook) - time.Since(c.lastEnd)
	if left <= 0 {
		return true
	}
	c.alarm = time.AfterFunc(left, func() { blocking.Nudge(c.wake) })
	return false
}

// begin runs compare in the background. cancel must make it return.
func (c *comparer) begin(cancel context.CancelFunc, compare func() (same bool)) {
	run := &comparison{cancel: cancel, done: make(chan struct{}), began: time.Now()}
	c.running = run
	c.begun++
	c.committed = false
	go func() {
		run.same = compare()
		run.end = time.Now()
		cancel()
		close(run.done)
		blocking.Nudge(c.wake)
	}()
}

// collect takes the result of a comparison, if one has ended. It reports false if the copy differed.
func (c *comparer) collect() bool {
	run := c.running
	if run == nil {
		return true
	}
	select {
	case <-run.done:
	default:
		return true
	}
	c.running = nil
	c.ended = c.begun
	c.lastEnd = run.end
	c.lastTook = run.end.Sub(run.began)
	return run.same
}

// stop abandons a comparison, and waits until it has let go of the database.
func (c *comparer) stop() {
	c.stopAlarm()
	if c.running != nil {
		c.running.cancel()
		<-c.running.done
		c.running = nil
	}
}

func (c *comparer) stopAlarm() {
	if c.alarm != nil {
		c.alarm.Stop()
		c.alarm = nil
	}
}
