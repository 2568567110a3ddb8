package capture

import (
	"context"
	"errors"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
)

// This file gives a PostgreSQL table its trigger.

const (
	now = "extract(epoch FROM clock_timestamp())::bigint"

	// A table that is renamed keeps its trigger, so each note says where it is from. A row's text
	// may start with a space, and that tells these notes from those of format 1.
	triggerBody = `BEGIN -- format 2
		IF (SELECT last_value FROM {lease}) > ` + now + ` THEN
			IF TG_OP <> 'INSERT' THEN INSERT INTO {changes} VALUES (TG_RELID, true, ' ' || OLD::text); END IF;
			IF TG_OP <> 'DELETE' THEN INSERT INTO {changes} VALUES (TG_RELID, false, ' ' || NEW::text); END IF;
		END IF;
		RETURN NULL;
	END`

	// The function runs in the writer's session, so it fixes each setting that could make a row's
	// text read back as another row; format 1 left out lc_monetary. The time zone and bytea_output
	// change only the spelling, and the text never passes through the writer's encoding.
	createFunction = `CREATE OR REPLACE FUNCTION {changes}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
		SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' SET intervalstyle = 'postgres'
		SET extra_float_digits = 3 SET lc_monetary FROM CURRENT AS {'body'}`

	functionIsCurrent = `SELECT EXISTS (SELECT FROM pg_proc WHERE oid = to_regprocedure({'function'}) AND prosrc = {'body'}
		AND 'lc_monetary=' || current_setting('lc_monetary') = ANY (proconfig))`

	// Making the trigger waits for the writers that may have found the lease run out, and later
	// writers wait behind it: hence the short timeout. The lease, which no rollback undoes, comes after.
	createAll = `SET LOCAL lock_timeout = '100ms';
		CREATE UNLOGGED TABLE IF NOT EXISTS {changes} (origin oid NOT NULL, deleted boolean NOT NULL, cells text NOT NULL);
		CREATE SEQUENCE IF NOT EXISTS {lease};
		` + createFunction + `;
		REVOKE ALL ON FUNCTION {changes}() FROM PUBLIC;
		CREATE OR REPLACE TRIGGER {trigger} AFTER INSERT OR UPDATE OR DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION {changes}();
		ALTER TABLE {table} ENABLE ALWAYS TRIGGER {trigger};
		SELECT setval({'lease'}, ` + now + ` + 600)`
)

// install holds up no writer if the trigger has been at work all along.
func (p *postgres) install(ctx context.Context) error {
	if _, _, err := p.inspect(ctx, p.session.conn); err == nil {
		return p.upgrade(ctx)
	}
	for again := false; ; again = true {
		_, err := p.session.conn.ExecContext(ctx, p.names.Replace(createAll))
		outOfTime := again && err != nil && ctx.Err() != nil
		if !isLockTimeout(err) && !outOfTime {
			return err
		}
		if blocking.Sleep(ctx, 400*time.Millisecond) != nil {
			return errors.New("a transaction that has written to it is still open")
		}
	}
}

// upgrade replaces a function of another format under the trigger, which never stops firing.
func (p *postgres) upgrade(ctx context.Context) error {
	var current bool
	err := p.session.conn.QueryRowContext(ctx, p.names.Replace(functionIsCurrent)).Scan(&current)
	if err != nil || current {
		return err
	}
	_, err = p.session.conn.ExecContext(ctx, p.names.Replace(createFunction))
	return err
}
