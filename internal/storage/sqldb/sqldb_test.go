package sqldb_test

import (
	"database/sql"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"
	"pgregory.net/rapid"

	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

func open(t *testing.T, address string) *sql.DB {
	db := is.Must(sqldb.Open(address, false))
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestOnlyAPathIsJoinedToAFolder(t *testing.T) {
	join := func(path string) string { return filepath.Join(".", path) }
	for address, postgres := range map[string]bool{
		"postgres://ann@127.0.0.1/shop":   true,
		"host=127.0.0.1 password=a//b/..": true,
		" dbname = shop":                  true,
		"timezone=UTC password='a://b'":   true,
		"shop.db":                         false,
		"year=2026.db":                    false,
		"./host=a.db":                     false,
	} {
		is.Equal(t, sqldb.IsPostgres(address), postgres)
		is.Equal(t, sqldb.Resolve(address, join), address)
	}
	is.Equal(t, sqldb.Resolve("a/../shop.db", join), "shop.db")
}

// None of these gets as far as a connection.
func TestAFaultyConnectionStringKeepsItsPassword(t *testing.T) {
	for _, address := range []string{
		"host=127.0.0.1 port=none password = hunter2",
		`host=127.0.0.1 port=none password='a\' hunter2'`,
		"host=127.0.0.1 port=none password=a hunter2 user=ann",
		"host=127.0.0.1 port=none password='hunter2",
		"host=127.0.0.1 port=none user= password=hunter2",
		"host=127.0.0.1 port=none Password=hunter2",
		"port=none host=127.0.0.1;password=hunter2",
		"Server=127.0.0.1;Pwd=hunter2 port=none",
		"postgres://127.0.0.1/x?sslmode=none&accessToken=hunter2",
	} {
		db, err := sqldb.Open(address, false)
		if err == nil {
			err = db.Ping()
			is.OK(t, db.Close())
		}
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives the error %v", address, err)
		}
	}
}

func TestASessionHasTheSameSettingsWhateverTheAddressSays(t *testing.T) {
	address, _ := is.Postgres(t)
	server := is.Must(url.Parse(address))
	password, _ := server.User.Password()
	db := open(t, fmt.Sprintf(`host=%s port = %s user=%s password='%s' dbname=%s application_name='it\'s a+b'
		client_encoding=LATIN1 DateStyle=German timezone=Asia/Tokyo
		options='-c IntervalStyle=iso_8601 -c bytea_output=escape -c extra_float_digits=-5'`,
		server.Hostname(), server.Port(), server.User.Username(), password, server.Path[1:]))
	var printed string
	is.OK(t, db.QueryRow(`SELECT concat_ws('|', current_setting('application_name'), length('café'),
		timestamptz '2026-03-01 12:00Z', interval '1 day', bytea 'a', 0.1::float8 + 0.2::float8)`).Scan(&printed))
	is.Equal(t, printed, `it's a+b|4|2026-03-01 12:00:00+00|1 day|\x61|0.30000000000000004`)
}

// readings gives a stored value as Go reads it and as SQL does, both in the form of the latter.
func readings(db *sql.DB, stored any) (inGo, inSQL string, err error) {
	column := sqldb.Column{Form: sqldb.Instant}
	written := kqml.MustParse(string(is.Must(column.AppendValue(nil, stored))))
	if at, ok := sqldb.ParseTime(written.Text()); ok {
		inGo = sortable(at)
	}
	err = db.QueryRow("SELECT coalesce("+sqldb.SQLiteInstant("v")+", '') FROM (SELECT $1 AS v)", stored).Scan(&inSQL)
	return inGo, inSQL, err
}

func sortable(at time.Time) string {
	return fmt.Sprintf("%d 0.%09d", at.Unix()+200000000000, at.Nanosecond())
}

func TestSQLiteTimesAreReadAlikeInGoAndInSQL(t *testing.T) {
	db := open(t, filepath.Join(t.TempDir(), "times.db"))
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for want, forms := range map[string][]any{
		sortable(noon): {
			"2026-03-01 12:00", "2026-03-01T13:00+01:00", "2026-03-01 12:00:00z", "2026-02-29 12:00", "2026-03-01 12:00:00 UTC",
			"2026-03-01 13:00:00+01", "2026-03-01 08:30:00 -0330 NST m=+0.5", "2026-03-02T03:00:00+15:00",
			int64(1772366400), "1772366400", int64(2461101), []byte("2026-03-01 12:00"),
		},
		sortable(noon.Add(123456 * time.Microsecond)): {"2026-03-01 12:00:00.1234560009", 1772366400.123456},
		sortable(noon.Add(12 * time.Hour)):            {"2026-03-02", "2026-03-01 24:00", 2461101.5},
		sortable(time.Unix(0, 0)):                     {int64(0)},
		"":                                            {nil, "", "now", "soon", "2026-13-01", "2026-03-01 12:00:00 EST", int64(1772366400000)},
	} {
		for _, stored := range forms {
			inGo, inSQL, err := readings(db, stored)
			if err != nil || inGo != want || inSQL != want {
				t.Errorf("%#v is %q in Go and %q in SQL (%v), want %q", stored, inGo, inSQL, err, want)
			}
		}
	}

	text := rapid.StringMatching(`([1-8]\d{3}-[01]\d-[0-3]\d[ T]{1,2})?[0-2]\d:[0-6]\d(:[0-5]\d(\.\d{1,11})?)? ?(Z|UTC|[+-][01]\d(:?[03]0)?)?`)
	values := rapid.OneOf(text.AsAny(), rapid.Int64Range(-1e11, 3e11).AsAny(), rapid.Float64Range(-1e11, 3e11).AsAny(), rapid.Float64Range(1e6, 6e6).AsAny())
	rapid.Check(t, func(t *rapid.T) {
		inGo, inSQL, err := readings(db, values.Draw(t, "stored"))
		if err != nil || inGo != inSQL {
			t.Fatalf("it is %q in Go and %q in SQL (%v)", inGo, inSQL, err)
		}
	})
}

func TestATimeThatIsGivenMustBeInTheCalendar(t *testing.T) {
	for _, text := range []string{"2026-02-30", "2026-03-01 24:30", "12:00", "1772366400"} {
		if at, ok := sqldb.ParseTime(text); ok {
			t.Errorf("%s is taken for %v", text, at)
		}
	}
}
