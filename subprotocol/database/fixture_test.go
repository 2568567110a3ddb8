package database_test

import (
	"database/sql"
	"errors"
	"log/slog"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/database"
)

func TestMain(m *testing.M) {
	is.Patient(4)
	goleak.VerifyTestMain(m)
}

// schema is for PostgreSQL. sqliteTypes makes SQLite's of it.
const schema = `
	CREATE TABLE supplier (id bigint PRIMARY KEY, name text NOT NULL UNIQUE);
	CREATE TABLE part (id serial PRIMARY KEY, name text NOT NULL, unit_price numeric(10,2) CHECK (unit_price >= 0),
		stock integer, reorder integer, revision integer, supplier bigint REFERENCES supplier DEFERRABLE INITIALLY DEFERRED);
	CREATE TABLE sample (id integer PRIMARY KEY, big bigint, exact numeric, ratio double precision, flag boolean,
		words text, data bytea, at timestamptz, naive timestamp, day date);
	CREATE TABLE "Order Log" ("select" text, "Total ""Due""x" integer);
	CREATE TABLE secret (word text);
	INSERT INTO secret VALUES ('swordfish')`

var sqliteTypes = strings.NewReplacer("serial", "integer", "bytea", "blob")

// A site is a database, an executable that serves it, and another that asks over TCP.
type site struct {
	*testing.T
	postgres bool
	sql      *sql.DB // behind Bond's back
	config   database.Config
	limits   object.Limits

	server *object.Executable
	db     *object.Shadow
}

// onBoth runs a test on SQLite and, with $BOND_POSTGRES, on a schema of its own there.
func onBoth(t *testing.T, test func(*site)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(onSQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(onPostgres(t)) })
}

func onSQLite(t *testing.T) *site {
	path := filepath.Join(t.TempDir(), "shop 100%.db")
	return newSite(t, "sqlite", "file:"+url.PathEscape(path)+"?_pragma=busy_timeout(10000)", path, sqliteTypes.Replace(schema))
}

func onPostgres(t *testing.T) *site {
	address, name := is.Postgres(t)
	s := newSite(t, "pgx", address, address, "CREATE SCHEMA "+name+";"+schema)
	t.Cleanup(func() { s.exec("DROP SCHEMA " + name + " CASCADE") })
	return s
}

func newSite(t *testing.T, driver, source, url, schema string) *site {
	s := &site{T: t, postgres: driver == "pgx", sql: is.Must(sql.Open(driver, source)), config: database.Config{
		Name: "db", URL: url, Tables: []string{"supplier", "part", "sample", "Order Log"}, Versions: map[string]string{"part": "revision"}, Objects: []string{"person"},
	}}
	t.Cleanup(func() { _ = s.sql.Close() })
	s.exec(schema)
	return s
}

func (s *site) exec(query string, args ...any) {
	s.Helper()
	is.OK(s, is.Err(s.sql.Exec(query, args...)))
}

func (s *site) count(table string) (n int) {
	s.Helper()
	is.OK(s, s.sql.QueryRow("SELECT count(*) FROM "+table).Scan(&n))
	return n
}

func start(t *testing.T, config object.Config) *object.Executable {
	config.Logger = slog.New(slog.DiscardHandler)
	exe := is.Must(object.Start(config))
	t.Cleanup(func() { is.OK(t, exe.Close()) })
	return exe
}

func (s *site) serve() *site {
	s.Helper()
	s.server = start(s.T, object.Config{Listen: []string{"tcp://127.0.0.1:0"}, Limits: s.limits})
	is.OK(s, is.Err(database.Host(s.server, s.config)))
	s.db = is.Must(start(s.T, object.Config{Connect: s.server.URLs()}).Find(s.Context(), "db"))
	return s
}

// ask returns the content of the answer, or a failure's code and comment.
func (s *site) ask(verb, content string) string {
	reply, err := s.db.Ask(s.Context(), kqml.NewMessage(verb, kqml.MustParse(content)))
	if failure, ok := errors.AsType[*object.Error](err); ok {
		return string(failure.Code) + ": " + failure.Comment
	}
	is.OK(s, err)
	return reply.Content().String()
}

// play takes lines of the form VERB CONTENT => ANSWER. An answer that ends in ... is a beginning.
func (s *site) play(script string) {
	s.Helper()
	for line := range strings.Lines(strings.TrimSpace(script)) {
		question, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		verb, content, _ := strings.Cut(question, " ")
		got := s.ask(verb, content)
		if start, open := strings.CutSuffix(want, "..."); got != want && (!open || !strings.HasPrefix(got, start)) {
			s.Errorf("%s\n got %s\nwant %s", question, got, want)
		}
	}
}
