// Package page picks one page of a large unordered collection.
package page

import (
	"iter"
	"slices"
)

// First returns the n least values in order. It takes time in proportion to all
// of them, and memory in proportion to n.
func First[T any](all iter.Seq[T], n int, compare func(a, b T) int) []T {
	if n <= 0 {
		return nil
	}
	var kept []T
	trimmed := false
	trim := func() {
		slices.SortFunc(kept, compare)
		kept, trimmed = kept[:min(n, len(kept))], true
	}
	for v := range all {
		if trimmed && compare(v, kept[n-1]) >= 0 {
			continue
		}
		kept = append(kept, v)
		if len(kept) == 2*n {
			trim()
		}
	}
	trim()
	return kept
}
