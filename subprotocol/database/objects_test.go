package database_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/database"
)

func TestVerbsOnObjects(t *testing.T) {
	onBoth(t, func(s *site) {
		s.serve().play(`
		insert (person :id ann :age 30 :pets (cat ?x) :cash 1.10) => (person :id ann :version 1 :age 30 :pets (cat ?x) :cash 1.10)
		insert ((person :age 9 :id "bob" :seen "2026-03-01T12:00:00+02:00") (person :id cy :age 123456789012345678901 :rule (> 1))) => ...
		insert (person :id "ann") => constraint: there is already a person with :id "ann"
		insert (person :id (a)) => bad-argument: an object's :id is a word, a number or a string, not (a)
		insert (robot :id r) => bad-argument: robot is not a table...
		ask-one (person :id "ann") => (person :id ann :version 1 :age 30 :pets (cat ?x) :cash 1.10)
		ask-all (person :id ?i :age (>= 10)) => ((person :id ann :age 30) (person :id cy :age 123456789012345678901))
		ask-all (person :id ?i :age (> 123456789012345678900)) => ((person :id cy :age 123456789012345678901))
		ask-all (person :id ?i :CASH 1.1) => ((person :id ann :CASH 1.10))
		ask-all (person :id ?i :seen (< "2026-03-01T11:00:00Z")) => ((person :id "bob" :seen "2026-03-01T12:00:00+02:00"))
		ask-all (person :id ?i :rule (= (> 1))) => ((person :id cy :rule (> 1)))
		ask-all (person :id ?i :pets nil) => ((person :id "bob" :pets nil) (person :id cy :pets nil))
		ask-if (person :age "030") => false
		insert (person :version 9223372036854775807) => bad-argument: an object's :version is...
		ask-if (person :age ?x :cash ?x) => false
		achieve (update :where (person :id ann) :set (:age 31 :town "Ely") :version 1) => (:count 1 :version 2)
		achieve (update :where (person :id ann) :set (:age 32) :version 1) => conflict: the person has version 2, not 1
		achieve (update :where (person :id ann) :set (:id eve)) => bad-argument: an object's :id and :version cannot be set
		ask-one (person :town "Ely") => (person :id ann :version 2 :age 31 :pets (cat ?x) :cash 1.10 :town "Ely")
		delete-one (person :id ann :version 1) => 0
		delete-one (person :age (> 10)) => 1
		ask-all (person :id ?) => ((person :id "bob") (person :id cy))`)
	})
}

type person struct {
	ID      string
	Version int64
	Age     int
	Tags    map[string][]byte
}

func TestManyObjectsFromGo(t *testing.T) {
	onBoth(t, func(s *site) {
		people, crowd := database.NewTable[person](s.serve().db, "person"), make([]person, 300)
		for i := range crowd {
			crowd[i] = person{Age: i % 3, Tags: map[string][]byte{"key": {0, 255, byte(i)}}}
		}
		last := is.Must(people.Insert(s.Context(), crowd...))[299]
		is.Equal(s, is.Must(people.One(s.Context(), database.Where("id", "=", last.ID))), person{last.ID, 1, 2, crowd[299].Tags})
		is.Equal(s, is.Must(people.Update(s.Context(), map[string]int{"age": 5}, database.Where("age", ">", 0))), 200)
		is.Equal(s, is.Must(people.DeleteAll(s.Context(), database.Where("version", "=", 2))), 200)
		var wide string
		for i := range 2000 {
			wide += fmt.Sprintf(" :p%d 1", i)
		}
		is.Mentions(s, s.ask("insert", "(person"+wide+")"), "limit", "2000 properties") // with its id
		is.Equal(s, len(is.Must(people.All(s.Context()))), 100)
	})
}

func TestWithNoURLAnyObjectIsKeptUntilRemoval(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	s := (&site{T: t, config: database.Config{Name: "db"}}).serve()
	s.play(`insert (anything :id 1) => (anything :id 1 :version 1)`)
	is.Equal(t, len(is.Must(os.ReadDir(os.TempDir()))), 1)
	s.server.Object("db").Remove()
	is.Eventually(t, "its file has gone", func() bool { return len(is.Must(os.ReadDir(os.TempDir()))) == 0 })
}

// testdata/format-1.sql is what the first release stores. Every later one must open it.
func TestFormat1OpensAndANewerOneDoesNot(t *testing.T) {
	onBoth(t, func(s *site) {
		s.exec(string(is.Must(os.ReadFile(filepath.Join("testdata", "format-1.sql")))))
		s.serve().play(`ask-all (person :id ann) => ((person :id ann :version 2 :age 31 :pets (cat "Tom")))`)
		s.exec("UPDATE bond_format SET objects = 3")
		is.Failure(s, is.Err(database.Host(start(s.T, object.Config{}), s.config)), nil, "format 3", "newer")
	})
}
