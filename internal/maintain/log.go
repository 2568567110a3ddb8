package maintain

import "github.com/bondkqml/bond/internal/relation"

type update struct {
	*relation.Row
	source  int
	deleted bool
	serial  int64 // of its arrival
}

func (u *update) Serial() int64 { return u.serial }

// The log holds the uncommitted updates in order of arrival. It is indexed, so that a long
// one does not slow each answer.
type log struct {
	entries []*update
	last    int64
	indexes []relation.Indexes[*update] // by source
}

func newLog(sources int) log { return log{indexes: make([]relation.Indexes[*update], sources)} }

func (l *log) add(source int, row *relation.Row, deleted bool) {
	l.last++
	u := &update{row, source, deleted, l.last}
	l.entries = append(l.entries, u)
	l.indexes[source].Add(u)
}

func (l *log) drop(oldest int) {
	for _, u := range l.entries[:oldest] {
		l.indexes[u.source].Remove(u)
	}
	clear(l.entries[:oldest])
	l.entries = l.entries[oldest:]
}

func (l *log) find(source int, columns []int, keys []relation.Key) []*update {
	return l.indexes[source].Find(columns, keys, func(yield func(*update) bool) {
		for _, u := range l.entries {
			if u.source == source && !yield(u) {
				return
			}
		}
	})
}
