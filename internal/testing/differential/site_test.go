package differential_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"modernc.org/sqlite"

	"github.com/bondkqml/bond/internal/testing/is"
)

// A site is a database as the test reaches it, with plain SQL.
type site struct {
	postgres bool
	version  int // PostgreSQL's major one
	encoding string
	url      string // for Bond

	writer *sql.Conn // has random settings
	oracle *sql.Conn // has plain settings, and gives the database's own answers
}

// exec runs statements that must succeed, and notes them.
func (tr *trial) exec(conn *sql.Conn, statements string) {
	tr.Helper()
	tr.note("%s;", statements)
	is.OK(tr, is.Err(conn.ExecContext(tr.Context(), statements)))
}

func init() {
	// SQLite's own BINARY would go by the bytes of UTF-16, in a file that has that encoding.
	sqlite.MustRegisterCollationUtf8("utf8", strings.Compare)
}

func (tr *trial) openSQLite() {
	tr.url = filepath.Join(tr.TempDir(), "trial.db")
	tr.encoding = pick(tr, "UTF-8", "UTF-8", "UTF-16le", "UTF-16be")
	tr.types = sqliteTypes(tr.encoding)

	db, err := sql.Open("sqlite", "file:"+url.PathEscape(tr.url)+"?_pragma=busy_timeout(30000)&_pragma=synchronous(off)")
	is.OK(tr, err)
	tr.Cleanup(func() { is.OK(tr, db.Close()) })
	tr.writer, err = db.Conn(tr.Context())
	is.OK(tr, err)
	tr.Cleanup(func() { is.OK(tr, tr.writer.Close()) })
	tr.oracle = tr.writer // no setting of SQLite's changes an answer

	tr.exec(tr.writer, fmt.Sprintf("PRAGMA encoding = '%s'; PRAGMA journal_mode = wal; PRAGMA recursive_triggers = %v", tr.encoding, tr.oneIn(2)))
}

// A postgresServer lends each trial a database to itself. They are used again, as making one is slow.
type postgresServer struct {
	address *url.URL
	prefix  string
	admin   *sql.DB

	mu   sync.Mutex
	all  []*postgresDatabase
	idle map[string][]*postgresDatabase // by encoding
}

type postgresDatabase struct {
	name           string
	pool           *sql.DB
	writer, oracle *sql.Conn
}

func newPostgresServer(t *testing.T) *postgresServer {
	address, name := is.Postgres(t)
	s := &postgresServer{
		address: is.Must(url.Parse(address)),
		prefix:  name,
		admin:   is.Must(sql.Open("pgx", address)),
		idle:    map[string][]*postgresDatabase{},
	}
	t.Cleanup(func() {
		for _, d := range s.all {
			is.OK(t, errors.Join(d.writer.Close(), d.oracle.Close(), d.pool.Close()))
			is.OK(t, is.Err(s.admin.Exec("DROP DATABASE "+d.name+" WITH (FORCE)")))
		}
		is.OK(t, s.admin.Close())
	})
	return s
}

// urlOf gives the URL of a database, for a session with the given settings.
func (s *postgresServer) urlOf(database string, settings []setting) string {
	query := s.address.Query()
	query.Set("search_path", "trial")
	for _, each := range settings {
		query.Set(each.name, each.value)
	}
	address := *s.address
	address.Path = "/" + database
	address.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	return address.String()
}

func (s *postgresServer) borrow(ctx context.Context, encoding string) (*postgresDatabase, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if idle := s.idle[encoding]; len(idle) > 0 {
		s.idle[encoding] = idle[1:]
		return idle[0], nil
	}
	d := &postgresDatabase{name: fmt.Sprintf("%s_%d", s.prefix, len(s.all))}
	_, err := s.admin.ExecContext(ctx, fmt.Sprintf("CREATE DATABASE %s TEMPLATE template0 ENCODING '%s' LOCALE 'C'", d.name, encoding))
	if err != nil {
		return nil, err
	}
	if d.pool, err = sql.Open("pgx", s.urlOf(d.name, plainSettings)); err != nil {
		return nil, err
	}
	if d.writer, err = d.pool.Conn(ctx); err != nil {
		return nil, err
	}
	if d.oracle, err = d.pool.Conn(ctx); err != nil {
		return nil, err
	}
	s.all = append(s.all, d)
	return d, nil
}

func (s *postgresServer) giveBack(d *postgresDatabase, encoding string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle[encoding] = append(s.idle[encoding], d)
}

func (s *postgresServer) open(tr *trial) {
	tr.postgres = true
	tr.encoding = pick(tr, "UTF8", "UTF8", "LATIN1", "WIN1252")
	tr.types = postgresTypes(tr.encoding)

	d, err := s.borrow(tr.Context(), tr.encoding)
	is.OK(tr, err)
	tr.Cleanup(func() {
		if tr.Failed() { // it may have left a transaction open
			is.OK(tr, is.Err(d.writer.ExecContext(context.Background(), "ROLLBACK")))
			is.OK(tr, is.Err(d.oracle.ExecContext(context.Background(), "ROLLBACK")))
		}
		s.giveBack(d, tr.encoding)
	})
	tr.writer = d.writer
	tr.oracle = d.oracle
	is.OK(tr, tr.oracle.QueryRowContext(tr.Context(), "SELECT current_setting('server_version_num')::int / 10000").Scan(&tr.version))
	tr.note("-- PostgreSQL %d, with the encoding %s.", tr.version, tr.encoding)
	tr.exec(tr.oracle, "DROP SCHEMA IF EXISTS trial CASCADE; CREATE SCHEMA trial; CREATE TYPE mood AS ENUM ('sad', 'fine', 'épaté')")

	ofDatabase := "ALTER DATABASE " + d.name + " RESET ALL"
	for _, each := range tr.drawSettings(printingSettings, readingSettings(tr.encoding)) {
		ofDatabase += fmt.Sprintf("; ALTER DATABASE %s SET %s = '%s'", d.name, each.name, each.value)
	}
	tr.exec(tr.oracle, ofDatabase)

	ofWriter := "RESET ALL"
	for _, each := range tr.drawSettings(printingSettings) {
		ofWriter += fmt.Sprintf("; SET %s = '%s'", each.name, each.value)
	}
	tr.exec(tr.writer, ofWriter)

	var ofURL []setting
	if tr.oneIn(3) {
		ofURL = tr.drawSettings(printingSettings, readingSettings(tr.encoding))
	}
	tr.note("-- Bond's URL sets %v.", ofURL)
	tr.url = s.urlOf(d.name, ofURL)
}

type setting struct{ name, value string }

type settingChoice struct {
	name   string
	values []string
}

var (
	// plainSettings are those of the test's own connections. The last is the driver's, which
	// must not keep statements, as the tables come and go.
	plainSettings = []setting{
		{"client_encoding", "UTF8"}, {"DateStyle", "ISO"}, {"TimeZone", "UTC"}, {"IntervalStyle", "postgres"},
		{"bytea_output", "hex"}, {"extra_float_digits", "3"}, {"standard_conforming_strings", "on"},
		{"default_query_exec_mode", "exec"},
	}

	printingSettings = []settingChoice{
		{"DateStyle", []string{"SQL, DMY", "German", "Postgres, MDY", "ISO, YMD"}},
		{"TimeZone", []string{"Asia/Kolkata", "America/St_Johns", "Pacific/Kiritimati", "Europe/Amsterdam"}},
		{"IntervalStyle", []string{"sql_standard", "iso_8601", "postgres_verbose"}},
		{"bytea_output", []string{"escape"}},
		{"extra_float_digits", []string{"0", "-5"}},
	}
)

// readingSettings would change the meaning of the writer's own statements, so only Bond gets them.
func readingSettings(encoding string) []settingChoice {
	narrow := "LATIN1"
	if encoding == "WIN1252" { // the server cannot convert between the two
		narrow = encoding
	}
	return []settingChoice{
		{"client_encoding", []string{narrow, "SQL_ASCII"}},
		{"standard_conforming_strings", []string{"off"}},
		{"array_nulls", []string{"off"}},
	}
}

func (tr *trial) drawSettings(groups ...[]settingChoice) []setting {
	var drawn []setting
	for _, group := range groups {
		for _, choice := range group {
			if tr.oneIn(2) {
				drawn = append(drawn, setting{choice.name, pick(tr, choice.values...)})
			}
		}
	}
	return drawn
}
