// Package relation is the relational algebra of views: tables with indexes, the SQL that
// defines a view, and joins that add one source at a time. It does no I/O.
package relation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/service/compare"
	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
)

// MaxSources is how many a view may join.
const MaxSources = 16

// A Query is a view's SQL, before the sources have said what they hold.
type Query struct {
	syntax *selectSyntax
	tables []*tableSyntax
}

// A Schema is what a source holds.
type Schema struct {
	Table   string
	Columns []Column
}

// A Column is one of a table's.
type Column struct {
	Name string
	Form sqldb.Form
}

// Parse reads a SELECT.
func Parse(text string) (*Query, error) {
	syntax, err := parse(strings.TrimPrefix(text, "\uFEFF"))
	if err != nil {
		return nil, err
	}
	q := &Query{syntax, []*tableSyntax{syntax.First}}
	for _, join := range syntax.Joins {
		t := join.Table
		for _, other := range q.tables {
			if strings.EqualFold(string(other.Source), string(t.Source)) {
				return nil, errorAt(t.Pos, "%s is named twice: a self-join is not supported", t.Source)
			}
			if same(other.label(), t.label()) {
				return nil, errorAt(t.Pos, "two tables are called %s: rename one with AS", t.label())
			}
		}
		q.tables = append(q.tables, t)
		if len(q.tables) > MaxSources {
			return nil, errorAt(t.Pos, "a view joins %d sources at most", MaxSources)
		}
	}
	return q, nil
}

// label is what stands before the dot in its columns' names.
func (t *tableSyntax) label() string {
	source, _, _ := strings.Cut(string(t.Source), "@")
	return cmp.Or(string(t.Alias), string(t.Table), source)
}

func same(a, b string) bool { return sqldb.Canonical(a) == sqldb.Canonical(b) }

// Sources returns their names, in join order.
func (q *Query) Sources() (names []string) {
	for _, t := range q.tables {
		names = append(names, string(t.Source))
	}
	return names
}

// Position returns that of the column with the name, or -1. Its own spelling comes first.
func (s Schema) Position(name string) int {
	if i := slices.IndexFunc(s.Columns, func(c Column) bool { return c.Name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(s.Columns, func(c Column) bool { return same(c.Name, name) })
}

// Lacks is the error for a column that is not there.
func (s Schema) Lacks(name string) error {
	var names []string
	for _, c := range s.Columns {
		names = append(names, c.Name)
	}
	return fmt.Errorf("%s has no column %.80s; it has %s", s.Table, name, strings.Join(names, ", "))
}

// A binder looks up a query's names.
type binder struct {
	*Query
	*View
	schemas []Schema
}

// Bind checks the query against each source's schema.
func (q *Query) Bind(schemas []Schema) (*View, error) {
	b := binder{Query: q, View: &View{Needs: make([][]Column, len(schemas))}, schemas: schemas}
	conditions := []*orSyntax{q.syntax.Where}
	for i, t := range q.tables {
		if t.Table != "" && !same(string(t.Table), schemas[i].Table) {
			return nil, errorAt(t.Pos, "%s has no table %s; it serves %s", t.Source, t.Table, schemas[i].Table)
		}
		if i > 0 {
			conditions = append(conditions, q.syntax.Joins[i-1].On)
		}
	}
	for _, item := range q.syntax.Items {
		if err := b.project(item); err != nil {
			return nil, err
		}
	}
	for _, syntax := range slices.DeleteFunc(conditions, func(c *orSyntax) bool { return c == nil }) {
		c, err := b.or(syntax)
		if err != nil {
			return nil, err
		}
		b.require(c)
	}
	reached := SetOf(append(b.Order(0, b.All()), 0)...)
	for i, t := range q.tables {
		if !reached.Has(i) {
			return nil, errorAt(t.Pos, "no = joins %s to %s: a cross join, or one by < or OR alone, is not supported", t.label(), q.tables[0].label())
		}
	}
	return b.View, nil
}

func (b binder) project(item *itemSyntax) error {
	at := item.Column.Pos
	found, err := b.lookUp(item.Column)
	if err != nil {
		return err
	}
	for _, f := range found {
		title := cmp.Or(string(item.Alias), b.column(f).Name)
		key := ":" + sqldb.Canonical(title)
		if slices.ContainsFunc(b.Titles, func(other string) bool { return same(other, title) }) {
			return errorAt(at, "two columns of the view are called %s: rename one with AS", title)
		}
		if kqml.Word(key).Kind() != kqml.KindWord {
			return errorAt(at, "%q cannot be a keyword: rename it with AS, and %s", title, fields.NameRule)
		}
		b.Titles = append(b.Titles, title)
		b.keywords = append(b.keywords, kqml.Word(key))
		b.outputs = append(b.outputs, f)
	}
	return nil
}

// lookUp gives one field, or any number for a star.
func (b binder) lookUp(c *columnSyntax) (found []field, err error) {
	wanted := string(c.Parts[len(c.Parts)-1])
	tried := []int(nil)
	for i, t := range b.tables {
		if len(c.Parts) > 1 && !same(t.label(), string(c.Parts[0])) {
			continue
		}
		tried = append(tried, i)
		position := b.schemas[i].Position(wanted)
		for j, column := range b.schemas[i].Columns {
			if wanted == "*" || j == position {
				found = append(found, b.need(i, column))
			}
		}
	}
	switch minuend, _, _ := strings.Cut(wanted, "-"); {
	case len(tried) == 0:
		return nil, errorAt(c.Pos, "the query has no table %s", c.Parts[0])
	case len(found) == 0 && slices.ContainsFunc(tried, func(i int) bool { return b.schemas[i].Position(minuend) >= 0 }):
		return nil, errorAt(c.Pos, "there is no column %s, and arithmetic is not supported", wanted)
	case len(found) == 0 && len(tried) == 1:
		return nil, errorAt(c.Pos, "%v", b.schemas[tried[0]].Lacks(wanted))
	case len(found) == 0:
		return nil, errorAt(c.Pos, "no table has a column %s", wanted)
	case len(found) > 1 && wanted != "*":
		return nil, errorAt(c.Pos, "%s is ambiguous: write %s.%[1]s or %[3]s.%[1]s", wanted, b.tables[found[0].source].label(), b.tables[found[1].source].label())
	}
	return found, nil
}

func (b binder) need(source int, c Column) field {
	if !slices.Contains(b.Needs[source], c) {
		b.Needs[source] = append(b.Needs[source], c)
	}
	return field{source, slices.Index(b.Needs[source], c)}
}

func (b binder) column(f field) Column { return b.Needs[f.source][f.column] }

// isJoin reports whether a condition says that columns of two sources are equal.
func (c *condition) isJoin() bool {
	isEquality := c.op == opCompare && c.wanted == compare.Equal
	hasTwoColumns := !c.left.constant() && !c.right.constant()
	return isEquality && hasTwoColumns && c.left.source != c.right.source
}

// require adds a condition, in parts that can each be tested as early as possible.
func (b binder) require(c *condition) {
	switch {
	case c.op == opAnd:
		for _, term := range c.terms {
			b.require(term)
		}
	case c.isJoin():
		b.equalities = append(b.equalities, [2]field{c.left.field, c.right.field}, [2]field{c.right.field, c.left.field})
		b.conditions = append(b.conditions, c) // Values with the same Key may still differ.
	default:
		b.conditions = append(b.conditions, c)
	}
}
