package capture

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
)

// An activity is what has been committed to a SQLite file between two looks at it.
type activity int

const (
	noCommit        activity = iota
	loggedHere               // This table's triggers have noted a change.
	loggedElsewhere          // Only the triggers of another table have noted one.
	unlogged                 // There was a commit, and no trigger noted anything.
)

// A commitWatcher sees every commit to a SQLite file, whether or not it fires a trigger. It keeps
// a connection to itself, as each connection has its own data_version.
type commitWatcher struct {
	conn  *sql.Conn
	query string
	last  counters
}

type counters struct {
	dataVersion int64
	ownLog      int64 // ownLog is the number of this table's last note.
	allLogs     int64 // allLogs is the sum of those of all followed tables.
}

const listChangeTables = `SELECT name FROM sqlite_schema
	WHERE type = 'table' AND name GLOB 'bond_changes_*' AND instr(sql, '(seq INTEGER PRIMARY KEY, k0')`

// watchCommits must come before the table is read, so that no commit falls between the two.
func watchCommits(ctx context.Context, db *sql.DB, changeTable string) (*commitWatcher, error) {
	lastNote := func(table string) string {
		return fmt.Sprintf("(SELECT coalesce(max(seq), 0) FROM %s)", backquote(table))
	}
	var name string
	lastNotes := []string{"(0)"}
	err := each(ctx, db, listChangeTables, nil, []any{&name}, func() error {
		lastNotes = append(lastNotes, "("+lastNote(name)+")")
		return nil
	})
	if err != nil {
		return nil, err
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	query := fmt.Sprintf("SELECT data_version, %s, (SELECT sum(column1) FROM (VALUES %s)) FROM pragma_data_version",
		lastNote(changeTable), strings.Join(lastNotes, ", "))
	w := &commitWatcher{conn: conn, query: query}
	if _, err := w.look(ctx); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

// look says what has happened since the last look.
func (w *commitWatcher) look(ctx context.Context) (activity, error) {
	var present counters
	err := w.conn.QueryRowContext(ctx, w.query).Scan(&present.dataVersion, &present.ownLog, &present.allLogs)
	if err != nil {
		return noCommit, err
	}
	before := w.last
	w.last = present
	switch {
	case present.ownLog != before.ownLog:
		return loggedHere, nil
	case present.allLogs != before.allLogs:
		return loggedElsewhere, nil
	case present.dataVersion != before.dataVersion:
		return unlogged, nil
	}
	return noCommit, nil
}

func (w *commitWatcher) close() {
	_ = w.conn.Close() // The connection may be broken already.
}
