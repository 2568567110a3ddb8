package database

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/kqml"
)

// This file has what is peculiar to SQLite's views.

// settleMixed corrects the columns that a view declares as BLOB. SQLite says that of any column
// whose values are not of one type: one that has no type in its table, or a UNION of several.
func (t *table) settleMixed(ctx context.Context, db session) error {
	for _, c := range t.columns {
		c.mixed = c.Form == sqldb.Binary
	}
	if !slices.ContainsFunc(t.columns, func(c *column) bool { return c.mixed }) {
		return nil
	}
	rows, err := db.QueryContext(ctx, "SELECT * FROM "+t.quoted+" LIMIT 0")
	if err != nil {
		return err
	}
	defer rows.Close()
	origins, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	for _, origin := range origins {
		var inTable sqldb.Column
		inTable.SettleSQLite(strings.ToLower(origin.DatabaseTypeName()))
		c := t.byName[sqldb.Canonical(origin.Name())]
		if c != nil && c.mixed && inTable.Form != sqldb.Binary {
			c.Form = sqldb.Untyped
		}
	}
	return rows.Err()
}

// untyped returns the column as one in which each value keeps its own type.
func (c *column) untyped() *column {
	loose := *c
	loose.Form = sqldb.Untyped
	return &loose
}

// spelledAs tests a mixed column for the values that are written as v: text, and perhaps bytes.
func (s *statement) spelledAs(c *column, v kqml.Value) string {
	candidates := s.parameter(c.untyped(), v)
	if data, err := base64.StdEncoding.AppendDecode([]byte{}, []byte(v.Text())); err == nil {
		candidates += ", " + s.placeholder(data)
	}
	return c.Quoted + " IN (" + candidates + ")"
}

// countThroughTriggers runs a change of a view, which SQLite counts as none. It counts the rows
// for which the view's INSTEAD OF triggers have changed anything.
//
// A trigger cannot tell equal rows apart, so its firing for the first may change them all. The
// others then count too, as far as that firing made changes for them.
func (t *table) countThroughTriggers(ctx context.Context, db session, query string, args []any) (int64, error) {
	var before, after, count int64
	var row string
	if _, err := scanLast(ctx, db, "SELECT total_changes()", nil, &before); err != nil {
		return 0, err
	}
	spareChanges := map[[sha256.Size]byte]int64{}
	query += " RETURNING total_changes(), " + t.rowAsText()
	for err := range scan(ctx, db, query, args, &after, &row) {
		if err != nil {
			return 0, err
		}
		digest := sha256.Sum256([]byte(row))
		changes := after - before + spareChanges[digest]
		before = after
		delete(spareChanges, digest)
		if changes > 0 {
			count++
		}
		if changes > 1 {
			spareChanges[digest] = changes - 1
		}
	}
	return count, nil
}

// rowAsText returns an expression that is the same for two rows only if they are equal.
func (t *table) rowAsText() string {
	var literals []string
	for _, c := range t.columns {
		literals = append(literals, "quote("+c.Quoted+")")
	}
	return "concat_ws(',', " + strings.Join(literals, ", ") + ")"
}
