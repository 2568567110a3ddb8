package capture

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/sqldb"
	"github.com/bondkqml/bond/kqml"
)

// In PostgreSQL the trigger notes whole rows, and the reader deletes what it has read: numbers
// would not do, as transactions commit out of their order. The trigger notes nothing once the
// reader's lease has run out, which bounds the change table. The lease is in a sequence, which
// every snapshot sees alike.
type postgres struct {
	db               *sql.DB
	listed, follower string
	reader

	conn      *sql.Conn
	names     *strings.Replacer // fills in the statements below
	signature string
}

const (
	formats = "SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3"
	now     = "extract(epoch FROM clock_timestamp())::bigint"

	findTable = `SELECT format('%I', nspname), format('%I', relname), relname, relkind = 'r' AND NOT relhassubclass AND NOT relrowsecurity
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = coalesce(to_regclass(quote_ident($1)),
			CASE WHEN $1 ~ '^(("[^"]+"|[^." ]+)\.)?("[^"]+"|[^." ]+)$' THEN to_regclass($1) END)`

	// A table that is renamed keeps its trigger, so each note says where it is from.
	triggerBody = `BEGIN
		IF (SELECT last_value FROM {lease}) > ` + now + ` THEN
			IF TG_OP <> 'INSERT' THEN INSERT INTO {changes} VALUES (TG_RELID, true, OLD::text); END IF;
			IF TG_OP <> 'DELETE' THEN INSERT INTO {changes} VALUES (TG_RELID, false, NEW::text); END IF;
		END IF;
		RETURN NULL;
	END`

	// Making the trigger waits for the writers that may have found the lease run out, and later
	// writers wait behind it: hence the short timeout. The lease, which no rollback undoes, comes after.
	install = `SET LOCAL lock_timeout = '100ms';
		CREATE UNLOGGED TABLE IF NOT EXISTS {changes} (origin oid NOT NULL, deleted boolean NOT NULL, cells text NOT NULL);
		CREATE SEQUENCE IF NOT EXISTS {lease};
		CREATE OR REPLACE FUNCTION {changes}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
			SET search_path = pg_catalog, pg_temp ` + formats + ` AS {'body'};
		REVOKE ALL ON FUNCTION {changes}() FROM PUBLIC;
		CREATE OR REPLACE TRIGGER {trigger} AFTER INSERT OR UPDATE OR DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION {changes}();
		ALTER TABLE {table} ENABLE ALWAYS TRIGGER {trigger};
		SELECT setval({'lease'}, ` + now + ` + 600)`

	// The signature changes with TRUNCATE, with the columns, their enums and the trigger. Without a
	// trigger or a lease there is no row.
	survey = `SELECT concat_ws(' ', relfilenode, relhassubclass, relrowsecurity, g.xmin,
			(SELECT md5(string_agg(concat_ws(' ', attname, atttypid, atttypmod, enumlabel), ' ' ORDER BY attnum, e.oid))
				FROM pg_attribute LEFT JOIN pg_type y ON y.oid = atttypid LEFT JOIN pg_enum e ON enumtypid IN (y.oid, typelem, typbasetype)
				WHERE attrelid = c.oid AND attnum > 0)),
			EXISTS (SELECT FROM {changes}), CASE WHEN last_value < ` + now + ` + 300 THEN setval({'lease'}, ` + now + ` + 600) END
		FROM pg_class c JOIN pg_trigger g ON tgrelid = c.oid AND tgname = '{trigger}' AND tgenabled = 'A', {lease}
		WHERE c.oid = to_regclass({'table'}) AND last_value > ` + now + ` + 30`

	takeNotes = `WITH gone AS (DELETE FROM {changes} RETURNING *),
		own AS MATERIALIZED (SELECT deleted, cells::{table} AS r FROM gone WHERE origin = to_regclass({'table'})) `

	listColumns = `SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
		WHERE attrelid = to_regclass({'table'}) AND attnum > 0 AND NOT attisdropped ORDER BY attnum`
)

// connect takes a lock for as long as the connection lasts, as two readers would each miss what the other read.
func (p *postgres) connect(ctx context.Context) (name string, err error) {
	if p.conn, err = p.db.Conn(ctx); err != nil {
		return "", err
	} else if _, err := p.conn.ExecContext(ctx, "SET lock_timeout = '2s'"+strings.ReplaceAll(" "+formats, " SET", "; SET")); err != nil {
		return "", err
	}
	var schema, table string
	var plain bool
	if err := p.conn.QueryRowContext(ctx, findTable, p.listed).Scan(&schema, &table, &name, &plain); errors.Is(err, sql.ErrNoRows) {
		return "", fmt.Errorf("the database has no table %s", p.listed)
	} else if err != nil {
		return "", err
	} else if !plain {
		return "", fmt.Errorf("%s is not a plain table: a view, partitions, inheritance and row security are not supported", p.listed)
	}
	table = schema + "." + table
	sum := sha256.Sum256([]byte(table + "\x00" + strings.ToLower(p.follower)))
	trigger := fmt.Sprintf("bond_changes_%.6x", sum)
	changes := schema + "." + trigger
	body := strings.NewReplacer("{changes}", changes, "{lease}", changes+"_lease").Replace(triggerBody)
	p.names = strings.NewReplacer("{table}", table, "{'table'}", literal(table), "{trigger}", trigger, "{changes}", changes,
		"{lease}", changes+"_lease", "{'lease'}", literal(changes+"_lease"), "{'body'}", literal(body))
	if _, err := p.conn.ExecContext(ctx, "SELECT pg_advisory_lock($1)", int64(binary.BigEndian.Uint64(sum[:]))); err != nil {
		return "", fmt.Errorf("another source named %s may be following %s: %w", p.follower, p.listed, err)
	}
	return name, nil
}

func literal(text string) string { return "E" + quote(strings.ReplaceAll(text, `\`, `\\`), "'") }

type rowQuerier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func (p *postgres) survey(ctx context.Context, q rowQuerier) (signature string, changed bool, err error) {
	err = q.QueryRowContext(ctx, p.names.Replace(survey)).Scan(&signature, &changed, new(any))
	return signature, changed, err
}

// frozen runs f on one snapshot, and with the table's definition held still.
func (p *postgres) frozen(ctx context.Context, f func(tx *sql.Tx, signature string) error) error {
	tx, err := p.conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	return finish(tx, err, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, p.names.Replace("LOCK TABLE {table} IN ACCESS SHARE MODE")); err != nil {
			return err
		}
		signature, _, err := p.survey(ctx, tx)
		if err != nil {
			return err
		}
		return f(tx, signature)
	})
}

// install does nothing, and so holds up no writer, if the trigger has been at work all along.
func (p *postgres) install(ctx context.Context) error {
	if _, _, err := p.survey(ctx, p.conn); err == nil {
		return nil
	}
	const lockNotAvailable = "55P03"
	for again := false; ; again = true {
		_, err := p.conn.ExecContext(ctx, p.names.Replace(install))
		refusal, refused := errors.AsType[stateError](err)
		if locked := refused && refusal.SQLState() == lockNotAvailable || again && err != nil && ctx.Err() != nil; !locked {
			return err
		} else if blocking.Sleep(ctx, 400*time.Millisecond) != nil {
			return errors.New("a transaction that has written to it is still open")
		}
	}
}

type stateError interface {
	error
	SQLState() string
}

func (p *postgres) whole(ctx context.Context) (b Batch, err error) {
	table, err := p.connect(ctx)
	if err != nil {
		return b, err
	} else if err := p.install(ctx); err != nil {
		return b, fmt.Errorf("cannot put a trigger on %s: %w", p.listed, err)
	}
	err = p.frozen(ctx, func(tx *sql.Tx, signature string) error {
		var name, declared string
		p.signature, p.columns = signature, nil
		if err := each(ctx, tx, p.names.Replace(listColumns), nil, []any{&name, &declared}, func() error {
			c := &sqldb.Column{Name: name, Quoted: "t." + quote(name, `"`)}
			c.SettlePostgres(declared)
			p.columns = append(p.columns, c)
			return nil
		}); err != nil {
			return err
		} else if _, err := tx.ExecContext(ctx, p.names.Replace("DELETE FROM {changes}")); err != nil {
			return err
		}
		b.Schema = p.schema(table)
		return p.read(ctx, tx, "SELECT "+p.selected()+p.names.Replace(" FROM {table} t"), nil, nil, func(cells kqml.Value) { b.Inserted = append(b.Inserted, cells) })
	})
	return b, err
}

func (p *postgres) changes(ctx context.Context) (b Batch, ok bool, err error) {
	if signature, changed, err := p.survey(ctx, p.conn); err != nil || !changed {
		return b, signature == p.signature, err
	}
	var deleted bool
	var order []kqml.Value
	net := map[kqml.Value]int{} // the notes are in no order, but their sum is exact
	err = p.frozen(ctx, func(tx *sql.Tx, signature string) error {
		if ok = signature == p.signature; !ok {
			return nil
		}
		query := p.names.Replace(takeNotes) + "SELECT own.deleted, " + p.selected() + " FROM own, LATERAL (SELECT (own.r).*) t"
		return p.read(ctx, tx, query, nil, []any{&deleted}, func(cells kqml.Value) {
			if order = append(order, cells); deleted {
				net[cells]--
			} else {
				net[cells]++
			}
		})
	})
	for _, cells := range order {
		if net[cells] < 0 {
			b.Deleted, net[cells] = append(b.Deleted, cells), net[cells]+1
		} else if net[cells] > 0 {
			b.Inserted, net[cells] = append(b.Inserted, cells), net[cells]-1
		}
	}
	return b, ok, err
}

func (p *postgres) release() {
	if p.conn != nil {
		_ = p.conn.Close() // it may be broken already
		p.conn = nil
	}
}
