package object

import (
	"math/bits"
	"slices"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/observe"
)

// watchSpan is how long after a status question handlers are still timed.
const watchSpan = 20 * time.Second

// A stopwatch times handlers while somebody watches. Otherwise it costs each turn
// of an object one load, and reads no clock.
type stopwatch struct {
	exe     *Executable
	until   atomic.Int64 // by the executable's clock; 0 while it is off
	spent   atomic.Int64
	buckets [observe.LatencyBuckets]atomic.Int64
}

// read returns the histogram and its sum, and keeps the stopwatch on.
func (s *stopwatch) read() ([]int64, time.Duration) {
	s.until.Store(int64(s.exe.now() + watchSpan))
	counts := make([]int64, len(s.buckets))
	for i := range counts {
		counts[i] = s.buckets[i].Load()
	}
	return counts, time.Duration(s.spent.Load())
}

// start returns the time, and whether o's next handlers are to be timed.
func (s *stopwatch) start(o *Object) (now time.Duration, on bool) {
	until := s.until.Load()
	if until == 0 || o == s.exe.resident {
		return 0, false
	}
	if now = s.exe.now(); int64(now) > until {
		s.until.CompareAndSwap(until, 0)
	}
	return now, true
}

// lap records a handler that began at since and has just returned.
func (s *stopwatch) lap(since time.Duration) time.Duration {
	took := s.exe.now() - since
	s.buckets[min(bits.Len64(uint64(max(took-1, 0)/time.Microsecond)), len(s.buckets)-1)].Add(1)
	s.spent.Add(int64(took))
	return took
}

// quantile estimates from what a histogram has gained. before may be empty.
func quantile(q float64, now, before []int64) time.Duration {
	counts, total := slices.Clone(now), int64(0)
	for i := range counts {
		if i < len(before) {
			counts[i] -= before[i]
		}
		total += counts[i]
	}
	rank, low := q*float64(total), time.Duration(0)
	for i, n := range counts {
		high := observe.LatencyBound(i)
		if n > 0 && rank <= float64(n) {
			return low + time.Duration(float64(high-low)*rank/float64(n))
		}
		rank, low = rank-float64(n), high
	}
	return 0
}
