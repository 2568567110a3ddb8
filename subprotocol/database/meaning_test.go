package database_test

import (
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
)

// inEncoding makes a PostgreSQL database of its own. An empty client leaves the sessions'
// encoding as the database's, and the site's own connection then writes as the first release did.
func inEncoding(t *testing.T, server, client string) *site {
	t.Parallel()
	home := onPostgres(t)
	address := is.Must(url.Parse(home.config.URL))
	name := address.Query().Get("search_path")
	home.exec("CREATE DATABASE " + name + " TEMPLATE template0 LOCALE 'C' ENCODING '" + server + "'")
	t.Cleanup(func() { home.exec("DROP DATABASE " + name + " WITH (FORCE)") })
	if client != "" {
		home.exec("ALTER DATABASE " + name + " SET client_encoding = '" + client + "'")
	}
	address.Path = "/" + name
	return newSite(t, "pgx", address.String(), address.String(), "CREATE SCHEMA "+name+";"+schema)
}

func (s *site) load(fixture string) {
	s.exec(string(is.Must(os.ReadFile(filepath.Join("testdata", fixture)))))
}

func TestTextIsStoredInTheDatabasesEncoding(t *testing.T) {
	s := inEncoding(t, "LATIN1", "")
	s.load("format-2.sql")
	s.serve().play(`
	insert (supplier :id 1 :name "café") => (supplier :id 1 :name "café")
	insert (supplier :id 2 :name "日本") => bad-argument: ...
	ask-all (person :id "zoë") => ((person :id "zoë" :version 2 :town "日本"))`)
	is.Equal(t, s.count("supplier WHERE name = 'caf' || chr(233)"), 1)
}

func TestObjectsOfFormat1OpenInAnyEncoding(t *testing.T) {
	for _, encodings := range [][2]string{{"LATIN1", ""}, {"WIN1252", ""}, {"UTF8", "LATIN1"}, {"SQL_ASCII", ""}} {
		t.Run(encodings[0], func(t *testing.T) {
			s := inEncoding(t, encodings[0], encodings[1])
			s.load("format-1.sql")
			s.exec(`INSERT INTO bond_objects VALUES ('person', 'Ána', 1, '(:id "Ána" :town "日本 \\ é")')`)
			s.serve().play(`insert (person :id "\\x Ã©" :town "😀") => (person :id "\\x Ã©" :version 1 :town "😀")`)
			s.serve().play(`
			achieve (update :where (person :id "Ána") :set (:pet "ć")) => (:count 1)
			ask-one (person :id "Ána") => (person :id "Ána" :version 2 :town "日本 \\ é" :pet "ć")
			ask-all (person :id ?) => ((person :id "\\x Ã©") (person :id ann) (person :id "Ána"))
			delete-all (person) => 3`)
		})
	}
}

func TestObjectsThatWereWrittenInTheRightEncodingAreUpgradedUnchanged(t *testing.T) {
	s := inEncoding(t, "LATIN1", "")
	s.load("format-1.sql")
	s.exec(`INSERT INTO bond_objects VALUES ('person', 'b', 1, '(:id b :likes "caf' || chr(233) || '")')`)
	s.serve().play(`ask-one (person :id b) => (person :id b :version 1 :likes "café")`)
}

func TestWhatOnlyPostgreSQLHolds(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	s.exec(`CREATE DOMAIN whole AS integer; CREATE DOMAIN tally AS whole CHECK (VALUE >= 0); CREATE DOMAIN price AS numeric(6,2);
		CREATE DOMAIN truth AS boolean; CREATE DOMAIN raw AS bytea; CREATE DOMAIN moment AS timestamptz;
		CREATE TYPE "Mood" AS ENUM ('sad', 'glad'); CREATE DOMAIN temper AS "Mood";
		CREATE TABLE typed (id tally, cost price, ok truth, data raw, at moment, mood temper, host inet, doc json, code char(3),
			PRIMARY KEY (id) INCLUDE (doc))`)
	s.config.Tables, s.config.Versions = []string{"typed"}, nil
	const row = `(typed :id 10 :cost 1.50 :ok true :data "AP8=" :at "2026-03-01T12:00:00Z" :mood "glad" :host "10.0.0.1" :doc "{}" :code "ab")`
	s.serve().play(`
	insert ` + row + ` => ` + row + `
	insert (typed :id 9 :mood sad) => (typed :id 9 :cost nil :ok nil :data nil :at nil :mood "sad" :host nil :doc nil :code nil)
	insert (typed :id -1) => constraint: ...
	ask-all ` + row + ` => (` + row + `)
	ask-all (typed :id ? :mood (>= sad)) => ((typed :id 9 :mood "sad") (typed :id 10 :mood "glad"))
	delete-one (typed) => 1
	ask-all (typed :id ?) => ((typed :id 10))`)
}

func TestViewsOfSQLite(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	s.exec(`CREATE TABLE a (id integer PRIMARY KEY, name text, loose, data blob);
		INSERT INTO a VALUES (1, 'bolt', 'hello', x'00ff'), (2, 'nut', 7, NULL), (3, 'kept', NULL, NULL);
		CREATE TABLE audit (id);
		CREATE VIEW plain AS SELECT * FROM a;
		CREATE VIEW joined AS SELECT id, name FROM a WHERE id = 1 UNION ALL SELECT id + 1, upper(name) FROM a WHERE id = 1;
		CREATE VIEW mixed AS SELECT loose AS v FROM a WHERE id = 1 UNION ALL SELECT data FROM a WHERE id = 1;
		CREATE TRIGGER u INSTEAD OF UPDATE ON plain BEGIN UPDATE a SET loose = NEW.loose, data = NEW.data WHERE id = OLD.id; END;
		CREATE TRIGGER d INSTEAD OF DELETE ON plain WHEN OLD.name <> 'kept' BEGIN
			DELETE FROM a WHERE id = OLD.id; INSERT INTO audit VALUES (OLD.id); END`)
	s.config.Tables, s.config.Versions = []string{"a", "plain", "joined", "mixed"}, nil
	s.serve().play(`
	ask-all (plain :loose "hello") => ((plain :id 1 :name "bolt" :loose "hello" :data "AP8="))
	ask-all (plain :id ? :loose (!= "hello")) => ((plain :id 2 :loose 7) (plain :id 3 :loose nil))
	ask-all (plain :id ? :data "AP8=") => ((plain :id 1 :data "AP8="))
	ask-all (joined :name "BOLT") => ((joined :id 2 :name "BOLT"))
	ask-all (mixed) => ((mixed :v "hello") (mixed :v "AP8="))
	ask-all (mixed :v "hello") => ((mixed :v "hello"))
	achieve (update :where (plain :id (< 3)) :set (:loose "abcd" :data "abcd")) => (:count 2)
	ask-all (a :id 2) => ((a :id 2 :name "nut" :loose "abcd" :data "abcd"))
	delete-all (plain) => 2
	delete-all (plain) => 0
	delete-all (joined) => failed: ...`)
}

func TestEqualRowsThatOneFiringOfATriggerChangesAllCount(t *testing.T) {
	s := onSQLite(t)
	s.exec(`CREATE TABLE bag (name text, n integer);
		INSERT INTO bag VALUES ('bolt', 1), ('nut', 1), ('bolt', 1), ('kept', 1), ('kept', 1), ('bolt', 1);
		CREATE VIEW items AS SELECT * FROM bag;
		CREATE TRIGGER u INSTEAD OF UPDATE ON items BEGIN UPDATE bag SET n = NEW.n WHERE name = OLD.name AND n = OLD.n; END;
		CREATE TRIGGER d INSTEAD OF DELETE ON items WHEN OLD.name <> 'kept' BEGIN DELETE FROM bag WHERE name = OLD.name; END`)
	s.config.Tables, s.config.Versions = []string{"items"}, nil
	s.serve().play(`
	achieve (update :where (items :n 1) :set (:n 2)) => (:count 6)
	delete-all (items) => 4`)
}
