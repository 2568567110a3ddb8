package fuzztest_test

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/storage/sqldb"
	. "github.com/bondkqml/bond/internal/testing/fuzztest"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/database"
	"github.com/bondkqml/bond/subprotocol/scheduling"
	"github.com/bondkqml/bond/subprotocol/wrapper"
)

// Tables and objects in SQLite.
func FuzzDatabase(f *testing.F) {
	Scene{Act: func(w *World) {
		path := filepath.Join(w.TempDir(), "shop.db")
		db := is.Must(sqldb.Open(path, false))
		is.Must(db.Exec(`CREATE TABLE part (id INTEGER PRIMARY KEY, name TEXT NOT NULL, price DECIMAL(9, 2), weight REAL,
			sold BOOLEAN, made TIMESTAMP, day DATE, photo BLOB, other, revision INTEGER DEFAULT 1)`))
		is.OK(w, db.Close())
		Need(database.Host(w.Start("alpha"), database.Config{
			Name: "db", URL: path, Tables: []string{"part"}, Versions: map[string]string{"part": "revision"}, Objects: []string{"*"},
		}))
		play(w, "database")
	}}.Fuzz(f)
}

// The program copies its input. A caller's arguments go to the shell, which never looks at them.
func FuzzWrapper(f *testing.F) {
	if _, err := exec.LookPath("sh"); err != nil {
		is.Missing(f, "sh")
	}
	Scene{RealTime: true, Act: func(w *World) {
		config := w.Config("alpha")
		config.Limits.Drain = 50 * time.Millisecond // a run may be left waiting for input
		Need(wrapper.Host(w.Keep(Need(object.Start(config))), wrapper.Config{
			Name: "copier", Command: []string{"sh", "-c", "exec cat", "sh"}, Args: 2, Dir: w.TempDir(), Parallel: 4, OutputLimit: 1000,
		}))
		play(w, "wrapper")
	}}.Fuzz(f)
}

func scheduler(w *World, dir string) *bond.Server {
	return serve(w, "alpha", bond.Config{Directory: directory.Config{Central: true}, Scheduler: &scheduling.Config{Dir: dir, Keep: 3, Contracts: 8}})
}

func provider(w *World) {
	beta := serve(w, "beta", bond.Config{Directory: directory.Config{URL: URL("alpha")}, Setup: withDemo})
	w.OK(beta.Directory.Sync(w.Soon()))
}

// Contracts, and what their providers answer.
func FuzzScheduler(f *testing.F) {
	Scene{Slow: []string{"sleeper"}, Act: func(w *World) {
		scheduler(w, "")
		provider(w)
		play(w, "scheduler")
	}}.Fuzz(f)
}

// A scheduler leaves a stored contract alone, or carries on with it.
func FuzzSchedulerRecords(f *testing.F) {
	Scene{RecordsOnly: true, Slow: []string{"sleeper"}, Act: func(w *World) {
		dir := w.TempDir()
		alpha := scheduler(w, dir)
		provider(w)
		play(w, "scheduler")
		w.Stop(alpha.Executable)

		spoil(w, filepath.Join(dir, "scheduler"), "contracts", "results", "endings")
		s := scheduler(w, dir).Local("scheduler")
		w.Wait(10 * time.Second)
		for _, c := range Need(scheduling.AskContracts.Call(w.Soon(), s, none{})) {
			w.Try(scheduling.AskStatus.Call(w.Soon(), s, c.Ref))
			w.Try(scheduling.Cancel.Call(w.Soon(), s, c.Ref))
		}
	}}.Fuzz(f)
}
