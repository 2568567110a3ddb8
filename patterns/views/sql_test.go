package views_test

import (
	"database/sql"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/views"
)

// A site is a database that the test changes with plain SQL, its sources, and views of them over TCP.
type site struct {
	*testing.T
	postgres       bool
	url            string
	sql            *sql.DB
	server, office *object.Executable
	views          int
}

func onBoth(t *testing.T, test func(*site)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(onSQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(onPostgres(t)) })
}

func onSQLite(t *testing.T) *site {
	path := filepath.Join(t.TempDir(), "shop.db")
	return newSite(t, "sqlite", "file:"+url.PathEscape(path)+"?_pragma=busy_timeout(10000)&_pragma=synchronous(off)", path)
}

func onPostgres(t *testing.T) *site {
	address, name := is.Postgres(t)
	s := newSite(t, "pgx", address, address)
	s.exec("CREATE SCHEMA " + name)
	t.Cleanup(func() {
		is.OK(t, s.server.Close())
		s.exec("DROP SCHEMA " + name + " CASCADE")
	})
	return s
}

func newSite(t *testing.T, driver, source, url string) *site {
	s := &site{T: t, postgres: driver == "pgx", url: url, sql: is.Must(sql.Open(driver, source))}
	s.server = is.Must(object.Start(object.Config{Listen: []string{"tcp://127.0.0.1:0"}, Logger: quiet}))
	s.office = is.Must(object.Start(object.Config{Connect: s.server.URLs(), Logger: quiet}))
	t.Cleanup(func() { is.OK(t, errors.Join(s.office.Close(), s.server.Close(), s.sql.Close())) })
	return s
}

func (s *site) exec(statements string) {
	s.Helper()
	is.OK(s, is.Err(s.sql.Exec(statements)))
}

func (s *site) serve(tables ...string) {
	for _, table := range tables {
		is.Must(views.HostSource(s.server, views.SourceConfig{Name: table, URL: s.url, Poll: 5 * time.Millisecond}))
	}
}

func (s *site) view(query string) *object.Shadow {
	s.views++
	return is.Must(views.Host(s.office, views.Config{Name: fmt.Sprint("v", s.views), Query: query, Dwell: -1})).Shadow()
}

func (s *site) rows(view *object.Shadow) []kqml.Value {
	is.Must(views.Sync.Call(s.Context(), view, struct{}{}))
	return is.Must(views.Read.Call(s.Context(), view, struct{}{})).Rows
}

// agrees compares a view with what the database itself makes of the query.
func (s *site) agrees(view *object.Shadow, query, after string) {
	s.Helper()
	var got, want []string
	for _, row := range s.rows(view) {
		var cells []string
		for _, cell := range row.Params() {
			cells = append(cells, cell.Text())
		}
		got = append(got, strings.Join(cells, "|"))
	}
	rows := is.Must(s.sql.Query(query))
	defer rows.Close()
	for width := len(is.Must(rows.Columns())); rows.Next(); {
		cells, into := make([]string, width), make([]any, width)
		for i := range into {
			into[i] = &sql.NullString{}
		}
		is.OK(s, rows.Scan(into...))
		for i, cell := range into {
			cells[i] = "nil"
			if cell.(*sql.NullString).Valid {
				cells[i] = cell.(*sql.NullString).String
			}
		}
		want = append(want, strings.Join(cells, "|"))
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		s.Fatalf("after %s, %s\n got %q\nwant %q", after, query, got, want)
	}
}

func (s *site) follows(view *object.Shadow, query string, statements ...string) {
	s.Helper()
	s.agrees(view, query, "loading")
	for _, statement := range statements {
		s.exec(statement)
		s.agrees(view, query, statement)
	}
}

const (
	shop = `CREATE TABLE part (id integer PRIMARY KEY, name text UNIQUE, "Unit Price" integer); CREATE TABLE line (part integer, n integer);
		INSERT INTO part VALUES (1, 'bolt', 3), (2, 'nut', 1); INSERT INTO line VALUES (1, 5), (1, 5), (2, NULL)`
	lines = `SELECT name, "Unit Price" AS price, n FROM part JOIN line ON part.id = line.part`
)

func TestASourceSeesWhatPlainSQLDoes(t *testing.T) {
	onBoth(t, func(s *site) {
		s.exec(shop)
		s.serve("part", "line")
		view := s.view(lines)
		s.follows(view, lines,
			`INSERT INTO part VALUES (3, 'a "(wing)" nut\''; --', 2); INSERT INTO line VALUES (3, 1), (3, 1), (9, 1)`,
			`UPDATE line SET n = n + 1`, `UPDATE part SET id = 9 WHERE id = 1`, `DELETE FROM line WHERE part = 3`,
			`BEGIN; DELETE FROM part; ROLLBACK`, `BEGIN; INSERT INTO line VALUES (2, 7); DELETE FROM line WHERE n = 7; COMMIT`,
			`INSERT INTO part VALUES (2, 'nut', 8) ON CONFLICT (id) DO UPDATE SET "Unit Price" = 8`,
			`DELETE FROM line`, `INSERT INTO line VALUES (2, 1), (9, 2), (3, 3)`)
		if s.postgres {
			s.follows(view, lines, `TRUNCATE line`, `INSERT INTO line VALUES (2, 2)`, `VACUUM FULL line`,
				`ALTER TABLE line DISABLE TRIGGER ALL; INSERT INTO line VALUES (9, 4); ALTER TABLE line ENABLE TRIGGER ALL`,
				`BEGIN; SET LOCAL session_replication_role = replica; DELETE FROM line WHERE n = 2; COMMIT`)
		} else {
			s.follows(view, lines, `INSERT OR REPLACE INTO part VALUES (2, 'washer', 4)`, `INSERT OR REPLACE INTO part VALUES (4, 'washer', 5)`,
				`UPDATE OR REPLACE part SET name = 'bolt' WHERE id = 4`, `DELETE FROM line WHERE n = 1; VACUUM`, `UPDATE line SET n = 0`,
				`CREATE UNIQUE INDEX folded ON part (lower(name)); INSERT INTO line VALUES (4, 4)`, `INSERT OR REPLACE INTO part VALUES (5, 'BOLT', 1)`,
				`DROP TRIGGER bond_after_insert_line; INSERT INTO line VALUES (5, 5)`, `INSERT INTO line VALUES (5, 6)`,
				`BEGIN; INSERT INTO line VALUES (5, 7), (5, 8); DELETE FROM bond_changes_line WHERE seq < (SELECT max(seq) FROM bond_changes_line); COMMIT`)
		}
		is.Equal(s, is.Must(views.AskStatus.Call(s.Context(), view, struct{}{})).Loads, 1)
		s.follows(view, lines, `ALTER TABLE line ADD COLUMN note text; INSERT INTO line VALUES (3, 9, 'x')`,
			`BEGIN; DROP TABLE line; CREATE TABLE line (n integer, part integer); INSERT INTO line VALUES (1, 3); COMMIT`, `INSERT INTO line VALUES (2, 3)`,
			`BEGIN; ALTER TABLE line RENAME TO archive; CREATE TABLE line (n integer, part integer); COMMIT`, `INSERT INTO archive VALUES (4, 3)`, `INSERT INTO line VALUES (5, 3)`)

		s.exec(`ALTER TABLE line RENAME COLUMN n TO count`)
		is.Eventually(s.T, "the view to miss its column", func() bool {
			return strings.Contains(is.Must(views.AskStatus.Call(s.Context(), view, struct{}{})).Stale, "no table has a column n")
		})
		s.exec(`ALTER TABLE line RENAME COLUMN count TO n`)
		s.agrees(view, lines, "the column has returned")
	})
}

func TestASQLiteTableWithoutRowIDs(t *testing.T) {
	s := onSQLite(t)
	s.exec(`CREATE TABLE tag (name text COLLATE NOCASE, n integer, code integer UNIQUE, PRIMARY KEY (name, n)) WITHOUT ROWID; INSERT INTO tag VALUES ('a', 1, 1), ('b', 1, 2)`)
	s.serve("tag")
	s.follows(s.view("SELECT * FROM tag"), "SELECT * FROM tag", `UPDATE tag SET name = 'A' WHERE code = 1`, `INSERT OR REPLACE INTO tag VALUES ('B', 1, 3)`,
		`INSERT OR REPLACE INTO tag VALUES ('c', '2', '3')`, `DELETE FROM tag WHERE n = 2`)
}

func TestConcurrentWriters(t *testing.T) {
	onBoth(t, func(s *site) {
		s.exec(shop)
		s.serve("part", "line")
		view := s.view(lines)
		var writers sync.WaitGroup
		for w := range 3 {
			writers.Go(func() {
				for i := range 60 {
					statements := fmt.Sprintf("INSERT INTO line VALUES (%d, %d); DELETE FROM line WHERE n = %d", 1+i%2, 1000*w+i+10, 1000*w+i+7)
					if _, err := s.sql.Exec("BEGIN; " + statements + "; COMMIT"); err != nil {
						s.Error(err)
					}
				}
			})
		}
		writers.Wait()
		s.agrees(view, lines, "three writers")
	})
}

func TestPostgresCommitsOutOfOrderAndLosesItsConnection(t *testing.T) {
	s := onPostgres(t)
	s.exec(shop)
	s.serve("part", "line")
	view, early := s.view(lines), is.Must(s.sql.Begin())
	is.Must(early.Exec("INSERT INTO line VALUES (1, 100)"))
	s.follows(view, lines, "INSERT INTO line VALUES (1, 200)")
	is.OK(s, early.Commit())
	s.follows(view, lines, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity JOIN pg_locks USING (pid)
			WHERE locktype = 'advisory' AND application_name = current_setting('application_name'); INSERT INTO line VALUES (2, 300)`,
		`SELECT setval(oid, 1) FROM pg_class WHERE relkind = 'S' AND relnamespace = current_schema()::regnamespace; INSERT INTO line VALUES (2, 400)`)
	is.Failure(s, is.Err(views.HostSource(s.office, views.SourceConfig{Name: "line", URL: s.url})), nil, "another source named line")
}

func TestConditionsMeanWhatTheyDoInSQL(t *testing.T) {
	onBoth(t, func(s *site) {
		s.exec(`CREATE TABLE p (k integer, i bigint, f double precision, w text, b boolean); CREATE TABLE q (k numeric(5,2), i integer, w text);
			INSERT INTO p VALUES (1, 1, 1.5, 'a', true), (1, NULL, 2, 'B', false), (2, 9007199254740993, NULL, NULL, NULL), (NULL, -3, 0.1, 'it''s', true), (3, 0, -1, '', false);
			INSERT INTO q VALUES (1, 2, 'a'), (1, NULL, 'nil'), (2, 0, NULL), (3, -3, ''), (NULL, 1, 'it''s'), (2.5, 1, 'B')`)
		s.serve("p", "q")
		random := mathrand.New(mathrand.NewPCG(1, 0))
		pick := func(choices string) string { all := strings.Fields(choices); return all[random.IntN(len(all))] }
		var condition func(depth int) string
		condition = func(depth int) string {
			const numbers, words = "p.i p.f q.i q.k 1 2.0 -3 0.1 9007199254740992", "p.w q.w 'a' 'it''s' '' 'nil'"
			switch kind := random.IntN(6 + 5*depth); kind {
			case 0, 1:
				return pick(numbers) + pick("= <> != < <= > >=") + " " + pick(numbers+" NULL")
			case 2:
				return pick("p.w q.w") + pick("= <> < >=") + pick(words)
			case 3:
				return pick("p.i q.w b") + " is " + pick("null NOT/**/NULL")
			case 4:
				return fmt.Sprintf(pick("p.i q.i f")+" "+pick("IN(%s,%s) not/**/in(%s,NULL,%s) BETWEEN/**/%s/**/AND/**/%s"), pick("1 0 -3"), pick("2 q.i"))
			case 5:
				return pick("b b=false")
			default:
				return pick("( NOT(") + condition(depth-1) + " " + pick("AND or") + " " + condition(depth-1) + ")"
			}
		}
		for range 60 {
			query := "SELECT p.i, q.i j, q.w FROM p INNER JOIN q ON p.k = q.k WHERE " + condition(random.IntN(3)) + "; -- the end"
			s.agrees(s.view(query), query, "loading")
		}
	})
}

func TestValuesKeepTheirMeaning(t *testing.T) {
	onBoth(t, func(s *site) {
		s.exec(`CREATE TABLE sample (price numeric(10,2), at timestamptz, day date, ok boolean, ratio double precision, words text)`)
		s.serve("sample")
		view := s.view("SELECT * FROM sample WHERE at > '2026-03-01 13:00:00+01:00' AND day < '2026-04-01'")
		s.rows(view)
		s.exec(`INSERT INTO sample VALUES (12.5, '2026-03-01T12:00:00.5Z', '2026-03-01', true, 0.1, 'é' || '
'), (1, '2026-03-01T12:00:00Z', '2026-03-01', true, 1, '')`)
		is.Equal(s, sorted(s.rows(view)), []string{"(:price 12.50 :at \"2026-03-01T12:00:00.5Z\" :day \"2026-03-01\" :ok true :ratio 0.1 :words \"é\n\")"})
		s.exec("DELETE FROM sample")
		is.Equal(s, len(s.rows(view)), 0)
		s.exec("INSERT INTO sample (ratio) VALUES (" + map[bool]string{true: "'-Infinity'", false: "-9e999"}[s.postgres] + ")")
		is.Equal(s, len(s.rows(s.view("SELECT ratio FROM sample WHERE ratio < 0 AND 0 > ratio"))), 1)
		is.Failure(s, is.Err(views.Host(s.office, views.Config{Name: "v", Query: "SELECT day FROM sample WHERE day > '2026-1-1'"})), nil, "'2026-1-1' is no date")
		is.Failure(s, is.Err(views.Host(s.office, views.Config{Name: "v", Query: "SELECT day FROM sample WHERE day > at"})), nil, "which is a date")
		is.Failure(s, is.Err(views.Host(s.office, views.Config{Name: "v", Query: "SELECT day FROM sample WHERE price = words"})), object.ErrBadArgument,
			"cannot compare sample.price, which is a number, with sample.words, which is text")
	})
}

func TestWhatCannotBeASourceIsRefusedByName(t *testing.T) {
	onBoth(t, func(s *site) {
		s.exec(shop + "; CREATE VIEW cheap AS SELECT * FROM part")
		for want, config := range map[string]views.SourceConfig{
			"has no table parts; DROP":   {URL: s.url, Table: "parts; DROP"},
			"cheap is not a plain table": {URL: s.url, Table: "cheap"},
			"the limit is 100 bytes":     {URL: s.url, Table: "part", MaxBytes: 100},
			"no such file":               {URL: filepath.Join(s.TempDir(), "mistyped.db")},
			"either the URL":             {},
			`"A" is listed twice`:        {Columns: []string{"a", "A"}},
		} {
			config.Name = "s"
			is.Failure(s, is.Err(views.HostSource(s.server, config)), nil, "source s", want)
		}
	})
}

func TestASQLiteFileThatIsReplaced(t *testing.T) {
	s := onSQLite(t)
	s.sql.SetMaxIdleConns(0)
	s.exec("CREATE TABLE a (n integer NOT NULL DEFAULT 1 UNIQUE, note text); INSERT INTO a VALUES (1, 'old')")
	s.serve("a")
	view := s.view("SELECT * FROM a")
	s.follows(view, "SELECT * FROM a", "REPLACE INTO a VALUES (NULL, 'by default')")
	for _, suffix := range []string{"", "-wal", "-shm"} {
		is.OK(s, os.Remove(s.url+suffix))
	}
	s.exec("CREATE TABLE a (n integer, note text); INSERT INTO a VALUES (2, 'new')")
	s.follows(view, "SELECT * FROM a", "INSERT INTO a VALUES (3, 'newer')")
	s.exec("INSERT INTO a VALUES (4, CAST(x'e9' AS text))")
	is.Failure(s, is.Err(views.HostSource(s.server, views.SourceConfig{Name: "b", Table: "a", URL: s.url})), nil, `in the row "[4 \xe9]"`, "note is not UTF-8")
}

func TestAnOpenTransactionInPostgresHoldsUpOnlyANewTrigger(t *testing.T) {
	s := onPostgres(t)
	s.exec("CREATE TYPE state AS ENUM ('open', 'done'); CREATE TABLE job (id integer, state state); INSERT INTO job VALUES (1, 'open')")
	s.serve("job")
	view := s.view("SELECT * FROM job")
	s.follows(view, "SELECT * FROM job", "ALTER TYPE state RENAME VALUE 'open' TO 'pending'")
	open := is.Must(s.sql.Begin())
	is.Must(open.Exec("INSERT INTO job VALUES (2, 'done')"))
	s.follows(view, "SELECT * FROM job", `SELECT pg_terminate_backend(pid) FROM pg_stat_activity JOIN pg_locks USING (pid)
		WHERE locktype = 'advisory' AND application_name = current_setting('application_name'); INSERT INTO job VALUES (3, 'done')`)
	second := views.SourceConfig{Name: "second", Table: "job", URL: s.url, Timeout: time.Second}
	is.Failure(s, is.Err(views.HostSource(s.server, second)), nil, "a transaction that has written to it is still open")
	is.OK(s, open.Commit())
	s.agrees(view, "SELECT * FROM job", "the commit")
}

// testdata/format-1.sql is a database with the triggers and change tables that the first release
// leaves there. Every later one must follow it, and leave nothing of its own behind that is unused.
func TestASQLiteFileOfFormat1IsFollowed(t *testing.T) {
	old, fresh := onSQLite(t), onSQLite(t)
	old.exec(string(is.Must(os.ReadFile("testdata/format-1.sql"))))
	fresh.exec(shop)
	var schemas [2]string
	for i, s := range []*site{old, fresh} {
		s.serve("part", "line")
		s.follows(s.view(lines), lines, "INSERT OR REPLACE INTO part VALUES (2, 'bolt', 4)", "UPDATE line SET n = 6")
		is.OK(t, s.sql.QueryRow("SELECT group_concat(sql, ';' ORDER BY name) FROM sqlite_schema").Scan(&schemas[i]))
	}
	is.Equal(t, schemas[0], schemas[1])
}
