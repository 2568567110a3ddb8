// Package capture follows a SQL table that other programs change. Triggers note each change
// in a table of its own, and whatever they cannot vouch for has the table read again.
package capture

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/bondkqml/bond/internal/relation"
	"github.com/bondkqml/bond/internal/sqldb"
	"github.com/bondkqml/bond/kqml"
)

// A Batch takes a copy of the table to a state that the table has had. Each row is the list
// of its cells.
type Batch struct {
	// Schema is not nil if Inserted is the whole table.
	Schema            *relation.Schema
	Deleted, Inserted []kqml.Value
}

// An engine is what SQLite and PostgreSQL do differently.
type engine interface {
	// whole installs the triggers if need be, and reads every row.
	whole(context.Context) (Batch, error)
	// changes reports false if it cannot tell what they are.
	changes(context.Context) (Batch, bool, error)
	release()
}

// A Table is not safe for concurrent use.
type Table struct {
	db      *sql.DB
	engine  engine
	current bool // the caller has had every change so far
}

// Open takes a postgres:// URL or the path of a SQLite file. follower tells this reader of a
// table from others. A read of more than maxBytes, as [relation.Size] counts them, fails.
func Open(address, table, follower string, maxBytes int) (*Table, error) {
	db, err := sqldb.Open(address, true)
	if err != nil {
		return nil, err
	} else if sqldb.IsPostgres(address) {
		db.SetMaxIdleConns(0) // a connection's advisory lock must end with its use
		return &Table{db: db, engine: &postgres{db: db, listed: table, follower: follower, reader: reader{maxBytes: maxBytes}}}, nil
	}
	return &Table{db: db, engine: &sqlite{db: db, path: address, listed: table, reader: reader{maxBytes: maxBytes}}}, nil
}

// Poll returns what has changed since the last call. The first gives the whole table, and so does
// one after an error or after Forget.
func (t *Table) Poll(ctx context.Context) (Batch, error) {
	if t.current {
		if b, ok, err := t.engine.changes(ctx); ok && err == nil {
			return b, nil
		} else if err != nil && ctx.Err() != nil {
			t.Forget()
			return b, err
		}
	}
	t.Forget()
	b, err := t.engine.whole(ctx)
	t.current = err == nil
	return b, err
}

// Forget is for a caller whose copy has gone wrong.
func (t *Table) Forget() {
	t.current = false
	t.engine.release()
}

// Close leaves the triggers in place.
func (t *Table) Close() error {
	t.Forget()
	return t.db.Close()
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// each scans every row of a query through the pointers, and then calls f.
func each(ctx context.Context, q querier, query string, args, into []any, f func() error) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		} else if err := f(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// A reader turns a table's rows into KQML.
type reader struct {
	maxBytes int
	columns  []*sqldb.Column
}

func (r *reader) schema(table string) *relation.Schema {
	s := &relation.Schema{Table: table}
	for _, c := range r.columns {
		s.Columns = append(s.Columns, relation.Column{Name: c.Name, Form: c.Form})
	}
	return s
}

func (r *reader) selected() string {
	var all []string
	for _, c := range r.columns {
		all = append(all, c.Read)
	}
	return strings.Join(all, ", ")
}

// read runs a query that selects something for each of the pointers, and then the columns.
func (r *reader) read(ctx context.Context, q querier, query string, args, first []any, f func(cells kqml.Value)) error {
	stored, room := make([]any, len(r.columns)), r.maxBytes
	for i := range stored {
		first = append(first, &stored[i])
	}
	var text []byte
	return each(ctx, q, query, args, first, func() (err error) {
		text = append(text[:0], '(')
		for i, c := range r.columns {
			if text, err = c.AppendValue(append(text, " "[:min(i, 1)]...), stored[i]); err != nil {
				return fmt.Errorf("in the row %.120q: %w", fmt.Sprint(stored), err)
			}
		}
		cells, err := kqml.Parse(string(append(text, ')')))
		if room -= relation.Size(cells); err != nil {
			return fmt.Errorf("a row cannot be sent: %w", err)
		} else if room < 0 {
			return fmt.Errorf("the table is too large: the limit is %d bytes", r.maxBytes)
		}
		f(cells)
		return nil
	})
}

func quote(name, mark string) string { return mark + strings.ReplaceAll(name, mark, mark+mark) + mark }

// finish runs f in a transaction that has just begun, or has failed to.
func finish(tx *sql.Tx, err error, f func(*sql.Tx) error) error {
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // a connection that cannot is closed, which does the same
	if err := f(tx); err != nil {
		return err
	}
	return tx.Commit()
}
