package database_test

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/database"
)

func TestVerbsOnRows(t *testing.T) {
	onBoth(t, func(s *site) {
		s.serve().play(`
		insert (part :name "bolt" :unit-price 0.1 :stock 5 :reorder 5) => (part :id 1 :name "bolt" :unit-price 0.10 :stock 5 :reorder 5 :revision 1 :supplier nil)
		insert ((PART :Name nut :UNIT_PRICE 12) (part :name "?n" :unit-price "9.99" :stock 1)) => ((PART :id 2 :name "nut" :unit-price 12.00 :stock nil...
		ask-if (part :name "nut") => true
		ask-if (part :name "Nut") => false
		ask-one (part :id 1 :name ?n) => (part :id 1 :name "bolt")
		ask-one (part :id 9) => sorry: no part matches
		ask-all (part :id ?i) => ((part :id 1) (part :id 2) (part :id 3))
		ask-all (part :id ?i :name "?n") => ((part :id 3 :name "?n"))
		ask-all (part :name ?n :unit-price (> 0.1) :unit-price (< 12)) => ((part :name "?n" :unit-price 9.99))
		ask-all (part :id ? :stock nil) => ((part :id 2 :stock nil))
		ask-all (part :id ? :stock (!= nil)) => ((part :id 1 :stock 5) (part :id 3 :stock 1))
		ask-all (part :id ? :stock (!= 5)) => ((part :id 2 :stock nil) (part :id 3 :stock 1))
		ask-all (part :stock ?same :reorder ?SAME :id (!= 2)) => ((part :stock 5 :reorder 5 :id 1))
		ask-all (part :id 9) => ()
		request (ask-one (part :id 2 :name ?)) => (part :id 2 :name "nut")
		achieve (update :where (part :unit-price (< 10)) :set (:stock 0)) => (:count 2)
		achieve (update :where (part :id 1) :set (:stock 7) :version 1) => conflict: the part has version 2, not 1
		achieve (update :where (part :id 1) :set (:stock 8) :version 2) => (:count 1 :version 3)
		achieve (update :where (part :id 9) :set (:stock 8) :version 2) => sorry: no part matches
		achieve (update :where (part) :set (:stock 8) :version 2) => bad-argument: an update with a :version needs one match...
		achieve (update :where (part :id 1) :set (:revision 1)) => bad-argument: revision cannot be set...
		achieve (update :where (supplier) :set (:name x) :version 1) => bad-argument: supplier has no versions...
		ask-all (part :stock ? :revision ?) => ((part :stock 8 :revision 3) (part :stock nil :revision 1) (part :stock 0 :revision 2))
		delete-one (part :stock (!= nil)) => 1
		delete-one (part :id 1) => 0
		delete-all (part) => 2
		insert ((order-log :select "a") (order-log :select "a") (order-log)) => ((order-log :select "a" :total--due-x nil)...
		delete-one (order-log :select "a") => 1
		ask-all (order-log :select ?) => ((order-log :select "a") (order-log :select nil))
		ask-one (get objects) => (objects ("person"))
		ask-one (get tables) => (tables ((order-log :select string :total--due-x integer) (part :id integer :name string :unit-price decimal...`)
	})
}

func TestMistakesAreNamedAndChangeNothing(t *testing.T) {
	onBoth(t, func(s *site) {
		s.serve().play(`
		insert (supplier :id 1 :name "acme") => (supplier :id 1 :name "acme")
		ask-all (secret) => bad-argument: secret is not a table or a kind of object that is served; those are order-log, part, sample, supplier, person
		ask-all (bond_objects) => bad-argument: bond_objects is not...
		ask-all (supplier :title ?n) => bad-argument: supplier has no column title; it has id, name
		delete-all (supplier :|1=1;--| 1) => bad-argument: supplier has no column...
		delete-all (supplier :id) => bad-argument: :id has no value
		delete-all (supplier id 1) => bad-argument: expected a :keyword, found id
		delete-all supplier => bad-argument: expected (TABLE :column value ...)...
		delete-all (supplier :id "1 OR 1=1") => bad-argument: id takes a whole number of up to 64 bits, not "1 OR 1=1"
		delete-all (supplier :name "x' OR ''='") => 0
		delete-all (supplier :id (< nil)) => bad-argument: :id: nothing is less or more than nil
		delete-all (supplier :name (!= ?x)) => bad-argument: :name: a test takes a value, not the variable ?x
		delete-all (person :age (<> 7)) => bad-argument: :age: (<> 7) is no test...
		insert (supplier :id 9223372036854775808 :name x) => bad-argument: id takes a whole number...
		insert (supplier :id 2 :name (a b)) => bad-argument: name takes a string, not (a b)
		insert (supplier :id 2 :name ?n) => bad-argument: :name: the variable ?n cannot be stored...
		insert (supplier :id 2 :ID 3) => bad-argument: :ID is given twice
		insert (sample :id 1 :at "yesterday") => bad-argument: at takes a time...
		insert (sample :id 1 :data "*") => bad-argument: data takes bytes...
		request (insert supplier :id 2) => unknown-operation: db takes (insert :content X), or (request :content (insert X))
		insert (supplier :id 2 :name "acme") => constraint: ...
		insert (supplier :id 2) => constraint: ...
		insert ((supplier :id 2 :name "b") (person :id p) (part :name x :unit-price -1)) => constraint: ...
		insert ((supplier :id 2 :name "b") (part :name x :supplier 77)) => constraint: ...
		insert (supplier :id 3 :name "'); DROP TABLE secret; --") => (supplier :id 3 :name "'); DROP TABLE secret; --")
		achieve (update :where (supplier) :set (:name "same")) => constraint: ...
		ask-all (supplier :id ? :name (> "a")) => ((supplier :id 1 :name "acme"))`)
		is.Equal(s, []int{s.count("supplier"), s.count("part"), s.count("bond_objects"), s.count("secret")}, []int{2, 0, 0, 1})
	})
}

func TestValuesComeBackAsTheyWentIn(t *testing.T) {
	onBoth(t, func(s *site) {
		s.serve()
		id := 0
		for column, values := range map[string][]string{
			"big":   {"nil", "0", "9223372036854775807", "-9223372036854775808", "9007199254740993"},
			"exact": {"nil", "0.1", "-7", "9007199254740993", "123456789012345678901234567890", "12345678901234567890.123456789", "0.30000000000000004", "0.1000000000000000000001"},
			"ratio": {"0.1", "1e+300", "5e-324", "-2", `"+Inf"`},
			"flag":  {"nil", "true", "false"},
			"words": {`""`, `"nil"`, `"007"`, `"2026-03-01 10:00:00"`, "\"a\\\"b\\\\\nć 😀 $1\""},
			"data":  {"nil", `""`, `"AP8A/w=="`, `"MTIz"`},
			"at":    {"nil", `"2026-03-01T12:00:00.123456Z"`, `"2026-03-01T12:00:00.123457Z"`, `"2026-03-01T12:00:00.999999Z"`, `"2026-03-01T12:00:01Z"`, `"0001-01-01T00:00:00Z"`, `"9999-12-31T23:59:59Z"`},
			"naive": {`"1969-12-31T23:59:59.5Z"`},
			"day":   {`"2026-02-28"`},
		} {
			for _, value := range values {
				id++
				row := fmt.Sprintf("(sample :id %d :%s %s)", id, column, value)
				is.Equal(s, kqml.MustParse(s.ask("insert", row)).Get(column).String(), value)
				is.Equal(s, s.ask("ask-one", fmt.Sprintf("(sample :id %d :%s ?v)", id, column)), row)
				if value != "nil" { // and it matches itself alone
					is.Equal(s, s.ask("ask-all", fmt.Sprintf("(sample :id ?i :%s %s)", column, value)), "("+row+")")
				}
			}
		}
		s.play(`
		ask-all (sample :at ? :at (> "2026-03-01T13:00:00.123456+01:00") :at (< "2026-03-01 12:00:00.5")) => ((sample :at "2026-03-01T12:00:00.123457Z"))
		ask-all (sample :exact ? :exact (> 1e19) :exact (< 1e20)) => ((sample :exact 12345678901234567890.123456789))`)
	})
}

type sample struct {
	ID    int
	Big   *int64
	Exact string
	Ratio float64
	Words *string
	Data  []byte
	At    time.Time
}

func TestAnyStructComesBack(t *testing.T) {
	onBoth(t, func(s *site) {
		samples := database.NewTable[sample](s.serve().db, "sample")
		rapid.Check(s, func(t *rapid.T) {
			want := sample{
				Big:   rapid.Ptr(rapid.Int64(), true).Draw(t, "big"),
				Exact: rapid.StringMatching(`-?[1-9]\d{0,30}(\.\d{0,30}[1-9])?`).Draw(t, "exact"),
				Ratio: rapid.Float64Range(-math.MaxFloat64, math.MaxFloat64).Draw(t, "ratio"),
				Words: rapid.Ptr(rapid.String().Filter(func(s string) bool { return !strings.ContainsRune(s, 0) }), true).Draw(t, "words"),
				Data:  append([]byte{}, rapid.SliceOf(rapid.Byte()).Draw(t, "data")...),
				At:    time.UnixMicro(rapid.Int64Range(-1e16, 1e17).Draw(t, "at")).In(time.FixedZone("", 900*rapid.IntRange(-40, 50).Draw(t, "zone"))),
			}
			is.Must(samples.Insert(s.Context(), want))
			got := is.Must(samples.One(s.Context(), database.Where("at", "=", want.At.UTC()), database.Where("exact", "=", want.Exact)))
			is.Equal(s, is.Must(samples.DeleteAll(s.Context())), 1)
			got.At, want.At = got.At.UTC(), want.At.UTC()
			is.Equal(s, got, want)
		})
	})
}

type part struct {
	ID       int `kqml:",omitempty"`
	Name     string
	Stock    int
	Revision int64 `kqml:",omitempty"`
}

func TestVersionsLoseNoUpdateBetweenServers(t *testing.T) {
	onBoth(t, func(s *site) {
		const servers, each = 3, 10
		var adding sync.WaitGroup
		parts := database.NewTable[part](s.serve().db, "part")
		bolt := is.Must(parts.Insert(s.Context(), part{Name: "bolt"}))[0]
		for range servers {
			parts := database.NewTable[part](s.serve().db, "part")
			adding.Go(func() {
				for added := 0; added < each; {
					now := is.Must(parts.One(s.Context()))
					if _, err := parts.UpdateIf(s.Context(), now.Revision, map[string]int{"stock": now.Stock + 1}, database.Where("id", "=", bolt.ID)); err == nil {
						added++
					} else if !errors.Is(err, database.ErrConflict) {
						s.Error(err)
						return
					}
				}
			})
		}
		adding.Wait()
		is.Equal(s, is.Must(parts.All(s.Context())), []part{{bolt.ID, "bolt", servers * each, servers*each + 1}})
		is.Equal(s, is.Must(parts.Update(s.Context(), struct{ Name string }{"screw"})), 1)
		is.Equal(s, is.Must(parts.Exists(s.Context(), database.Where("name", "=", "screw"))), true)
		is.Failure(s, is.Err(parts.DeleteOne(s.Context(), database.Where("name", "like", "s%"))), object.ErrBadArgument, `"like"`)
	})
}

func TestAnAlteredTableIsFollowed(t *testing.T) {
	onBoth(t, func(s *site) {
		s.serve().play(`insert (sample :id 1 :words "kept") => ...`)
		s.exec("ALTER TABLE sample RENAME COLUMN words TO phrase")
		is.Mentions(s, s.ask("delete-all", `(sample :words (!= "kept"))`), "column", "words")
		s.play(`ask-all (sample :phrase ?p :big ?b) => ((sample :phrase "kept" :big nil))`)
		s.exec("ALTER TABLE sample DROP COLUMN big; ALTER TABLE sample ADD COLUMN big integer DEFAULT 1")
		s.play(`ask-all (sample :unknown ?u) => bad-argument: ...
		ask-all (sample :phrase ?p :big ?b) => ((sample :phrase "kept" :big 1))`)
	})
}

func TestRowsThatOthersWrote(t *testing.T) {
	onBoth(t, func(s *site) {
		for id, at := range []time.Time{time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), time.Date(2026, 3, 1, 8, 30, 0, 5e8, time.FixedZone("NST", -210*60)), time.Now().AddDate(100, 0, 0)} {
			s.exec("INSERT INTO sample (id, at) VALUES ($1, $2)", id, at)
		}
		s.exec("INSERT INTO part (name) VALUES ('old'); CREATE VIEW listing AS SELECT name FROM part")
		s.config.Tables = append(s.config.Tables, "listing")
		s.serve().play(`
		ask-one (sample :id 0 :at ?t) => (sample :id 0 :at "2026-03-01T12:00:00Z")
		ask-if (sample :id 1 :at "2026-03-02T03:00:00.5+15:00") => true
		delete-all (sample :at (!= "2026-03-01T12:00:00Z") :at (< "2100-01-01")) => 1
		ask-all (sample :id ? :at (> "2000-01-01")) => ((sample :id 0 :at "2026-03-01T12:00:00Z") (sample :id 2 :at "2...
		achieve (update :where (part) :set (:stock 1) :version nil) => (:count 1 :version 1)
		achieve (update :where (part) :set (:stock 2) :version nil) => conflict: ...
		delete-one (listing) => bad-argument: listing is a view...`)
	})
}

func TestWhatOnlySQLiteHolds(t *testing.T) {
	s := onSQLite(t)
	s.exec(`INSERT INTO sample (id, at, words) VALUES (1, 1772366400, x'ff00'), (2, 'soon', NULL);
		CREATE TABLE loose (code text PRIMARY KEY, what); INSERT INTO loose VALUES (NULL, 1), (NULL, '1');
		CREATE TABLE tight (code text PRIMARY KEY) WITHOUT ROWID; INSERT INTO tight VALUES ('b'), ('a')`)
	s.config.Tables = append(s.config.Tables, "loose", "tight")
	s.serve().play(`
	ask-all (sample :id ? :at "2026-03-01T12:00:00Z") => ((sample :id 1 :at "2026-03-01T12:00:00Z"))
	delete-all (sample :at (!= "2026-03-01T12:00:00Z")) => 0
	ask-one (sample :words ?w) => failed: a value of words is not UTF-8
	insert (sample :id 3 :ratio "NaN") => bad-argument: ratio: SQLite would store NaN as NULL
	delete-one (loose) => 1
	ask-all (loose :what ?) => ((loose :what "1"))
	delete-one (tight) => 1
	ask-all (tight) => ((tight :code "b"))`)
}

func TestAPlainAgentThatStopsSendingIsAnsweredInOrder(t *testing.T) {
	onBoth(t, func(s *site) {
		conn := is.Must(net.Dial("tcp", strings.TrimPrefix(s.serve().server.URLs()[0], "tcp://"))).(*net.TCPConn)
		defer conn.Close()
		is.Must(io.WriteString(conn, `(insert :receiver db :content (supplier :id 1 :name "a"))
			(INSERT :RECEIVER DB :REPLY-WITH I :CONTENT (SUPPLIER :ID 2 :NAME B))
			(stream-all :receiver db :reply-with s :content (supplier :name ?n))`))
		is.OK(s, conn.CloseWrite())
		is.Equal(s, string(is.Must(io.ReadAll(conn))), `(tell :sender db :in-reply-to I :content (SUPPLIER :id 2 :name "B"))
(tell :sender db :in-reply-to s :content (supplier :name "a"))
(tell :sender db :in-reply-to s :content (supplier :name "B"))
(eos :sender db :in-reply-to s)
`)
	})
}

func TestHostNamesWhatIsWrong(t *testing.T) {
	onBoth(t, func(s *site) {
		exe, url := start(s.T, object.Config{}), s.config.URL
		for want, config := range map[string]database.Config{
			"no table parts":                  {URL: url, Tables: []string{"parts"}},
			"no integer column name":          {URL: url, Tables: []string{"part"}, Versions: map[string]string{"part": "name"}},
			"not among the tables":            {URL: url, Versions: map[string]string{"part": "revision"}},
			"both as a table and as a kind":   {URL: url, Tables: []string{"part"}, Objects: []string{"Part"}},
			"not mysql://":                    {URL: "mysql://ann:hunter2@127.0.0.1/shop"},
			"mistyped.db: no such file or di": {URL: s.TempDir() + "/mistyped.db", Tables: []string{"part"}},
		} {
			config.Name = "db"
			is.Failure(s, is.Err(database.Host(exe, config)), nil, "database db", want)
		}
	})
}
