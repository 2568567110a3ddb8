package fuzztest_test

import (
	"context"
	"os"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/storage/store"
	. "github.com/bondkqml/bond/internal/testing/fuzztest"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/control"
)

// A ticker is an agent.
type ticker struct {
	control.Agent
	Ticks int               `kqml:"ticks"`
	Tags  map[string]string `kqml:"tags"`
	Pin   string            `kqml:"pin,secret"`
}

func (t *ticker) run(_ context.Context, loop *control.Loop) error {
	for loop.Sleep(time.Second) == nil && loop.Do(func(context.Context) error { t.Ticks++; return nil }) == nil {
	}
	return nil
}

var kinds = []checkpoint.Kind{
	demo.StoredCounter,
	checkpoint.Of[ticker]{Kind: is.Must(object.NewKind("ticker", control.Runs((*ticker).run, control.Restart{}))), Durable: true},
}

// serve starts what bondexec serve would, with kinds that others may create.
func serve(w *World, name string, config bond.Config) *bond.Server {
	listen := config.Listen
	config.Config, config.Store.Kinds, config.Creatable = w.Config(name), kinds, []string{"counter", "ticker", "record"}
	config.Listen = append(config.Listen, listen...)
	s := Need(bond.Start(config))
	w.Keep(s.Executable)
	return s
}

func withDemo(s *bond.Server) error { return demo.Host(s.Executable) }

func script(name string) string {
	return string(is.Must(os.ReadFile(filepath.Join("testdata", name+".txt"))))
}

// play has agents say a script of testdata to alpha.
func play(w *World, name string) {
	w.Helper()
	w.Play("alpha", script(name))
}

// spoil rewrites the records of a closed store, with checksums that fit.
func spoil(w *World, dir string, buckets ...string) {
	s := is.Must(store.Open(dir, 0))
	var changes []store.Change
	for _, bucket := range buckets {
		for _, key := range is.Must(s.Keys(bucket)) {
			changes = append(changes, store.Change{Bucket: bucket, Key: key, Value: w.Record(bucket, is.Must(s.Get(bucket, key)))})
		}
	}
	is.OK(w, s.Write(changes...))
	is.OK(w, s.Close())
}
