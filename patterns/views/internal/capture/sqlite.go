package capture

import (
	"context"
	"database/sql"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/bondkqml/bond/kqml"
)

// smallTable is the number of rows up to which a comparison costs about as much as a commit.
const smallTable = 1000

// In SQLite the triggers note only keys, as INSERT OR REPLACE deletes without firing any. Some
// changes are not noted at all, such as a blob written in place, so the copy is also compared
// with the table.
type sqlite struct {
	db                   *sql.DB
	path, configuredName string
	timeout              time.Duration
	file                 fs.FileInfo // file is the one that the connections have open.
	reader

	name    string
	key     []string   // key holds the quoted names of the key's columns.
	uniques [][]string // uniques holds, for each unique index, its columns as conditions on NEW.
	// recount says that some unique index is not among them, as NEW does not tell which row it would
	// replace.
	recount bool

	version, cursor int64
	copy            keyedCopy
	commits         *commitWatcher
	comparer        comparer
}

func newSQLite(db *sql.DB, config Config) *sqlite {
	return &sqlite{
		db:             db,
		path:           config.Address,
		configuredName: config.Table,
		timeout:        config.Timeout,
		reader:         reader{maxBytes: config.MaxBytes},
		comparer:       comparer{wake: config.Wake},
	}
}

func (s *sqlite) within(ctx context.Context, readOnly bool, f func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: readOnly})
	return finish(tx, err, f)
}

func (s *sqlite) sameFile() bool {
	file, err := os.Stat(s.path)
	return err == nil && os.SameFile(file, s.file)
}

// reopen lets go of a file that has been deleted or replaced. No connection may be in use.
func (s *sqlite) reopen() (err error) {
	if s.sameFile() {
		return nil
	}
	s.db.SetMaxIdleConns(0)
	s.db.SetMaxIdleConns(2) // One connection is for polls, and one for comparisons.
	s.file, err = os.Stat(s.path)
	return err
}

func (s *sqlite) readWhole(ctx context.Context) (b Batch, err error) {
	if err := s.reopen(); err != nil {
		return b, err
	}
	// The schema may change again between the steps.
	for b.Schema == nil {
		s.release()
		if err := s.install(ctx); err != nil {
			return b, err
		}
		s.commits, err = watchCommits(ctx, s.db, s.changeTable())
		if err != nil {
			return b, err
		}
		err = s.within(ctx, true, func(tx *sql.Tx) error {
			statements, err := s.repairs(ctx, tx)
			if err == nil && statements == nil {
				b, err = s.readAll(ctx, tx)
			}
			return err
		})
		if err != nil {
			return b, err
		}
	}
	return s.counted(b), nil
}

func (s *sqlite) counted(b Batch) Batch {
	b.Compared = s.comparer.ended
	b.Needed = s.comparer.needed
	return b
}

func (s *sqlite) position(ctx context.Context, tx *sql.Tx) (version, first, last int64, err error) {
	err = tx.QueryRowContext(ctx, fmt.Sprintf(`SELECT schema_version, coalesce((SELECT min(seq) FROM %[1]s), 0), coalesce((SELECT max(seq) FROM %[1]s), 0)
		FROM pragma_schema_version`, backquote(s.changeTable()))).Scan(&version, &first, &last)
	return version, first, last, err
}

// scan calls f with each row of the table.
func (s *sqlite) scan(ctx context.Context, tx *sql.Tx, f func(key string, cells kqml.Value)) error {
	var key string
	query := fmt.Sprintf("SELECT %s, %s FROM %s t", s.eachKey("quote(t.{key})", " || ',' || "), s.selected(), backquote(s.name))
	return s.read(ctx, tx, query, nil, []any{&key}, func(cells kqml.Value) { f(key, cells) })
}

func (s *sqlite) readAll(ctx context.Context, tx *sql.Tx) (b Batch, err error) {
	began := time.Now()
	s.version, _, s.cursor, err = s.position(ctx, tx)
	if err != nil {
		return b, err
	}
	b.Schema = s.schema(s.name)
	s.copy = keyedCopy{rows: map[string]kqml.Value{}}
	err = s.scan(ctx, tx, func(key string, cells kqml.Value) { s.copy.set(&b, key, true, cells) })
	s.comparer.restart(began)
	return b, err
}

func (s *sqlite) changes(ctx context.Context, awaited bool) (b Batch, ok bool, err error) {
	if !s.sameFile() || !s.comparer.collect() {
		return b, false, nil
	}
	seen, err := s.commits.look(ctx)
	if err != nil {
		return b, false, err
	}
	if seen != noCommit {
		// If every write to one followed table made syncs wait for a large neighbour to be read,
		// the cost of an update would grow with the tables.
		suspect := seen == unlogged || seen == loggedElsewhere && len(s.copy.rows) <= smallTable
		s.comparer.noteCommit(suspect)
	}
	switch {
	case s.comparer.due(awaited):
		ok, err = s.readNotesAndCompare(ctx, &b)
	case seen == noCommit:
		ok = true
	default:
		err = s.within(ctx, true, func(tx *sql.Tx) (err error) {
			ok, err = s.readNotes(ctx, tx, &b)
			return err
		})
	}
	return s.counted(b), ok, err
}

// readNotes brings the copy up to the transaction's snapshot. It cannot after any change of the
// schema, which includes a VACUUM that renumbers rows, nor if notes have been pruned unread.
func (s *sqlite) readNotes(ctx context.Context, tx *sql.Tx, b *Batch) (ok bool, err error) {
	version, first, last, err := s.position(ctx, tx)
	if err != nil {
		return false, err
	}
	complete := first <= s.cursor+1 && last >= s.cursor
	if version != s.version || !complete {
		return false, nil
	}
	if last == s.cursor {
		return true, nil
	}
	var key string
	var present bool
	query := fmt.Sprintf("SELECT %s, t.%s IS NOT NULL, %s FROM %s c LEFT JOIN %s t ON %s WHERE c.seq > ? ORDER BY c.seq",
		s.eachKey("quote(c.k{n})", " || ',' || "), s.key[0], s.selected(), backquote(s.changeTable()), backquote(s.name),
		s.eachKey("t.{key} = +c.k{n} AND quote(t.{key}) = quote(c.k{n})", " AND "))
	err = s.read(ctx, tx, query, []any{s.cursor}, []any{&key, &present}, func(cells kqml.Value) { s.copy.set(b, key, present, cells) })
	s.cursor = last
	if err != nil || !s.recount {
		return err == nil, err
	}
	err = tx.QueryRowContext(ctx, "SELECT count(*) = ? FROM "+backquote(s.name), len(s.copy.rows)).Scan(&ok)
	return ok, err
}

// readNotesAndCompare hands its transaction on to a comparison, which outlasts the poll. Both see
// one snapshot, so the table and the copy differ there only by what the triggers have missed.
func (s *sqlite) readNotesAndCompare(ctx context.Context, b *Batch) (ok bool, err error) {
	life, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.timeout)
	tx, err := s.db.BeginTx(context.WithoutCancel(ctx), &sql.TxOptions{ReadOnly: true})
	if err != nil {
		cancel()
		return false, err
	}
	ok, err = s.readNotes(ctx, tx, b)
	if !ok || err != nil {
		cancel()
		_ = tx.Rollback() // The transaction has written nothing.
		return false, err
	}
	want := s.copy.sum
	s.comparer.begin(cancel, func() bool {
		var sum checksum
		err := s.scan(life, tx, func(key string, cells kqml.Value) { sum += checksumOf(key, cells) })
		_ = tx.Rollback()                // The transaction has written nothing.
		return err == nil && sum == want // An error that lasts is reported when the table is read again.
	})
	return true, nil
}

func (s *sqlite) release() {
	s.comparer.stop()
	s.copy = keyedCopy{}
	if s.commits != nil {
		s.commits.close()
		s.commits = nil
	}
}
