package capture

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/bondkqml/bond/internal/sqldb"
	"github.com/bondkqml/bond/kqml"
)

// ring is how many changes SQLite's triggers keep. They prune the rest themselves, so a reader
// never takes the write lock, and the change table is bounded with no reader at all.
const ring = 100_000

// In SQLite the triggers note only keys, as INSERT OR REPLACE deletes without firing any.
type sqlite struct {
	db           *sql.DB
	path, listed string
	file         fs.FileInfo // that the connection has open
	reader

	name    string
	key     []string   // quoted
	uniques [][]string // for each unique index, its columns as conditions on NEW
	recount bool       // some unique index is not among them, as NEW does not tell whom a row would replace

	version, cursor int64
	rows            map[string]kqml.Value // by key
}

func backquote(name string) string { return quote(name, "`") }

func (s *sqlite) changeTable() string { return "bond_changes_" + s.name }

// eachKey joins a format, which gets a key column and its number, over the key.
func (s *sqlite) eachKey(format, separator string) string {
	var parts []string
	for i, column := range s.key {
		parts = append(parts, strings.NewReplacer("{key}", column, "{n}", fmt.Sprint(i)).Replace(format))
	}
	return strings.Join(parts, separator)
}

func (s *sqlite) describe(ctx context.Context, tx *sql.Tx) error {
	var kind, name, declared string
	var withoutRowID bool
	var place int
	err := tx.QueryRowContext(ctx, "SELECT name, type, wr FROM pragma_table_list(?)", s.listed).Scan(&s.name, &kind, &withoutRowID)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return fmt.Errorf("the database has no table %s", s.listed)
	case err != nil:
		return err
	case kind != "table":
		return fmt.Errorf("%s is not a plain table, so no trigger can follow it", s.listed)
	}
	s.columns, s.key = nil, nil
	err = each(ctx, tx, "SELECT name, type, pk FROM pragma_table_xinfo(?) ORDER BY cid", []any{s.name}, []any{&name, &declared, &place}, func() error {
		c := &sqldb.Column{Name: name, Quoted: "t." + backquote(name)}
		c.SettleSQLite(strings.ToLower(declared))
		if s.columns = append(s.columns, c); withoutRowID && place > 0 {
			s.key = append(s.key, backquote(name))
		}
		return nil
	})
	if !withoutRowID {
		s.key = []string{"_rowid_"}
	}
	return errors.Join(err, s.describeUniques(ctx, tx))
}

func (s *sqlite) describeUniques(ctx context.Context, tx *sql.Tx) error {
	var place int
	var column, collation string
	var plain bool
	s.uniques, s.recount = nil, false
	return each(ctx, tx, `SELECT x.seqno, coalesce(x.name, ''), x.coll, NOT EXISTS (
			SELECT 1 FROM pragma_index_xinfo(i.name) y LEFT JOIN pragma_table_xinfo(?1) c ON c.cid = y.cid
			WHERE y.key AND (i.partial OR c.hidden IS NOT 0 OR c."notnull" AND c.dflt_value IS NOT NULL))
		FROM pragma_index_list(?1) i, pragma_index_xinfo(i.name) x WHERE i."unique" AND x.key ORDER BY i.name, x.seqno`,
		[]any{s.name}, []any{&place, &column, &collation, &plain}, func() error {
			if s.recount = s.recount || !plain; plain && place == 0 {
				s.uniques = append(s.uniques, nil)
			}
			if last := len(s.uniques) - 1; plain {
				s.uniques[last] = append(s.uniques[last], fmt.Sprintf("%[1]s = NEW.%[1]s COLLATE %s", backquote(column), backquote(collation)))
			}
			return nil
		})
}

type definition struct{ kind, name, sql string }

// definitions gives what the database should have. One with no SQL should not be there.
func (s *sqlite) definitions() []definition {
	table, changes := backquote(s.name), backquote(s.changeTable())
	note := fmt.Sprintf("INSERT INTO %s (%s) ", changes, s.eachKey("k{n}", ", "))
	before, after := note+"VALUES ("+s.eachKey("OLD.{key}", ", ")+"); ", note+"VALUES ("+s.eachKey("NEW.{key}", ", ")+"); "
	prune := fmt.Sprintf("DELETE FROM %[1]s WHERE seq <= (SELECT max(seq) FROM %[1]s) - %d; ", changes, ring)
	var rivals string
	for _, conditions := range s.uniques {
		rivals += fmt.Sprintf("%sSELECT %s FROM %s WHERE %s; ", note, s.eachKey("{key}", ", "), table, strings.Join(conditions, " AND "))
	}
	all := []definition{{"TABLE", s.changeTable(), fmt.Sprintf("CREATE TABLE %s (seq INTEGER PRIMARY KEY, %s)", changes, s.eachKey("k{n}", ", "))}}
	for _, t := range [][2]string{{"AFTER INSERT", after}, {"AFTER UPDATE", before + after}, {"AFTER DELETE", before}, {"BEFORE INSERT", rivals}, {"BEFORE UPDATE", rivals}} {
		d := definition{kind: "TRIGGER", name: "bond_" + strings.ToLower(strings.ReplaceAll(t[0], " ", "_")) + "_" + s.name}
		if t[1] != "" {
			d.sql = fmt.Sprintf("CREATE TRIGGER %s %s ON %s BEGIN %s%sEND", backquote(d.name), t[0], table, t[1], prune)
		}
		all = append(all, d)
	}
	return all
}

// repairs returns the statements that would give the database its definitions.
func (s *sqlite) repairs(ctx context.Context, tx *sql.Tx) (statements []string, err error) {
	if err := s.describe(ctx, tx); err != nil {
		return nil, err
	}
	for _, d := range s.definitions() {
		var present string
		if err := tx.QueryRowContext(ctx, "SELECT coalesce(max(sql), '') FROM sqlite_schema WHERE name = ? COLLATE NOCASE", d.name).Scan(&present); err != nil {
			return nil, err
		} else if present != d.sql {
			statements = append(statements, fmt.Sprintf("DROP %s IF EXISTS %s; %s", d.kind, backquote(d.name), d.sql))
		}
	}
	return statements, nil
}

func (s *sqlite) within(ctx context.Context, readOnly bool, f func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: readOnly})
	return finish(tx, err, f)
}

// reopen lets go of a file that has been deleted or replaced, and reports whether it did.
func (s *sqlite) reopen() (bool, error) {
	file, err := os.Stat(s.path)
	if err == nil && os.SameFile(file, s.file) {
		return false, nil
	}
	s.db.SetMaxIdleConns(0)
	s.db.SetMaxIdleConns(1)
	s.file = file
	return true, err
}

func (s *sqlite) whole(ctx context.Context) (b Batch, err error) {
	if _, err := s.reopen(); err != nil {
		return b, err
	}
	for readOnly := true; ctx.Err() == nil; readOnly = !readOnly {
		err = s.within(ctx, readOnly, func(tx *sql.Tx) error {
			statements, err := s.repairs(ctx, tx)
			if err == nil && statements == nil && readOnly {
				b, err = s.readAll(ctx, tx)
			} else if err == nil && statements != nil && !readOnly {
				_, err = tx.ExecContext(ctx, strings.Join(statements, "; "))
			}
			return err
		})
		if err != nil || b.Schema != nil {
			return b, err
		}
	}
	return b, ctx.Err()
}

func (s *sqlite) position(ctx context.Context, tx *sql.Tx) (version, first, last int64, err error) {
	err = tx.QueryRowContext(ctx, fmt.Sprintf(`SELECT schema_version, coalesce((SELECT min(seq) FROM %[1]s), 0), coalesce((SELECT max(seq) FROM %[1]s), 0)
		FROM pragma_schema_version`, backquote(s.changeTable()))).Scan(&version, &first, &last)
	return version, first, last, err
}

func (s *sqlite) readAll(ctx context.Context, tx *sql.Tx) (b Batch, err error) {
	if s.version, _, s.cursor, err = s.position(ctx, tx); err != nil {
		return b, err
	}
	var key string
	b.Schema, s.rows = s.schema(s.name), map[string]kqml.Value{}
	query := fmt.Sprintf("SELECT %s, %s FROM %s t", s.eachKey("quote(t.{key})", " || ',' || "), s.selected(), backquote(s.name))
	err = s.read(ctx, tx, query, nil, []any{&key}, func(cells kqml.Value) { s.rows[key], b.Inserted = cells, append(b.Inserted, cells) })
	return b, err
}

// changes cannot tell after any change of the schema, which includes a VACUUM that renumbers rows.
func (s *sqlite) changes(ctx context.Context) (b Batch, ok bool, err error) {
	if replaced, err := s.reopen(); replaced {
		return b, false, err
	}
	err = s.within(ctx, true, func(tx *sql.Tx) error {
		version, first, last, err := s.position(ctx, tx)
		if ok = version == s.version && first <= s.cursor+1 && last >= s.cursor; err != nil || !ok || last == s.cursor {
			return err
		}
		var key string
		var present bool
		query := fmt.Sprintf("SELECT %s, t.%s IS NOT NULL, %s FROM %s c LEFT JOIN %s t ON %s WHERE c.seq > ? ORDER BY c.seq",
			s.eachKey("quote(c.k{n})", " || ',' || "), s.key[0], s.selected(), backquote(s.changeTable()), backquote(s.name),
			s.eachKey("t.{key} = +c.k{n} AND quote(t.{key}) = quote(c.k{n})", " AND "))
		err = s.read(ctx, tx, query, []any{s.cursor}, []any{&key, &present}, func(cells kqml.Value) { s.note(&b, key, present, cells) })
		if s.cursor = last; err == nil && s.recount {
			err = tx.QueryRowContext(ctx, "SELECT count(*) = ? FROM "+backquote(s.name), len(s.rows)).Scan(&ok)
		}
		return err
	})
	return b, ok, err
}

func (s *sqlite) note(b *Batch, key string, present bool, cells kqml.Value) {
	before, known := s.rows[key]
	if present && before == cells {
		return
	}
	if delete(s.rows, key); known {
		b.Deleted = append(b.Deleted, before)
	}
	if present {
		s.rows[key], b.Inserted = cells, append(b.Inserted, cells)
	}
}

func (s *sqlite) release() { s.rows = nil }
