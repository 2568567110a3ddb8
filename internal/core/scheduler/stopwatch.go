package scheduler

import (
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/core/observe"
)

// watchSpan is how long after the latencies were read jobs are still timed.
const watchSpan = 20 * time.Second

// A stopwatch times jobs while somebody watches. Otherwise it costs each turn one load, and reads
// no clock.
type stopwatch struct {
	started time.Time
	until   atomic.Int64 // This counts from started, and is 0 while the stopwatch is off.
	spent   atomic.Int64
	buckets [observe.LatencyBuckets]atomic.Int64
}

// Latencies returns a histogram of the jobs' times, and their sum. It has jobs timed for a while.
func (s *Scheduler[O, W]) Latencies() ([]int64, time.Duration) {
	w := &s.stopwatch
	w.until.Store(int64(time.Since(w.started) + watchSpan))
	counts := make([]int64, len(w.buckets))
	for i := range counts {
		counts[i] = w.buckets[i].Load()
	}
	return counts, time.Duration(w.spent.Load())
}

// start returns the time, and whether a turn's jobs are to be timed.
func (w *stopwatch) start(untimed bool) (now time.Duration, on bool) {
	until := w.until.Load()
	if until == 0 || untimed {
		return 0, false
	}
	now = time.Since(w.started)
	if int64(now) > until {
		w.until.CompareAndSwap(until, 0)
	}
	return now, true
}

// lap records a job that began at since and has just returned.
func (w *stopwatch) lap(since time.Duration) time.Duration {
	took := time.Since(w.started) - since
	w.buckets[observe.LatencyBucket(took)].Add(1)
	w.spent.Add(int64(took))
	return took
}
