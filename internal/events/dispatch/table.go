package dispatch

import "iter"

// A table is a map whose order follows from what was done to it, so that the same
// input always has the same effects. The zero value is empty.
type table[K comparable, V any] struct {
	place map[K]int
	rows  []row[K, V]
}

type row[K comparable, V any] struct {
	key   K
	value V
}

func (t *table[K, V]) len() int { return len(t.rows) }

func (t *table[K, V]) get(key K) (value V) {
	// Most tables are small, and then a search is quicker than the map.
	if len(t.rows) <= 4 {
		for i := range t.rows {
			if t.rows[i].key == key {
				return t.rows[i].value
			}
		}
		return value
	}
	if i, ok := t.place[key]; ok {
		value = t.rows[i].value
	}
	return value
}

func (t *table[K, V]) put(key K, value V) {
	if i, ok := t.place[key]; ok {
		t.rows[i].value = value
		return
	}
	if t.place == nil {
		t.place = map[K]int{}
	}
	t.place[key] = len(t.rows)
	t.rows = append(t.rows, row[K, V]{key, value})
}

func (t *table[K, V]) remove(key K) {
	i, ok := t.place[key]
	if !ok {
		return
	}
	last := len(t.rows) - 1
	t.place[t.rows[last].key] = i
	t.rows[i] = t.rows[last]
	t.rows[last] = row[K, V]{}
	t.rows = t.rows[:last]
	delete(t.place, key)
}

// all yields the values. The loop may add rows, and remove the current one.
func (t *table[K, V]) all() iter.Seq[V] {
	return func(yield func(V) bool) {
		for i := len(t.rows) - 1; i >= 0; i-- {
			if i < len(t.rows) && !yield(t.rows[i].value) {
				return
			}
		}
	}
}

// dropFirst removes a queue's first element, and lets go of it.
func dropFirst[T any](queue []T) []T {
	clear(queue[:1])
	if len(queue) == 1 {
		return queue[:0]
	}
	return queue[1:]
}
