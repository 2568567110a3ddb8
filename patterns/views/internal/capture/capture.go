// Package capture follows a SQL table that other programs change. Triggers note each change
// in a table of its own, and whatever they cannot vouch for has the table read again.
package capture

import (
	"context"
	"database/sql"
	"time"

	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/patterns/views/internal/relation"
)

// A Batch holds whole transactions, however large, as one snapshot of the database shows them.
// Each row is the list of its cells.
type Batch struct {
	// Schema is not nil if Inserted is the whole table.
	Schema            *relation.Schema
	Deleted, Inserted []kqml.Value

	// After a commit that the triggers may have missed, the copy is compared with the table.
	// Compared counts the comparisons that have ended. The copy has caught up with this poll
	// once that count reaches Needed, in this batch or a later one.
	Compared, Needed int64
}

// An engine is what SQLite and PostgreSQL do differently.
type engine interface {
	// whole installs the triggers if need be, and reads every row.
	readWhole(context.Context) (Batch, error)
	// changes reports false if it cannot tell what they are.
	changes(ctx context.Context, awaited bool) (Batch, bool, error)
	// release ends all that whole has started.
	release()
}

// Config says which table to follow.
type Config struct {
	Address  string // Address is that of a PostgreSQL database, or the path of a SQLite file.
	Table    string
	Follower string // Follower tells this reader of the table from others.

	MaxBytes int           // MaxBytes bounds one read, as [relation.Size] counts it.
	Timeout  time.Duration // Timeout bounds one poll, and one comparison.

	// Wake is nudged when a comparison needs a poll to begin or to end.
	Wake chan<- struct{}
}

// A Table is not safe for concurrent use.
type Table struct {
	db      *sql.DB
	engine  engine
	timeout time.Duration
	current bool // current says that the caller has had every change so far.
}

// Open reads nothing yet.
func Open(config Config) (*Table, error) {
	db, err := sqldb.Open(config.Address, true)
	if err != nil {
		return nil, err
	}
	t := &Table{db: db, timeout: config.Timeout}
	if sqldb.IsPostgres(config.Address) {
		t.engine = newPostgres(db, config)
	} else {
		t.engine = newSQLite(db, config)
	}
	return t, nil
}

// Poll returns what has changed since the last call. The first gives the whole table, and so does
// one after an error or after Forget. With awaited, somebody is waiting for the copy to catch up,
// so a comparison that is needed begins sooner.
func (t *Table) Poll(ctx context.Context, awaited bool) (Batch, error) {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	if t.current {
		b, ok, err := t.engine.changes(ctx, awaited)
		if ok && err == nil {
			return b, nil
		}
		if err != nil && ctx.Err() != nil {
			t.Forget()
			return Batch{}, err
		}
	}
	t.Forget()
	b, err := t.engine.readWhole(ctx)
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
