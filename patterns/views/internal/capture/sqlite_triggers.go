package capture

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/storage/sqldb"
)

// This file describes a SQLite table, and gives it its triggers.

// keptChanges is how many changes SQLite's triggers keep. They prune the rest themselves, so a reader
// never takes the write lock, and the change table is bounded with no reader at all.
const keptChanges = 100_000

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
	err := tx.QueryRowContext(ctx, "SELECT name, type, wr FROM pragma_table_list(?)", s.configuredName).Scan(&s.name, &kind, &withoutRowID)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return fmt.Errorf("the database has no table %s", s.configuredName)
	case err != nil:
		return err
	case kind != "table":
		return fmt.Errorf("%s is not a plain table, so no trigger can follow it", s.configuredName)
	}
	s.columns = nil
	s.key = nil
	err = each(ctx, tx, "SELECT name, type, pk FROM pragma_table_xinfo(?) ORDER BY cid", []any{s.name}, []any{&name, &declared, &place}, func() error {
		c := &sqldb.Column{Name: name, Quoted: "t." + backquote(name)}
		c.SettleSQLite(strings.ToLower(declared))
		s.columns = append(s.columns, c)
		if withoutRowID && place > 0 {
			s.key = append(s.key, backquote(name))
		}
		return nil
	})
	if err == nil && !withoutRowID {
		s.key, err = s.rowID()
	}
	return errors.Join(err, s.describeUniques(ctx, tx))
}

// rowID returns a name of the row's number that no column has taken.
func (s *sqlite) rowID() (key []string, err error) {
	for _, name := range []string{"_rowid_", "rowid", "oid"} {
		taken := slices.ContainsFunc(s.columns, func(c *sqldb.Column) bool { return strings.EqualFold(c.Name, name) })
		if !taken {
			return []string{name}, nil
		}
	}
	return nil, fmt.Errorf("%s has columns called _rowid_, rowid and oid, so no trigger can tell its rows apart", s.configuredName)
}

func (s *sqlite) describeUniques(ctx context.Context, tx *sql.Tx) error {
	var place int
	var column, collation string
	var plain bool
	s.uniques = nil
	s.recount = false
	return each(ctx, tx, `SELECT x.seqno, coalesce(x.name, ''), x.coll, NOT EXISTS (
			SELECT 1 FROM pragma_index_xinfo(i.name) y LEFT JOIN pragma_table_xinfo(?1) c ON c.cid = y.cid
			WHERE y.key AND (i.partial OR c.hidden IS NOT 0 OR c."notnull" AND c.dflt_value IS NOT NULL))
		FROM pragma_index_list(?1) i, pragma_index_xinfo(i.name) x WHERE i."unique" AND x.key ORDER BY i.name, x.seqno`,
		[]any{s.name}, []any{&place, &column, &collation, &plain}, func() error {
			s.recount = s.recount || !plain
			if plain && place == 0 {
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
	table := backquote(s.name)
	changes := backquote(s.changeTable())
	note := fmt.Sprintf("INSERT INTO %s (%s) ", changes, s.eachKey("k{n}", ", "))
	before := note + "VALUES (" + s.eachKey("OLD.{key}", ", ") + "); "
	after := note + "VALUES (" + s.eachKey("NEW.{key}", ", ") + "); "
	prune := fmt.Sprintf("DELETE FROM %[1]s WHERE seq <= (SELECT max(seq) FROM %[1]s) - %d; ", changes, keptChanges)
	var rivals string
	for _, conditions := range s.uniques {
		rivals += fmt.Sprintf("%sSELECT %s FROM %s WHERE %s; ", note, s.eachKey("{key}", ", "), table, strings.Join(conditions, " AND "))
	}
	all := []definition{{
		kind: "TABLE",
		name: s.changeTable(),
		sql:  fmt.Sprintf("CREATE TABLE %s (seq INTEGER PRIMARY KEY, %s)", changes, s.eachKey("k{n}", ", ")),
	}}
	triggers := []struct{ event, body string }{
		{"AFTER INSERT", after},
		{"AFTER UPDATE", before + after},
		{"AFTER DELETE", before},
		{"BEFORE INSERT", rivals},
		{"BEFORE UPDATE", rivals},
	}
	for _, t := range triggers {
		event := strings.ToLower(strings.ReplaceAll(t.event, " ", "_"))
		d := definition{kind: "TRIGGER", name: "bond_" + event + "_" + s.name}
		if t.body != "" {
			d.sql = fmt.Sprintf("CREATE TRIGGER %s %s ON %s BEGIN %s%sEND", backquote(d.name), t.event, table, t.body, prune)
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
		const query = "SELECT coalesce(max(sql), '') FROM sqlite_schema WHERE name = ? COLLATE NOCASE"
		if err := tx.QueryRowContext(ctx, query, d.name).Scan(&present); err != nil {
			return nil, err
		}
		if present != d.sql {
			statements = append(statements, fmt.Sprintf("DROP %s IF EXISTS %s; %s", d.kind, backquote(d.name), d.sql))
		}
	}
	return statements, nil
}

// install takes the write lock only if something is missing.
func (s *sqlite) install(ctx context.Context) error {
	var statements []string
	err := s.within(ctx, true, func(tx *sql.Tx) (err error) {
		statements, err = s.repairs(ctx, tx)
		return err
	})
	if err != nil || statements == nil {
		return err
	}
	return s.within(ctx, false, func(tx *sql.Tx) error {
		statements, err := s.repairs(ctx, tx) // Another source may have been quicker.
		if err != nil || statements == nil {
			return err
		}
		_, err = tx.ExecContext(ctx, strings.Join(statements, "; "))
		return err
	})
}
