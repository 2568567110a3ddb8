package relation_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/patterns/views/internal/relation"
)

// A query is refused with a reason, or gives the same row from whichever source its join starts.
func FuzzParse(f *testing.F) {
	f.Add("SELECT s.a, u.b AS \"x\" FROM s JOIN d.t u ON s.a = u.a WHERE NOT (s.b < -1.5e3 OR u.c IS NULL) -- note", "1")
	f.Add("select * from s where a in (1, 'it''s', true) and b not between 2 and c /* note */;", `"2026-01-02 03:04:05"`)
	f.Add("select s.*, `v`.a z from s, u inner join v on v.a = u.b where s.c = u.c", "1e999")
	f.Fuzz(func(t *testing.T, text, cell string) {
		var q *relation.Query
		var err error
		is.Frugal(t, 16<<20+50_000*len(text), func() { q, err = relation.Parse(text) })
		if err != nil {
			is.Mentions(t, err.Error(), "query")
			return
		}
		schema := relation.Schema{Table: "t", Columns: []relation.Column{{Name: "a"}, {Name: "b"}, {Name: "c"}}}
		view, err := q.Bind(slices.Repeat([]relation.Schema{schema}, len(q.Sources())))
		if err != nil {
			is.Mentions(t, err.Error(), "of the query")
			return
		}
		value, err := kqml.Parse(cell)
		if err != nil || strings.ContainsAny(cell, "('`") {
			value = kqml.String(cell)
		}
		want := joinFrom(view, 0, value)
		for first := range view.Needs {
			is.Equal(t, joinFrom(view, first, value), want)
		}
	})
}

// joinFrom joins sources that each have one row, with the value in all its cells.
func joinFrom(view *relation.View, first int, value kqml.Value) kqml.Value {
	var tuple relation.Tuple
	var visited relation.Set
	for _, source := range append([]int{first}, view.Order(first, view.All())...) {
		step := view.Step(visited, source)
		row := &relation.Row{Cells: slices.Repeat([]kqml.Value{value}, len(view.Needs[source]))}
		tuple = step.Extend(tuple, row)
		if tuple == nil || step.Key(tuple) != row.Key(step.Columns) {
			return kqml.Value{}
		}
		visited = step.Covers
	}
	return view.Project(tuple)
}
