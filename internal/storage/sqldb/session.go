package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/bondkqml/bond/internal/core/observe"
)

// sessionSettings are all that decide how PostgreSQL spells a value or reads one. They are
// set once the session has begun, which overrides the server, the database, the role and the URL.
const sessionSettings = `SET client_encoding = 'UTF8';
	SET DateStyle = 'ISO, MDY';
	SET IntervalStyle = 'postgres';
	SET TimeZone = 'UTC';
	SET bytea_output = 'hex';
	SET extra_float_digits = 3;
	SET standard_conforming_strings = on;
	SET quote_all_identifiers = off;
	SET array_nulls = on;
	SET xmloption = 'content'`

// openPostgres returns a pool in which every session has the sessionSettings.
func openPostgres(driverName, address string) (*sql.DB, error) {
	address, err := postgresURL(address)
	if err != nil {
		return nil, err
	}
	// Package sql gives out a registered driver only through a pool, which makes no connection yet.
	unused, err := sql.Open(driverName, address)
	if err != nil {
		return nil, err
	}
	defer unused.Close()
	opener, ok := unused.Driver().(driver.DriverContext)
	if !ok {
		return nil, fmt.Errorf("the driver %s is too old", driverName)
	}
	connector, err := opener.OpenConnector(address)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(settingConnector{connector}), nil
}

type settingConnector struct{ driver.Connector }

func (c settingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, observe.RedactError(err) // It may quote the address.
	}
	err = errors.ErrUnsupported
	if session, ok := conn.(driver.ExecerContext); ok {
		_, err = session.ExecContext(ctx, sessionSettings, nil)
	}
	if err != nil {
		_ = conn.Close() // The first error says more.
		return nil, fmt.Errorf("cannot set up the session: %w", err)
	}
	return conn, nil
}
