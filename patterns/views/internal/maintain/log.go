package maintain

import "github.com/bondkqml/bond/patterns/views/internal/relation"

// An Update takes one source from a state that it had to a later one: it is a transaction, or
// several whole ones. No commit covers only a part of it. No row is in both of its lists.
type Update struct {
	Source            int
	Deleted, Inserted []*relation.Row
}

// A logEntry is an update that has not been committed.
type logEntry struct {
	Update
	serial  int64 // serial gives the order of arrival.
	changes []rowChange
}

// A rowChange is one row of an update, as the log's indexes hold it.
type rowChange struct {
	*relation.Row
	deleted bool
	update  int64 // update is the serial number of its entry.
	serial  int64 // serial gives its place among all the rows that have been logged.
}

func (c *rowChange) Serial() int64 { return c.serial }

// The log holds the uncommitted updates in order of arrival. It is indexed, so that a long
// one does not slow each answer.
type log struct {
	entries    []*logEntry
	rows       int // rows counts those of all the entries.
	lastEntry  int64
	lastChange int64
	indexes    []relation.Indexes[*rowChange] // indexes has one element for each source.
}

func newLog(sources int) log { return log{indexes: make([]relation.Indexes[*rowChange], sources)} }

func (l *log) add(u Update) {
	l.lastEntry++
	e := &logEntry{Update: u, serial: l.lastEntry, changes: make([]rowChange, 0, len(u.Deleted)+len(u.Inserted))}
	l.addRows(e, u.Deleted, true)
	l.addRows(e, u.Inserted, false)
	l.entries = append(l.entries, e)
	l.rows += len(e.changes)
}

func (l *log) addRows(e *logEntry, rows []*relation.Row, deleted bool) {
	for _, row := range rows {
		l.lastChange++
		e.changes = append(e.changes, rowChange{
			Row:     row,
			deleted: deleted,
			update:  e.serial,
			serial:  l.lastChange,
		})
		l.indexes[e.Source].Add(&e.changes[len(e.changes)-1])
	}
}

func (l *log) drop(oldest int) {
	for _, e := range l.entries[:oldest] {
		for i := range e.changes {
			l.indexes[e.Source].Remove(&e.changes[i])
		}
		l.rows -= len(e.changes)
	}
	clear(l.entries[:oldest])
	l.entries = l.entries[oldest:]
}

// find returns a source's logged rows that have one of the keys. Those of one key are in order of arrival.
func (l *log) find(source int, columns []int, keys []relation.Key) []*rowChange {
	return l.indexes[source].Find(columns, keys, func(yield func(*rowChange) bool) {
		for _, e := range l.entries {
			if e.Source != source {
				continue
			}
			for i := range e.changes {
				if !yield(&e.changes[i]) {
					return
				}
			}
		}
	})
}
