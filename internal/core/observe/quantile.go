package observe

import (
	"slices"
	"time"
)

// LatencyQuantile estimates a quantile of what a latency histogram has gained since before, which may
// be empty. It returns 0 if nothing was gained.
func LatencyQuantile(q float64, now, before []int64) time.Duration {
	counts := slices.Clone(now)
	total := int64(0)
	for i := range counts {
		if i < len(before) {
			counts[i] -= before[i]
		}
		total += counts[i]
	}
	rank := q * float64(total)
	low := time.Duration(0)
	for i, n := range counts {
		high := LatencyBound(i)
		if n > 0 && rank <= float64(n) {
			return low + time.Duration(float64(high-low)*rank/float64(n))
		}
		rank -= float64(n)
		low = high
	}
	return 0
}
