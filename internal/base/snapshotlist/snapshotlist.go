// Package snapshotlist has a list that is read without a lock, for what every message looks at
// and what seldom changes.
package snapshotlist

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A List is safe for concurrent use. The zero value is empty.
type List[T any] struct {
	members  atomic.Pointer[[]*T] // This is nil while there are none.
	changing sync.Mutex
}

// IsEmpty costs one load.
func (l *List[T]) IsEmpty() bool { return l.members.Load() == nil }

// All returns the members, in a slice that never changes.
func (l *List[T]) All() []*T {
	if members := l.members.Load(); members != nil {
		return *members
	}
	return nil
}

// Add puts member last.
func (l *List[T]) Add(member *T) {
	l.changing.Lock()
	defer l.changing.Unlock()
	members := append(slices.Clone(l.All()), member)
	l.members.Store(&members)
}

// Remove takes member out, if it is there.
func (l *List[T]) Remove(member *T) {
	l.changing.Lock()
	defer l.changing.Unlock()
	rest := slices.DeleteFunc(slices.Clone(l.All()), func(other *T) bool { return other == member })
	if len(rest) == 0 {
		l.members.Store(nil)
		return
	}
	l.members.Store(&rest)
}
