package store

import (
	"slices"

	bolterrors "go.etcd.io/bbolt/errors"
)

// A limitPolicy says whether a commit must keep to the store's limit.
type limitPolicy int

const (
	withinLimit limitPolicy = iota
	pastLimit
)

// policyFor lets deletions pass the limit. bbolt copies each page that it changes, so even a
// deletion needs room, and how much depends on the size of the records beside it.
func policyFor(changes []Change) limitPolicy {
	if slices.ContainsFunc(changes, func(c Change) bool { return c.Value != nil }) {
		return withinLimit
	}
	return pastLimit
}

// maxGrowthStep is how much bbolt adds to a file at a time, unless it is told otherwise.
const maxGrowthStep = 16 << 20

// room returns how much of the limit new data may take. The rest is kept for deletions, and for
// changes that add nothing.
func (f *file) room() int { return f.maxSize - min(f.maxSize/32, maxGrowthStep) }

func (f *file) isOverLimit() bool { return f.maxSize > 0 && f.used > f.room() }

// setLimit tells bbolt how far the commit under way may extend the file. That commit adds
// growth bytes of data, or takes them away.
func (f *file) setLimit(policy limitPolicy, growth int) error {
	if f.maxSize == 0 {
		return nil
	}
	// bbolt refuses to grow unless a whole step fits, so the step must be small beside the limit.
	f.db.AllocSize = min(f.maxSize/128, maxGrowthStep)
	switch {
	case policy == pastLimit:
		f.db.MaxSize = 0
		f.db.AllocSize = 0
	case growth <= 0:
		f.db.MaxSize = f.maxSize
	case f.used+growth > f.room():
		// If new data could fill the free pages that deletions have added, the file would grow without end.
		return bolterrors.ErrMaxSizeReached
	default:
		f.db.MaxSize = f.room()
	}
	return nil
}
