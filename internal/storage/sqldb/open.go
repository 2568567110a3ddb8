// Package sqldb opens SQLite and PostgreSQL databases, and writes their values in KQML. It
// imports neither driver.
package sqldb

import (
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/core/observe"
)

// Open takes the address of a PostgreSQL server, whose sessions all get the same settings, or
// the path of a SQLite file. With mustExist, a mistyped path makes no file.
func Open(address string, mustExist bool) (_ *sql.DB, err error) {
	defer func() { err = observe.RedactError(err) }() // It may quote the address.
	driver := "sqlite"
	driverPackage := "modernc.org/sqlite"
	if scheme, _, isURL := strings.Cut(address, "://"); IsPostgres(address) {
		driver = "pgx"
		driverPackage = "github.com/jackc/pgx/v5/stdlib"
	} else if isURL {
		return nil, fmt.Errorf("the URL must start with postgres://, not %.20s://, or be the path of a SQLite file", scheme)
	}
	switch {
	case !slices.Contains(sql.Drivers(), driver):
		return nil, fmt.Errorf("the program has no driver for it: import _ %q", driverPackage)
	case IsPostgres(address):
		return openPostgres(driver, address)
	case mustExist:
		_, err = os.Stat(address)
	default:
		err = os.MkdirAll(filepath.Dir(address), 0o700)
	}
	if err == nil {
		address, err = sqliteSource(address)
	}
	if err != nil {
		return nil, err
	}
	return sql.Open(driver, address)
}

// sqliteSource turns on the write-ahead log, without which a long read would hold up every write.
func sqliteSource(path string) (string, error) {
	path, err := filepath.Abs(path)
	source := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: "_txlock=immediate&_pragma=busy_timeout(5000)&_pragma=foreign_keys(1)&_pragma=journal_mode(wal)&_pragma=synchronous(full)"}
	return source.String(), err
}
