package database

import (
	"context"
	"fmt"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// This file makes the tables that hold objects, and upgrades them.
//
// Format 1 was written as UTF-8 through a session that had the server's own client_encoding.
// That is right only if both it and the database's encoding are UTF-8, and then, as in SQLite,
// the format stays. Anywhere else it becomes format 2. There the text is what it says in a UTF-8
// database, and any other holds UTF-8 in bytea columns, as an object may have any character.
const (
	firstFormat  = 1
	latestFormat = 2
)

// encodings says what a database has for text. It is all false for SQLite.
type encodings struct {
	narrowServer bool // The database cannot hold every character.
	otherClient  bool // A session that chooses no encoding does not get UTF-8.
}

func readEncodings(ctx context.Context, db session) (e encodings, err error) {
	const query = `SELECT current_setting('server_encoding') NOT IN ('UTF8', 'SQL_ASCII'),
		current_setting('server_encoding') <> 'SQL_ASCII' AND reset_val NOT IN ('UTF8', 'UNICODE', 'SQL_ASCII')
		FROM pg_settings WHERE name = 'client_encoding'`
	_, err = scanLast(ctx, db, query, nil, &e.narrowServer, &e.otherClient)
	return e, err
}

// prepareObjects reports whether the objects' text is held as bytes.
func prepareObjects(ctx context.Context, p pool) (asBytes bool, err error) {
	var e encodings
	err = p.write(ctx, func(ctx context.Context, db session) (err error) {
		if p.dialect == postgres {
			if e, err = readEncodings(ctx, db); err != nil {
				return err
			}
		}
		format, err := readFormat(ctx, p, db)
		switch {
		case err != nil:
			return err
		case format < firstFormat || format > latestFormat:
			return fault.Errorf(object.ErrFailed, "its objects have format %d, from a newer Bond; this one reads up to %d", format, latestFormat)
		case format == firstFormat && (e.narrowServer || e.otherClient):
			return upgradeObjects(ctx, db, e)
		}
		return nil
	})
	return e.narrowServer, err
}

// readFormat makes the tables, in the first format, if there are none.
func readFormat(ctx context.Context, p pool, db session) (format int, err error) {
	if _, err := db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS bond_format (objects INTEGER NOT NULL)"); err != nil {
		return 0, err
	}
	// The lock keeps two executables from both upgrading.
	found, err := scanLast(ctx, db, "SELECT objects FROM bond_format"+p.lock, nil, &format)
	if err != nil || found {
		return format, err
	}
	_, err = db.ExecContext(ctx, fmt.Sprintf(`INSERT INTO bond_format VALUES (%d);
		CREATE TABLE bond_objects (kind TEXT NOT NULL, id TEXT%s NOT NULL, version BIGINT NOT NULL, properties TEXT NOT NULL, PRIMARY KEY (kind, id))`,
		firstFormat, p.byteOrder))
	return firstFormat, err
}

// recoverSent makes a function that gives the UTF-8 from which a text of format 1 came. A text
// that cannot have come through the client's encoding was written by a session that had UTF-8.
const recoverSent = `CREATE FUNCTION bond_sent(stored text, client name) RETURNS bytea LANGUAGE plpgsql AS $$
	BEGIN
		RETURN convert(convert_to(stored, client), 'UTF8', 'UTF8');
	EXCEPTION WHEN untranslatable_character OR character_not_in_repertoire THEN
		RETURN convert_to(stored, 'UTF8');
	END $$`

func upgradeObjects(ctx context.Context, db session, e encodings) error {
	var client string
	if _, err := scanLast(ctx, db, "SELECT quote_literal(reset_val) FROM pg_settings WHERE name = 'client_encoding'", nil, &client); err != nil {
		return err
	}
	alter := func(name string) string {
		sent := "bond_sent(" + name + ", " + client + ")"
		if e.narrowServer {
			return "ALTER " + name + " TYPE bytea USING " + sent
		}
		return "ALTER " + name + ` TYPE text COLLATE "C" USING convert_from(` + sent + ", 'UTF8')"
	}
	_, err := db.ExecContext(ctx, fmt.Sprintf(`%s;
		ALTER TABLE bond_objects %s, %s, %s;
		DROP FUNCTION bond_sent(text, name);
		UPDATE bond_format SET objects = %d`,
		recoverSent, alter("kind"), alter("id"), alter("properties"), latestFormat))
	return err
}
