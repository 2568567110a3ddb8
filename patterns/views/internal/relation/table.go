package relation

import (
	"cmp"
	"slices"

	"github.com/bondkqml/bond/kqml"
)

// A Table holds a source's rows, which may repeat. A row comes and goes as the list of its
// cells. The zero value is empty.
type Table struct {
	rows    map[kqml.Value][]*Row
	count   int
	bytes   int
	lastID  int64
	indexes Indexes[*Row]
}

// Len returns the number of rows.
func (t *Table) Len() int { return t.count }

// Bytes estimates the memory that the rows take.
func (t *Table) Bytes() int { return t.bytes }

// Size is what a row adds to [Table.Bytes].
func Size(cells kqml.Value) int { return len(cells.String()) + 16*cells.Len() + 200 }

// Insert adds a row.
func (t *Table) Insert(cells kqml.Value) *Row {
	if t.rows == nil {
		t.rows = map[kqml.Value][]*Row{}
	}
	t.lastID++
	row := &Row{t.lastID, slices.AppendSeq(make([]kqml.Value, 0, cells.Len()), cells.Items())}
	t.rows[cells] = append(t.rows[cells], row)
	t.count++
	t.bytes += Size(cells)
	t.indexes.Add(row)
	return row
}

// Delete removes one row with those cells and returns it, or nil.
func (t *Table) Delete(cells kqml.Value) *Row {
	alike := t.rows[cells]
	if len(alike) == 0 {
		return nil
	}
	last := len(alike) - 1
	row := alike[last]
	t.rows[cells] = slices.Delete(alike, last, last+1)
	if last == 0 {
		delete(t.rows, cells)
	}
	t.count--
	t.bytes -= Size(cells)
	t.indexes.Remove(row)
	return row
}

// Difference returns what to delete and to insert for the table to have the wanted rows.
func (t *Table) Difference(wanted []kqml.Value) (deletes, inserts []kqml.Value) {
	kept := make(map[kqml.Value]int, min(len(wanted), len(t.rows)))
	for _, cells := range wanted {
		if kept[cells] < len(t.rows[cells]) {
			kept[cells]++
		} else {
			inserts = append(inserts, cells)
		}
	}
	for cells, alike := range t.rows {
		for range len(alike) - kept[cells] {
			deletes = append(deletes, cells)
		}
	}
	return deletes, inserts
}

// Rows returns them all, oldest first.
func (t *Table) Rows() []*Row {
	all := make([]*Row, 0, t.count)
	for _, alike := range t.rows {
		all = append(all, alike...)
	}
	slices.SortFunc(all, func(a, b *Row) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// Find returns the rows that have one of the keys in those columns.
func (t *Table) Find(columns []int, keys []Key) []*Row {
	return t.indexes.Find(columns, keys, func(yield func(*Row) bool) { slices.Values(t.Rows())(yield) })
}
