package relation

import (
	"cmp"
	"iter"
	"slices"

	"github.com/bondkqml/bond/kqml"
)

// maxIndexes bounds what those who ask a table can make it keep.
const maxIndexes = 32

// An Indexed thing has cells, and a serial number that is higher than any before it.
type Indexed interface {
	Serial() int64
	Key(columns []int) Key
}

// Indexes find things by the values in their columns. The zero value has none. Each is made
// when it is first used, and must then hear of every change.
type Indexes[T Indexed] struct{ made []index[T] }

type index[T Indexed] struct {
	columns []int
	buckets map[Key][]T // Each bucket is in serial order.
}

func (x index[T]) add(item T) {
	if key := item.Key(x.columns); key != "" {
		x.buckets[key] = append(x.buckets[key], item)
	}
}

// Add lists the newest thing.
func (s *Indexes[T]) Add(item T) {
	for _, x := range s.made {
		x.add(item)
	}
}

// Remove undoes Add.
func (s *Indexes[T]) Remove(item T) {
	for _, x := range s.made {
		key := item.Key(x.columns)
		bucket := x.buckets[key]
		i, found := slices.BinarySearchFunc(bucket, item.Serial(), func(other T, serial int64) int { return cmp.Compare(other.Serial(), serial) })
		switch {
		case !found:
		case len(bucket) == 1:
			delete(x.buckets, key)
		// A log always removes its oldest thing.
		case i == 0:
			clear(bucket[:1])
			x.buckets[key] = bucket[1:]
		default:
			x.buckets[key] = slices.Delete(bucket, i, i+1)
		}
	}
}

// Find returns the things that have one of the keys. all yields every thing in serial order,
// and is used only to make an index.
func (s *Indexes[T]) Find(columns []int, keys []Key, all iter.Seq[T]) (found []T) {
	i := slices.IndexFunc(s.made, func(x index[T]) bool { return slices.Equal(x.columns, columns) })
	if i < 0 {
		x := index[T]{slices.Clone(columns), map[Key][]T{}}
		for item := range all {
			x.add(item)
		}
		s.made = append(slices.Delete(s.made, 0, len(s.made)/maxIndexes), x)
		i = len(s.made) - 1
	}
	for _, key := range keys {
		found = append(found, s.made[i].buckets[key]...)
	}
	return found
}

// A Row never changes. Its source gives no other the same ID, even if it has the same cells.
type Row struct {
	ID    int64
	Cells []kqml.Value
}

// Serial returns the ID.
func (r *Row) Serial() int64 { return r.ID }

// Key returns that of some of its cells.
func (r *Row) Key(columns []int) Key {
	return keyOf(len(columns), func(i int) kqml.Value { return r.Cells[columns[i]] })
}
