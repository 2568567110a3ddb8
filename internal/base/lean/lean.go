// Package lean has collections that hold no more memory than their present
// size calls for, and from which a crowd can leave in linear time.
package lean

import (
	"iter"
	"maps"
	"slices"
)

// A Map gives memory back as it empties, which Go's own never does. The zero
// Map is empty.
type Map[K comparable, V any] struct {
	entries map[K]V
	most    int // since entries was made
}

// Get returns the zero value for a key that is not there.
func (m *Map[K, V]) Get(key K) V { return m.entries[key] }

// Len returns the number of keys.
func (m *Map[K, V]) Len() int { return len(m.entries) }

// All yields the entries in no order. The map must not change meanwhile.
func (m *Map[K, V]) All() iter.Seq2[K, V] { return maps.All(m.entries) }

// Values returns a copy of the values, in no order.
func (m *Map[K, V]) Values() []V {
	return slices.AppendSeq(make([]V, 0, len(m.entries)), maps.Values(m.entries))
}

// Set adds or replaces an entry.
func (m *Map[K, V]) Set(key K, value V) {
	if m.entries == nil {
		m.entries = map[K]V{}
	}
	m.entries[key] = value
	m.most = max(m.most, len(m.entries))
}

// Delete removes an entry, if it is there.
func (m *Map[K, V]) Delete(key K) {
	const worthCopying = 1024
	delete(m.entries, key)
	if m.most >= worthCopying && len(m.entries) < m.most/8 {
		m.entries, m.most = maps.Collect(m.All()), len(m.entries) // maps.Clone keeps the size
	}
}

// A List keeps its items in order. An item leaves by saying that it is gone,
// and stays in place until most others have too. The zero List is empty.
type List[T interface{ Gone() bool }] struct {
	items []T
	gone  int
}

// Add appends an item.
func (l *List[T]) Add(item T) { l.items = append(l.items, item) }

// Left notes that one more item is gone.
func (l *List[T]) Left() {
	l.gone++
	if l.gone > len(l.items)/2 {
		l.items = l.AppendTo(nil)
		l.gone = 0
	}
}

// Len counts the items that are not gone.
func (l *List[T]) Len() int { return len(l.items) - l.gone }

// AppendTo appends the items that are not gone. A nil List has none.
func (l *List[T]) AppendTo(dst []T) []T {
	switch {
	case l == nil:
	case l.gone == 0:
		dst = append(dst, l.items...)
	default:
		for _, item := range l.items {
			if !item.Gone() {
				dst = append(dst, item)
			}
		}
	}
	return dst
}
