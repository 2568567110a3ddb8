package capture

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/patterns/views/internal/relation"
)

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
		}
		if err := f(); err != nil {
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
	stored := make([]any, len(r.columns))
	room := r.maxBytes
	for i := range stored {
		first = append(first, &stored[i])
	}
	var text []byte
	return each(ctx, q, query, args, first, func() (err error) {
		text = append(text[:0], '(')
		for i, c := range r.columns {
			if i > 0 {
				text = append(text, ' ')
			}
			if text, err = c.AppendValue(text, stored[i]); err != nil {
				return fmt.Errorf("in the row %.120q: %w", fmt.Sprint(stored), err)
			}
		}
		cells, err := kqml.Parse(string(append(text, ')')))
		if err != nil {
			return fmt.Errorf("a row cannot be sent: %w", err)
		}
		room -= relation.Size(cells)
		if room < 0 {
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
