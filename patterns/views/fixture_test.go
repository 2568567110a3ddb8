package views_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/views"
)

func TestMain(m *testing.M) {
	is.Patient(4)
	goleak.VerifyTestMain(m)
}

var quiet = slog.New(slog.DiscardHandler)

type pair struct{ X, Y int }

const chain = "SELECT a.x, b.x AS middle, c.y FROM a JOIN b ON a.y = b.x JOIN c ON b.y = c.x"

// A world has the sources a, b and c in memory, each in its own executable, and an office for the view.
type world struct {
	*testing.T
	net     *objecttest.Network
	limits  object.Limits
	office  *object.Executable
	hosts   [3]*object.Executable
	sources [3]*object.Shadow
	tables  [3][]pair
	view    *object.Shadow
}

func inWorld(t *testing.T, seed uint64, limits object.Limits, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, net: objecttest.NewNetwork(t, seed), limits: limits}
		config := object.Config{Name: "office", Logger: quiet, Limits: limits}
		for i := range w.hosts {
			w.startSource(i)
			config.Connect = append(config.Connect, w.hosts[i].URLs()...)
		}
		w.office = w.net.Start(config)
		is.Must(directory.Host(w.office, directory.Config{}))
		test(w)
	})
}

func (w *world) startSource(i int) {
	name := "abc"[i : i+1]
	w.hosts[i], w.tables[i] = w.net.Start(object.Config{Name: "host-" + name, Logger: quiet, Limits: w.limits}), nil
	w.sources[i] = is.Must(views.HostSource(w.hosts[i], views.SourceConfig{Name: name, Columns: []string{"x", "y"}})).Shadow()
}

func (w *world) host(config views.Config) {
	config.Name, config.Query = "v", chain
	w.view = is.Must(views.Host(w.office, config)).Shadow()
	w.sync()
}

func (w *world) insert(i int, row pair) {
	is.OK(w, views.Insert(w.Context(), w.sources[i], row))
	w.tables[i] = append(w.tables[i], row)
}

func (w *world) delete(i, at int) {
	is.Equal(w, is.Must(views.Delete(w.Context(), w.sources[i], w.tables[i][at])), true)
	w.tables[i] = slices.Delete(w.tables[i], at, at+1)
}

func (w *world) fill(row pair) {
	for i := range w.sources {
		w.insert(i, row)
	}
}

func (w *world) sync() views.Status { return is.Must(views.Sync.Call(w.Context(), w.view, struct{}{})) }
func (w *world) status() views.Status {
	return is.Must(views.AskStatus.Call(w.Context(), w.view, struct{}{}))
}
func (w *world) history() views.History {
	return is.Must(views.AskHistory.Call(w.Context(), w.view, struct{}{}))
}
func (w *world) read() views.Contents {
	return is.Must(views.Read.Call(w.Context(), w.view, struct{}{}))
}

func join(tables [3][]pair) (rows []string) {
	for _, a := range tables[0] {
		for _, b := range tables[1] {
			for _, c := range tables[2] {
				if a.Y == b.X && b.Y == c.X {
					rows = append(rows, fmt.Sprintf("(:x %d :middle %d :y %d)", a.X, b.X, c.Y))
				}
			}
		}
	}
	slices.Sort(rows)
	return rows
}

func sorted(rows []kqml.Value) (texts []string) {
	for _, row := range rows {
		texts = append(texts, row.String())
	}
	slices.Sort(texts)
	return texts
}

func (w *world) converges() {
	w.Helper()
	w.sync()
	is.Equal(w, sorted(w.read().Rows), join(w.tables))
}

// A replica is a view as a subscriber keeps it.
type replica struct {
	version int64
	rows    []kqml.Value
	stale   []string
}

// subscribe calls whole after each version.
func (w *world) subscribe(whole func(*replica)) *replica {
	changes, start := is.Must(views.Changed.Subscribe(w.Context(), w.view)), w.read()
	r := &replica{version: start.Version, rows: start.Rows}
	w.Cleanup(changes.Close)
	changes.Then(func(_ context.Context, c views.Change, err error) {
		if err != nil || c.Version <= r.version {
			return
		}
		if c.Version != r.version+1 {
			w.Errorf("version %d follows %d", c.Version, r.version)
		}
		for _, row := range c.Removed {
			i := slices.Index(r.rows, row)
			r.rows = slices.Delete(r.rows, i, i+1)
		}
		r.rows = append(r.rows, c.Added...)
		if !c.More {
			r.version, r.stale = c.Version, append(r.stale, c.Stale)
			whole(r)
		}
	})
	return r
}
