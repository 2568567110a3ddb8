package database

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
)

// This file writes the SQL for a listed table. Only names that the schema gave go into
// its text, and every value is a parameter.

// A statement collects the parameters, and the first mistake, while SQL is written.
type statement struct {
	*table
	args []any
	err  error
}

func (s *statement) fail(err error) { s.err = cmp.Or(s.err, err) }

func (s *statement) columnOf(key string) *column {
	c, err := s.column(key)
	s.fail(err)
	return cmp.Or(c, new(column))
}

func (s *statement) parameter(c *column, v kqml.Value) string {
	value, err := c.parse(v)
	if err == nil {
		value, err = s.bind(c, value)
	}
	s.fail(err)
	return s.placeholder(value)
}

func (s *statement) placeholder(value any) string {
	s.args = append(s.args, value)
	return "$" + strconv.Itoa(len(s.args))
}

func (s *statement) where(p pattern) string {
	var tests []string
	for _, t := range p.terms {
		switch c := s.columnOf(t.key); {
		case t.isVariable():
		case isNull(t.value) && t.comparison == "=":
			tests = append(tests, c.Quoted+" IS NULL")
		case isNull(t.value):
			tests = append(tests, c.Quoted+" IS NOT NULL")
		case c.mixed && t.comparison == "=":
			tests = append(tests, s.spelledAs(c, t.value))
		case c.mixed && t.comparison == "!=":
			tests = append(tests, "NOT "+s.spelledAs(c, t.value)+" OR "+c.Quoted+" IS NULL")
		default:
			test := s.compared(c, c.operand, t.isOrdering()) + " " + t.comparison + " " + s.compared(c, s.parameter(c, t.value), t.isOrdering())
			if t.comparison == "!=" {
				test += " OR " + c.Quoted + " IS NULL"
			}
			tests = append(tests, test)
		}
	}
	for _, tie := range p.ties() {
		a := s.columnOf(tie[0])
		b := s.columnOf(tie[1])
		tests = append(tests, s.compared(a, a.operand, false)+" = "+s.compared(a, b.operand, false)+" OR "+a.Quoted+" IS NULL AND "+b.Quoted+" IS NULL")
	}
	if tests == nil {
		return ""
	}
	return " WHERE (" + strings.Join(tests, ") AND (") + ")"
}

// selection orders by qualified names, as a bare one might mean a column as it is read.
func (s *statement) selection(what string, p pattern, limit int) string {
	query := "SELECT " + what + " FROM " + s.quoted + " AS t" + s.where(p)
	if s.key != nil {
		query += " ORDER BY t." + strings.Join(s.key, ", t.")
	}
	if limit > 0 {
		query += " LIMIT " + strconv.Itoa(limit)
	}
	return query
}

func (s *statement) exec(ctx context.Context, db session, query string) (int64, error) {
	if s.err != nil {
		return 0, s.err
	}
	if s.sqliteView {
		return s.countThroughTriggers(ctx, db, query, s.args)
	}
	return affected(db.ExecContext(ctx, query, s.args...))
}

func (s *statement) rows(ctx context.Context, db session, query string, r *rowReader) iter.Seq2[kqml.Value, error] {
	if s.err != nil {
		return failing(s.err)
	}
	return func(yield func(kqml.Value, error) bool) {
		for err := range scan(ctx, db, query, s.args, r.cells...) {
			var row kqml.Value
			if err == nil {
				row, err = r.take()
			}
			if !yield(row, err) || err != nil {
				return
			}
		}
	}
}

func (t *table) find(ctx context.Context, db session, p pattern, limit int) iter.Seq2[kqml.Value, error] {
	r, err := t.reader(p.name, p.shown())
	if err != nil {
		return failing(err)
	}
	s := &statement{table: t}
	return s.rows(ctx, db, s.selection(r.selected, p, limit), r)
}

func (t *table) insert(ctx context.Context, db session, p pattern) (stored kqml.Value, err error) {
	s := &statement{table: t}
	given := " DEFAULT VALUES"
	var names, values []string
	for _, x := range p.terms {
		c := s.columnOf(x.key)
		names = append(names, c.Quoted)
		values = append(values, s.parameter(c, x.value))
	}
	if t.version != nil && !slices.Contains(names, t.version.Quoted) {
		names = append(names, t.version.Quoted)
		values = append(values, "1")
	}
	if names != nil {
		given = " (" + strings.Join(names, ", ") + ") VALUES (" + strings.Join(values, ", ") + ")"
	}
	r, _ := t.reader(p.name, nil) // This cannot fail, as the table has its own columns.
	err = fault.Errorf(ErrConstraint, "a rule of %s left the row out", p.name)
	// Read to the end, because the statement may yet fail there.
	for stored, err = range s.rows(ctx, db, "INSERT INTO "+t.quoted+given+" RETURNING "+r.selected, r) {
	}
	return stored, err
}

func (t *table) remove(ctx context.Context, db session, p pattern, justOne bool) (int64, error) {
	s := &statement{table: t}
	if !justOne {
		return s.exec(ctx, db, "DELETE FROM "+t.quoted+s.where(p))
	}
	key := cmp.Or(t.rowID, strings.Join(t.key, ", "))
	if key == "" {
		return 0, bad("%s is a view, in which nothing tells equal rows apart; use delete-all", p.name)
	}
	return s.exec(ctx, db, "DELETE FROM "+t.quoted+" WHERE ("+key+") IN ("+s.selection(key, p, 1)+t.lock+")")
}

func (t *table) versions(ctx context.Context, db session, p pattern) (versions []int64, err error) {
	if t.version == nil {
		return nil, bad("%s has no versions: the operator has named no column for them", p.name)
	}
	s := &statement{table: t}
	version := int64(0)
	query := s.selection("coalesce("+t.version.Quoted+", 0)", p, 2) + t.lock
	if s.err != nil {
		return nil, s.err
	}
	for err = range scan(ctx, db, query, s.args, &version) {
		versions = append(versions, version)
	}
	return versions, err
}

func (t *table) update(ctx context.Context, db session, p pattern, changes []term) (int64, error) {
	s := &statement{table: t}
	var assignments []string
	for _, x := range changes {
		c := s.columnOf(x.key)
		if c == t.version {
			return 0, bad("%s cannot be set: each update raises it", c.Name)
		}
		assignments = append(assignments, c.Quoted+" = "+s.parameter(c, x.value))
	}
	if t.version != nil {
		assignments = append(assignments, t.version.Quoted+" = coalesce("+t.version.Quoted+", 0) + 1")
	}
	return s.exec(ctx, db, "UPDATE "+t.quoted+" SET "+strings.Join(assignments, ", ")+s.where(p))
}
