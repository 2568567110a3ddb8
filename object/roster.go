package object

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A roster is a list that every message reads without a lock, and that seldom
// changes.
type roster[T any] struct {
	members atomic.Pointer[[]*T] // nil while there are none
	mu      sync.Mutex           // for changing them
}

func (r *roster[T]) empty() bool { return r.members.Load() == nil }

// all returns the members, in a slice that never changes.
func (r *roster[T]) all() []*T {
	if members := r.members.Load(); members != nil {
		return *members
	}
	return nil
}

func (r *roster[T]) add(member *T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members.Store(new(append(slices.Clone(r.all()), member)))
}

func (r *roster[T]) remove(member *T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if rest := slices.DeleteFunc(slices.Clone(r.all()), func(other *T) bool { return other == member }); len(rest) > 0 {
		r.members.Store(&rest)
	} else {
		r.members.Store(nil)
	}
}
