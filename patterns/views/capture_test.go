package views_test

import (
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/views"
)

// These tests are about changes and values that a source's triggers alone would get wrong.

func (s *site) text(query string) (result string) {
	s.Helper()
	is.OK(s, s.sql.QueryRow(query).Scan(&result))
	return result
}

func (s *site) has(view *object.Shadow, rows ...string) {
	s.Helper()
	is.Equal(s, sorted(s.rows(view)), rows)
}

func TestSyncWaitsForAChangeThatFiredNoTrigger(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	s.exec("CREATE TABLE t (id integer PRIMARY KEY, s text); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
	is.Must(views.HostSource(s.server, views.SourceConfig{Name: "t", URL: s.url, Poll: time.Hour}))
	s.follows(s.view("SELECT * FROM t"), "SELECT * FROM t",
		`CREATE TRIGGER i AFTER INSERT ON t WHEN NEW.s IS NULL BEGIN SELECT RAISE(IGNORE); END;
		CREATE TRIGGER u AFTER UPDATE ON t BEGIN SELECT RAISE(IGNORE); END;
		CREATE TRIGGER d AFTER DELETE ON t BEGIN SELECT RAISE(IGNORE); END`,
		"INSERT INTO t VALUES (3, NULL)", "INSERT INTO t VALUES (4, 'd')", "UPDATE t SET s = iif(id = 1, 'b', 'a') WHERE id < 3", "DELETE FROM t WHERE id = 4")
}

func TestAColumnThatHidesTheRowID(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	s.exec("CREATE TABLE t (_ROWID_ integer, n integer); INSERT INTO t VALUES (1, 1), (1, 1), (NULL, 2)")
	s.serve("t")
	s.follows(s.view("SELECT n FROM t"), "SELECT n FROM t", "INSERT INTO t VALUES (1, 3), (NULL, 4)", "DELETE FROM t WHERE n = 1")
}

func TestGeneratedColumnsAreFollowed(t *testing.T) {
	onBoth(t, func(s *site) {
		kind := "VIRTUAL"
		if s.postgres && s.text("SHOW server_version_num") < "180000" {
			kind = "STORED"
		}
		s.exec(fmt.Sprintf(`CREATE TABLE line (r integer, deleted integer, total integer GENERATED ALWAYS AS (r * deleted) %[1]s,
			label text GENERATED ALWAYS AS ('{table} ' || CAST(coalesce(r, 0) AS text)) %[1]s);
			INSERT INTO line VALUES (50, 3)`, kind))
		s.serve("line")
		const query = "SELECT * FROM line WHERE total > 100"
		view := s.view(query)
		s.follows(view, query, "INSERT INTO line VALUES (60, 4), (1, 1), (NULL, 1)", "UPDATE line SET deleted = 200 WHERE r = 1", "DELETE FROM line WHERE r = 60")
		if s.postgres && kind == "VIRTUAL" {
			s.follows(view, query, "ALTER TABLE line ALTER total SET EXPRESSION AS (r * 1000.4 + sign(tableoid::bigint))", "INSERT INTO line VALUES (2, 2)")
		}
	})
}

func TestTimesAreComparedByInstant(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	s.exec(`CREATE TABLE a (id integer, at datetime, words text); CREATE TABLE b (id integer, at datetime, words text, loose);
		INSERT INTO b VALUES (1, '2026-03-01T07:00:00-05:00', '2026-03-01 12:00', 1772366400), (2, 1772366400.5, NULL, '2026-03-01 12:00:00.50')`)
	s.serve("a", "b")
	byTime := s.view("SELECT a.id, b.id AS other FROM a JOIN b ON a.at = b.at")
	byLoose := s.view("SELECT a.id, b.id AS other FROM a JOIN b ON a.at = b.loose")
	byText := s.view("SELECT a.id FROM a JOIN b ON a.words = b.words")
	later := s.view("SELECT id FROM a WHERE NOT at <= '2026-03-01 13:00+01:00'")
	s.rows(byTime)
	s.exec(`INSERT INTO a VALUES (1, '2026-03-01 12:00', '2026-03-01 12:00'), (2, 1772366400, '2026-03-01T12:00:00Z'), (3, 2461101, NULL),
		(4, '2026-03-01 13:00:00.5 +0100 CET', NULL), (5, 'soon', NULL), (6, 1772366400000, NULL), (7, '2026-03-01T13:00:00+02:00', NULL)`)
	for _, view := range []*object.Shadow{byTime, byLoose} {
		s.has(view, "(:id 1 :other 1)", "(:id 2 :other 1)", "(:id 3 :other 1)", "(:id 4 :other 2)")
	}
	s.has(byText, "(:id 1)")
	s.has(later, "(:id 4)")
}

func TestTheExtremesOfPostgresTypesKeepTheirOrder(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	s.exec(`CREATE TABLE a (id integer, k integer, at timestamptz, day date, f real);
		CREATE TABLE b (id integer, k integer, at timestamptz, day date, f double precision);
		INSERT INTO a SELECT id, 1, at::timestamptz, at::date, f::real FROM (VALUES (1, '-infinity', '-Infinity'), (2, '0401-02-29 BC', '-1'),
			(3, '0044-03-15 BC', '0'), (4, '0001-01-01 BC', '1'), (5, '2026-03-01', '2'), (6, '10000-02-29', 'Infinity'), (7, 'infinity', 'NaN')) v(id, at, f);
		INSERT INTO b SELECT * FROM a`)
	s.serve("a", "b")
	for _, column := range []string{"at", "day", "f"} {
		for _, condition := range []string{"a.c = b.c", "a.k = b.k AND a.c < b.c"} {
			query := "SELECT a.id, b.id AS other FROM a JOIN b ON " + strings.ReplaceAll(condition, ".c", "."+column)
			s.agrees(s.view(query), query, "loading")
		}
	}
}

func TestDomainsAndPrintedTypes(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	s.exec(`CREATE DOMAIN count AS integer; CREATE DOMAIN positive AS count CHECK (VALUE > 0);
		CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE visit AS (moods mood[]);
		CREATE TABLE host (n positive, address inet, last visit, PRIMARY KEY (n) INCLUDE (address))`)
	s.serve("host")
	const query = "SELECT * FROM host WHERE n > 9 AND address = '127.0.0.1'"
	s.follows(s.view(query), query, `INSERT INTO host VALUES (10, '127.0.0.1', '({sad})'), (2, '127.0.0.1', NULL), (11, '127.0.0.1/8', NULL)`,
		"ALTER TYPE mood RENAME VALUE 'sad' TO 'glad'", "ALTER TYPE visit ADD ATTRIBUTE n integer", "DELETE FROM host")
}

func TestNoSessionsSettingsChangeAValue(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	s.exec("CREATE TABLE t (w text, day date, at timestamptz, span interval, b bytea, f double precision, r real, list text[], times timestamptz[])")
	const odd = `SET LOCAL DateStyle = 'SQL, DMY'; SET LOCAL TimeZone = 'Asia/Kolkata'; SET LOCAL IntervalStyle = 'sql_standard';
		SET LOCAL bytea_output = 'escape'; SET LOCAL extra_float_digits = -10; SET LOCAL client_encoding = 'LATIN1';`
	s.url += "&DateStyle=German&TimeZone=Asia/Tokyo&array_nulls=off&client_encoding=LATIN1&extra_float_digits=-3&quote_all_identifiers=on"
	s.serve("t")
	view := s.view("SELECT * FROM t")
	s.rows(view)
	s.exec(`BEGIN; ` + odd + `INSERT INTO t VALUES ('caf' || chr(233), '2026-03-01', '2026-03-01 12:00Z', make_interval(days => -1, hours => -2), '\x00ff',
		0.30000000000000004, 1.2345678, '{NULL}', '{2026-03-01 12:00Z}'); COMMIT`)
	s.has(view, `(:w "café" :day "2026-03-01" :at "2026-03-01T12:00:00Z" :span "-1 days -02:00:00" :b "AP8=" :f 0.30000000000000004`+
		` :r 1.2345678 :list "{NULL}" :times "{\"2026-03-01 12:00:00+00\"}")`)
	s.exec("DELETE FROM t")
	s.has(view)
}

// identity returns the name of the trigger and the key of the lock that the source "line" has.
func (s *site) identity() (trigger string, lock int64) {
	sum := sha256.Sum256([]byte(s.text("SELECT current_schema()") + ".line\x00line"))
	return fmt.Sprintf("bond_changes_%.6x", sum), int64(binary.BigEndian.Uint64(sum[:]))
}

// Each fixture is what a release leaves in a database. A writer is in mid-transaction throughout.
func TestAPostgresTriggerOfEachFormatIsUpgradedInPlace(t *testing.T) {
	t.Parallel()
	for _, fixture := range []string{"testdata/postgres-format-1.sql", "testdata/postgres-format-2.sql"} {
		s := onPostgres(t)
		s.exec(shop)
		trigger, _ := s.identity()
		names := strings.NewReplacer("shop.", s.text("SELECT current_schema()")+".", "bond_changes_0123456789ab", trigger)
		install := func(file string) { s.exec(names.Replace(string(is.Must(os.ReadFile(file))))) }
		const installed = `SELECT string_agg(pg_get_functiondef(tgfoid) || pg_get_triggerdef(oid), '') FROM pg_trigger WHERE tgrelid = 'line'::regclass`
		install(fixture)
		s.exec("INSERT INTO line VALUES (3, 1)")
		open := is.Must(s.sql.Begin())
		is.Must(open.Exec("UPDATE line SET n = 9"))

		s.serve("line")
		view := s.view("SELECT * FROM line")
		s.follows(view, "SELECT * FROM line", "INSERT INTO line VALUES (4, 1)")
		is.Must(open.Exec("DELETE FROM line WHERE part = 2"))
		is.OK(t, open.Commit())
		s.follows(view, "SELECT * FROM line", "DELETE FROM line WHERE part = 1")

		upgraded := s.text(installed)
		install("testdata/postgres-format-2.sql")
		is.Equal(t, upgraded, s.text(installed))
	}
}

// The server's own timeout is cut short here. The test below waits for the real one.
func TestASourceWaitsForTheLockOfASilentSession(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	s.exec(shop)
	_, lock := s.identity()
	silent := is.Must(sql.Open("pgx", s.url+"&idle_session_timeout=3s"))
	defer silent.Close()
	is.Must(silent.Exec("SELECT pg_advisory_lock($1)", lock))
	s.serve("line")
}

func TestTheLockOfADeadMachineIsFreedInHalfAMinute(t *testing.T) {
	if os.Getenv("BOND_THOROUGH") == "" {
		t.Skip("it takes 20 s: set BOND_THOROUGH")
	}
	t.Parallel()
	s := onPostgres(t)
	s.exec(shop)
	server := is.Must(url.Parse(s.url))
	query := server.Query()
	query.Set("sslmode", "disable") // the relay must see the goodbye
	server.RawQuery = query.Encode()
	server.Host = relayWithoutClosing(t, server.Host)
	is.Must(views.HostSource(s.office, views.SourceConfig{Name: "line", URL: server.String()}))
	is.Must(views.HostSource(s.server, views.SourceConfig{Name: "part", URL: s.url, Poll: time.Hour}))
	const sessions = `SELECT string_agg(pid::text, ' ') FROM pg_stat_activity JOIN pg_locks USING (pid)
		WHERE locktype = 'advisory' AND application_name = current_setting('application_name')`
	before := strings.Fields(s.text(sessions))
	is.OK(t, s.office.Close())
	died := time.Now()
	s.serve("line")
	if took := time.Since(died); took < 15*time.Second || took > 30*time.Second {
		t.Errorf("the source started after %v", took)
	}
	after := strings.Fields(s.text(sessions))
	if !slices.Contains(after, before[0]) && !slices.Contains(after, before[1]) {
		t.Error("the source that seldom polls has lost its session too")
	}
}

// relayWithoutClosing returns the address of a relay that falls silent where its client hangs up,
// as a machine that has lost power does.
func relayWithoutClosing(t *testing.T, server string) string {
	listener := is.Must(net.Listen("tcp", "127.0.0.1:0"))
	far := is.Must(net.Dial("tcp", server))
	var pumps sync.WaitGroup
	pumps.Go(func() {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		defer near.Close()
		pumps.Go(func() { _, _ = io.Copy(near, far) })
		const goodbye = "X\x00\x00\x00\x04"
		buffer := make([]byte, 1<<16)
		for {
			n, err := near.Read(buffer)
			if err != nil || string(buffer[:n]) == goodbye {
				return
			}
			_, _ = far.Write(buffer[:n]) // the source sees any failure
		}
	})
	t.Cleanup(func() {
		is.OK(t, errors.Join(listener.Close(), far.Close()))
		pumps.Wait()
	})
	return listener.Addr().String()
}
