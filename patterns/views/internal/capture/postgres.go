package capture

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/kqml"
)

// In PostgreSQL the trigger notes whole rows, and the reader deletes what it has read: numbers
// would not do, as transactions commit out of their order. The trigger notes nothing once the
// reader's lease has run out, which bounds the change table. The lease is in a sequence, which
// every snapshot sees alike.
type postgres struct {
	db                       *sql.DB
	configuredName, follower string
	reader

	session   *connection
	names     *strings.Replacer // names fills in the statements.
	signature string
	fromNote  string // fromNote selects the table's columns from a noted row.
}

func newPostgres(db *sql.DB, config Config) *postgres {
	db.SetMaxIdleConns(0) // A connection's advisory lock must end with its use.
	return &postgres{
		db:             db,
		configuredName: config.Table,
		follower:       config.Follower,
		reader:         reader{maxBytes: config.MaxBytes},
	}
}

const (
	findTable = `SELECT format('%I', nspname), format('%I', relname), relname, relkind = 'r' AND NOT relhassubclass AND NOT relrowsecurity
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = coalesce(to_regclass(quote_ident($1)),
			CASE WHEN $1 ~ '^(("[^"]+"|[^." ]+)\.)?("[^"]+"|[^." ]+)$' THEN to_regclass($1) END)`

	// This describes the table's row type, and the enums and composites within it at any depth,
	// which can be altered without a write to the table. Built-in types, below 16384, cannot.
	describeTypes = `WITH RECURSIVE used(type) AS (
			SELECT c.reltype
			UNION
			SELECT part FROM used JOIN pg_type y ON y.oid = used.type, LATERAL (
				VALUES (typelem), (typbasetype)
				UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
				UNION ALL SELECT rngsubtype FROM pg_range WHERE y.oid IN (rngtypid, rngmultitypid)) parts(part)
			WHERE part >= 16384)
		SELECT string_agg(concat_ws(' ',
			(SELECT string_agg(enumlabel, ' ' ORDER BY oid) FROM pg_enum WHERE enumtypid = used.type),
			(SELECT string_agg(concat_ws(' ', attname, atttypid, atttypmod), ' ' ORDER BY attnum) FROM pg_attribute
				WHERE attrelid = (SELECT typrelid FROM pg_type WHERE oid = used.type) AND attnum > 0)), ' ' ORDER BY used.type)
		FROM used`

	// A generated column's expression gets a new identity whenever it is set.
	describeGenerated = `SELECT string_agg(d.oid::text, ' ' ORDER BY adnum)
		FROM pg_attrdef d JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum WHERE adrelid = c.oid AND attgenerated <> ''`

	// The signature changes with TRUNCATE, with the columns and their types, and with the trigger
	// or its function. Without a trigger or a lease there is no row.
	inspectTrigger = `SELECT concat_ws(' ', relfilenode, relhassubclass, relrowsecurity, g.xmin, (SELECT xmin FROM pg_proc WHERE oid = tgfoid),
				(` + describeTypes + `), (` + describeGenerated + `)),
			EXISTS (SELECT FROM {changes}), CASE WHEN last_value < ` + now + ` + 300 THEN setval({'lease'}, ` + now + ` + 600) END
		FROM pg_class c JOIN pg_trigger g ON tgrelid = c.oid AND tgname = '{trigger}' AND tgenabled = 'A', {lease}
		WHERE c.oid = to_regclass({'table'}) AND last_value > ` + now + ` + 30`

	takeNotes = `WITH gone AS (DELETE FROM {changes} RETURNING *),
		own AS MATERIALIZED (SELECT origin, deleted, starts_with(cells, ' ') AS current, cells::{table} AS r
			FROM gone WHERE origin = to_regclass({'table'})) `

	// The last result is the expression of a virtual generated column, and empty for any other.
	listColumns = `SELECT attname, ` + sqldb.PostgresType + `,
			CASE attgenerated WHEN 'v' THEN format('CAST(%s AS %s)', pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod)) ELSE '' END
		FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
		WHERE attrelid = to_regclass({'table'}) AND attnum > 0 AND NOT attisdropped ORDER BY attnum`
)

// claim finds the table and takes its lock, as two readers would each miss what the other read.
func (p *postgres) claim(ctx context.Context) (name string, err error) {
	var schema, table string
	var plain bool
	err = p.session.conn.QueryRowContext(ctx, findTable, p.configuredName).Scan(&schema, &table, &name, &plain)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return "", fmt.Errorf("the database has no table %s", p.configuredName)
	case err != nil:
		return "", err
	case !plain:
		return "", fmt.Errorf("%s is not a plain table: a view, partitions, inheritance and row security are not supported", p.configuredName)
	}
	table = schema + "." + table
	sum := sha256.Sum256([]byte(table + "\x00" + strings.ToLower(p.follower)))
	trigger := fmt.Sprintf("bond_changes_%.6x", sum)
	changes := schema + "." + trigger
	lease := changes + "_lease"
	body := strings.NewReplacer("{changes}", changes, "{lease}", lease).Replace(triggerBody)
	p.names = strings.NewReplacer(
		"{table}", table, "{'table'}", literal(table),
		"{lease}", lease, "{'lease'}", literal(lease),
		"{trigger}", trigger, "{changes}", changes,
		"{'function'}", literal(changes+"()"), "{'body'}", literal(body))
	if err := p.session.lock(ctx, int64(binary.BigEndian.Uint64(sum[:]))); err != nil {
		return "", fmt.Errorf("another source named %s may be following %s: %w", p.follower, p.configuredName, err)
	}
	return name, nil
}

func literal(text string) string { return "E" + quote(strings.ReplaceAll(text, `\`, `\\`), "'") }

type rowQuerier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func (p *postgres) inspect(ctx context.Context, q rowQuerier) (signature string, changed bool, err error) {
	err = q.QueryRowContext(ctx, p.names.Replace(inspectTrigger)).Scan(&signature, &changed, new(any))
	return signature, changed, err
}

// inSnapshot runs f on one snapshot, and with the table's definition held still.
func (p *postgres) inSnapshot(ctx context.Context, f func(tx *sql.Tx, signature string) error) error {
	tx, err := p.session.conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	return finish(tx, err, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, p.names.Replace("LOCK TABLE {table} IN ACCESS SHARE MODE")); err != nil {
			return err
		}
		signature, _, err := p.inspect(ctx, tx)
		if err != nil {
			return err
		}
		return f(tx, signature)
	})
}

// describe lists the columns. A trigger sees a virtual one as NULL, so that is computed from the
// rest of the noted row.
func (p *postgres) describe(ctx context.Context, tx *sql.Tx) error {
	var name, declared, expression string
	var selected []string
	p.columns = nil
	err := each(ctx, tx, p.names.Replace(listColumns), nil, []any{&name, &declared, &expression}, func() error {
		quoted := quote(name, `"`)
		c := &sqldb.Column{Name: name, Quoted: "t." + quoted}
		c.SettlePostgres(declared)
		p.columns = append(p.columns, c)
		if expression == "" {
			expression = "noted." + quoted
		}
		selected = append(selected, expression+" AS "+quoted)
		return nil
	})
	p.fromNote = "SELECT " + strings.Join(selected, ", ") + " FROM (SELECT (own.r).*, own.origin AS tableoid) noted"
	return err
}

func (p *postgres) readWhole(ctx context.Context) (b Batch, err error) {
	p.session, err = openConnection(ctx, p.db)
	if err != nil {
		return b, err
	}
	p.session.inUse.Lock()
	defer p.session.inUse.Unlock()
	table, err := p.claim(ctx)
	if err != nil {
		return b, err
	}
	if err := p.install(ctx); err != nil {
		return b, fmt.Errorf("cannot put a trigger on %s: %w", p.configuredName, err)
	}
	err = p.inSnapshot(ctx, func(tx *sql.Tx, signature string) error {
		p.signature = signature
		if err := p.describe(ctx, tx); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, p.names.Replace("DELETE FROM {changes}")); err != nil {
			return err
		}
		b.Schema = p.schema(table)
		query := "SELECT " + p.selected() + p.names.Replace(" FROM {table} t")
		return p.read(ctx, tx, query, nil, nil, func(cells kqml.Value) { b.Inserted = append(b.Inserted, cells) })
	})
	return b, err
}

func (p *postgres) changes(ctx context.Context, _ bool) (b Batch, ok bool, err error) {
	p.session.inUse.Lock()
	defer p.session.inUse.Unlock()
	signature, changed, err := p.inspect(ctx, p.session.conn)
	if err != nil || !changed {
		return b, signature == p.signature, err
	}
	err = p.inSnapshot(ctx, func(tx *sql.Tx, signature string) (err error) {
		if signature == p.signature {
			b, ok, err = p.readNotes(ctx, tx)
		}
		return err
	})
	return b, ok, err
}

// readNotes reports false if one is of format 1, from a transaction that began before the upgrade.
func (p *postgres) readNotes(ctx context.Context, tx *sql.Tx) (b Batch, ok bool, err error) {
	var deleted, current bool
	var order []kqml.Value
	net := map[kqml.Value]int{} // The notes are in no order, but their sum is exact.
	ok = true
	query := p.names.Replace(takeNotes) + "SELECT own.deleted, own.current, " + p.selected() + " FROM own, LATERAL (" + p.fromNote + ") t"
	err = p.read(ctx, tx, query, nil, []any{&deleted, &current}, func(cells kqml.Value) {
		ok = ok && current
		order = append(order, cells)
		if deleted {
			net[cells]--
		} else {
			net[cells]++
		}
	})
	for _, cells := range order {
		if net[cells] < 0 {
			b.Deleted = append(b.Deleted, cells)
			net[cells]++
		} else if net[cells] > 0 {
			b.Inserted = append(b.Inserted, cells)
			net[cells]--
		}
	}
	return b, ok, err
}

func (p *postgres) release() {
	if p.session != nil {
		p.session.close()
		p.session = nil
	}
}
