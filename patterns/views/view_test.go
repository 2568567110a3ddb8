package views_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/negotiate"
	"github.com/bondkqml/bond/patterns/views"
)

func (w *world) churn(random *rand.Rand, updates int, between func()) {
	for range updates {
		if i := random.IntN(3); random.IntN(10) < len(w.tables[i]) {
			w.delete(i, random.IntN(len(w.tables[i])))
		} else {
			w.insert(i, pair{random.IntN(3), random.IntN(3)})
		}
		time.Sleep(time.Duration(random.IntN(3)*random.IntN(20)) * time.Millisecond)
		between()
	}
}

// states notes the view after each update, in the order in which they reach the office. That is
// the order of the view's log, as long as no two arrive at the same instant.
func (w *world) states() func() [][]string {
	var mu sync.Mutex
	tables, all := w.tables, [][]string{join(w.tables)}
	for i := range tables {
		tables[i] = slices.Clone(tables[i])
	}
	w.Cleanup(inside.Executable(w.office).Monitor().Tap(func(m core.Traffic) {
		item := m.Message.Content()
		if m.Kind != core.Received || !item.At(0).Is("inserted") && !item.At(0).Is("deleted") {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		i := int(m.Link.Peer()[len("host-")] - 'a')
		x, _ := item.At(2).At(1).Int()
		y, _ := item.At(2).At(2).Int()
		row := pair{int(x), int(y)}
		if i == 2 { // the view needs c.y first
			row = pair{row.Y, row.X}
		}
		if at := slices.Index(tables[i], row); item.At(0).Is("deleted") {
			tables[i] = slices.Delete(tables[i], at, at+1)
		} else {
			tables[i] = append(tables[i], row)
		}
		all = append(all, join(tables))
	}))
	return func() [][]string {
		mu.Lock()
		defer mu.Unlock()
		return slices.CompactFunc(slices.Clone(all), slices.Equal)
	}
}

func TestSubscribersSeeOnlyStatesThatTheTablesHad(t *testing.T) {
	wishes := []negotiate.Quality{
		{Minimize: negotiate.Figures{"server": 1}}, {AtLeast: negotiate.Figures{"complete": 1}}, {Maximize: negotiate.Figures{"messages": 1}},
		{Maximize: negotiate.Figures{"client": 1}}, {},
	}
	var switches int64
	for seed := range uint64(40) {
		policy := []views.Policy{views.Strobe, views.CStrobe, views.Sweep, views.NestedSweep, "", "", "", ""}[seed%8]
		inWorld(t, seed, object.Limits{}, func(w *world) {
			w.fill(pair{1, 1})
			w.host(views.Config{Policy: policy, Dwell: -1})
			w.net.SetFaults(objecttest.Faults{MinDelay: time.Millisecond, MaxDelay: 15 * time.Millisecond})
			seen, states := [][]string{join(w.tables)}, w.states()
			w.subscribe(func(r *replica) { seen = append(seen, sorted(r.rows)) })
			random := rand.New(rand.NewPCG(seed, 0))
			w.churn(random, 80, func() {
				if policy == "" && random.IntN(8) == 0 {
					is.Must(views.Revise.Call(w.Context(), w.view, wishes[random.IntN(len(wishes))]))
				}
			})
			w.converges()
			synctest.Wait()
			left := states()
			if policy == views.CStrobe || policy == views.Sweep {
				is.Equal(w, seen, left)
			}
			for _, state := range seen {
				at := slices.IndexFunc(left, func(other []string) bool { return slices.Equal(other, state) })
				is.Equal(w, fmt.Sprint(seed, at >= 0), fmt.Sprint(seed, true))
				left = left[at+1:]
			}
			is.Equal(w, w.status().Loads, 1)
			switches += w.status().Switches
		})
	}
	is.Equal(t, switches > 40, true)
}

func TestTheConversationOfAView(t *testing.T) {
	inWorld(t, 1, object.Limits{}, func(w *world) {
		w.fill(pair{1, 1})
		w.host(views.Config{Policy: views.Sweep})
		w.net.Transcript("testdata/update.txt", func() {
			w.insert(1, pair{1, 1})
			time.Sleep(time.Millisecond)
		})
		w.net.Play("testdata/client.txt", w.office.URLs()[0])
		w.net.Play("testdata/source.txt", w.hosts[0].URLs()[0])
	})
}

func TestAViewGoesStaleAndConvergesAfterARestart(t *testing.T) {
	inWorld(t, 1, object.Limits{}, func(w *world) {
		w.fill(pair{1, 1})
		w.host(views.Config{})
		r := w.subscribe(func(*replica) {})
		began := time.Now()
		is.OK(w, w.hosts[1].Close())
		is.Equal(w, time.Since(began) < time.Second, true) // it does not wait for the feed to end
		w.insert(0, pair{2, 1})
		time.Sleep(time.Minute)

		status, contents := w.status(), w.read()
		is.Mentions(w, status.Stale, "source b")
		is.Equal(w, status.Lag.Round(time.Second), time.Minute)
		is.Equal(w, fmt.Sprint(contents.Stale != "", contents.Rows), "true [(:x 1 :middle 1 :y 1)]")
		is.Failure(w, is.Err(views.Sync.Call(w.Context(), w.view, struct{}{})), views.ErrStale, "source b")
		for _, stale := range []bool{false, true} {
			for _, err := range views.Rows.All(w.Context(), w.view, views.Staleness{Stale: stale}) {
				is.Equal(w, errors.Is(err, views.ErrStale), !stale)
			}
		}

		w.startSource(1) // its rows get the same ids as before
		w.insert(1, pair{1, 2})
		w.insert(2, pair{2, 5})
		w.converges()
		synctest.Wait()
		is.Equal(w, sorted(r.rows), join(w.tables))
		is.Equal(w, fmt.Sprint(len(r.stale), r.stale[0] != "", r.stale[1] != ""), "2 true false")
	})
}

func TestAViewConvergesAfterLostMessagesWithoutBeingAsked(t *testing.T) {
	var loads int64
	for seed := range uint64(30) {
		inWorld(t, seed, object.Limits{}, func(w *world) {
			w.host(views.Config{})
			w.net.SetFaults(objecttest.Faults{MaxDelay: 10 * time.Millisecond, Loss: 0.02})
			w.churn(rand.New(rand.NewPCG(seed, 0)), 30, func() {})
			w.net.SetFaults(objecttest.Faults{})
			time.Sleep(2 * time.Minute)
			is.Equal(w, sorted(w.read().Rows), join(w.tables))
			is.Equal(w, fmt.Sprint(w.status().Stale, w.status().Pending), "0")
			loads += w.status().Loads
		})
	}
	is.Equal(t, loads > 40, true)
}

func TestAViewSaysHowFarBehindItIs(t *testing.T) {
	inWorld(t, 1, object.Limits{}, func(w *world) {
		w.host(views.Config{Policy: views.Sweep})
		time.Sleep(time.Hour)
		w.net.Partition("host-b")
		w.insert(0, pair{1, 1})
		w.insert(0, pair{2, 1})
		time.Sleep(3 * time.Second)
		status, points := w.status(), w.history().Points
		is.Equal(w, fmt.Sprint(status.Pending, status.Lag, status.Loads), "2 3s 1")
		is.Equal(w, len(points), 120)
		is.Equal(w, points[116], views.Point{At: points[116].At, Policy: views.Sweep, Lag: time.Second, Updates: 2, Messages: 4, Cost: views.Cost{Messages: 5, Client: 3, Server: 1}})
		w.net.Heal()
		is.Equal(w, w.sync().Lag, 0)
	})
}

func TestLargeThingsGoInParts(t *testing.T) {
	inWorld(t, 1, object.Limits{MessageSize: 4096}, func(w *world) {
		for i := range 600 {
			w.insert(1, pair{1, 1000 + i})
			w.insert(2, pair{1000 + i, i})
		}
		w.host(views.Config{})
		r := w.subscribe(func(*replica) {})
		w.insert(0, pair{7, 1})
		is.Equal(w, fmt.Sprint(w.sync().Rows, w.status().Loads), "600 1")
		is.Failure(w, is.Err(views.Read.Call(w.Context(), w.view, struct{}{})), object.ErrLimit, "600 rows", "stream them")
		var streamed []kqml.Value
		for row, err := range views.Rows.All(w.Context(), w.view, views.Staleness{}) {
			is.OK(w, err)
			streamed = append(streamed, row)
		}
		synctest.Wait()
		is.Equal(w, sorted(streamed), join(w.tables))
		var copied []kqml.Value
		for part, err := range views.Snapshot.All(w.Context(), w.view, views.Staleness{}) {
			is.OK(w, err)
			copied = append(copied, part.Added...)
			is.Equal(w, fmt.Sprint(part.Version, part.More), fmt.Sprint(r.version, len(copied) < 600))
		}
		is.Equal(w, copied, streamed)
		is.Equal(w, sorted(r.rows), join(w.tables))
	})
}

func TestLimitsMakeAViewStaleUntilItFits(t *testing.T) {
	inWorld(t, 1, object.Limits{}, func(w *world) {
		w.fill(pair{1, 1})
		w.host(views.Config{Policy: views.Sweep, MaxRows: 2, MaxPending: 5})
		w.fill(pair{1, 1})
		time.Sleep(time.Minute)
		is.Mentions(w, w.status().Stale, "too many rows: the limit is 2")
		w.delete(0, 0)
		w.delete(1, 0)
		w.converges()

		w.net.Partition("host-b")
		for i := range 6 {
			w.insert(0, pair{0, 10 + i})
		}
		time.Sleep(time.Millisecond)
		is.Mentions(w, w.status().Stale, "too many updates are pending: the limit is 5")
		w.net.Heal()
		w.converges()
	})
}

func TestAViewMayWaitForItsSource(t *testing.T) {
	inWorld(t, 1, object.Limits{}, func(w *world) {
		w.view = is.Must(views.Host(w.office, views.Config{Name: "v", Query: "SELECT * FROM late", Wait: true})).Shadow()
		time.Sleep(time.Minute)
		is.Failure(w, is.Err(views.Read.Call(w.Context(), w.view, struct{}{})), views.ErrStale, "source late", "unknown receiver")
		late := is.Must(views.HostSource(w.office, views.SourceConfig{Name: "late", Columns: []string{"Unit_Price", "note"}}))
		is.OK(w, views.Insert(w.Context(), late.Shadow(), struct{ UnitPrice float64 }{1.5}))
		w.sync()
		is.Equal(w, fmt.Sprint(w.read().Columns, w.read().Rows), "[Unit_Price note] [(:unit-price 1.5 :note nil)]")
		is.Equal(w, w.history().Agreements[0].Method, negotiate.TaskDriven)
		late.Remove()
		time.Sleep(time.Second)
		is.Mentions(w, w.status().Stale, "source late")
	})
}

func TestRemovingAViewRemovesItsObjects(t *testing.T) {
	inWorld(t, 1, object.Limits{}, func(w *world) {
		names := func() (all []string) {
			time.Sleep(time.Second)
			for o := range w.office.Objects() {
				if strings.HasPrefix(o.Name(), "v") {
					all = append(all, o.Name())
				}
			}
			return slices.Sorted(slices.Values(all))
		}
		slots := func() int {
			return is.Must(object.AskStatus.Call(w.Context(), w.hosts[0].Local("resident"), struct{}{})).Slots
		}
		idle := slots()
		for range 2 {
			w.host(views.Config{})
			is.Equal(w, names(), []string{"v", "v.policy-1", "v.space"})
			w.office.Object("v").Remove()
			is.Equal(w, names(), nil)
			is.Equal(w, slots(), idle)
		}
	})
}

func TestWhatCannotBeAViewIsRefusedByName(t *testing.T) {
	inWorld(t, 1, object.Limits{}, func(w *world) {
		for query, want := range map[string]string{
			"SELECT x FROM nowhere":                              "source nowhere",
			"SELECT x FROM resident":                             "resident is not a source",
			"SELECT x FROM a.parts":                              "a has no table parts; it serves a",
			"SELECT a.z FROM a":                                  "a has no column z; it has x, y",
			"SELECT z FROM a JOIN b ON a.x = b.x":                "no table has a column z",
			"SELECT d.x FROM a":                                  "the query has no table d",
			"SELECT x FROM a JOIN b ON a.x = b.x":                "x is ambiguous: write a.x or b.x",
			"SELECT * FROM a JOIN b ON a.x = b.x":                "two columns of the view are called x",
			"SELECT a.x FROM a\nLEFT JOIN b ON a.x = b.x":        "line 2, column 1 of the query: LEFT JOIN is not supported",
			"SELECT a.x FROM a FULL OUTER JOIN b ON a.x = b.x":   "FULL JOIN is not supported",
			"SELECT a.x FROM a JOIN b USING (x)":                 "USING is not supported",
			"SELECT a.x FROM a JOIN a AS twin ON a.x = twin.y":   "a is named twice: a self-join",
			"SELECT a.x FROM a, b":                               "no = joins b to a",
			"SELECT a.x FROM a JOIN b ON a.x < b.x":              "no = joins b to a",
			"SELECT a.x FROM a JOIN b ON a.x = b.x OR a.y = b.y": "no = joins b to a",
			"SELECT count(*) FROM a":                             "count() is not supported",
			"SELECT x FROM a GROUP BY x":                         "GROUP BY is not supported",
			"SELECT DISTINCT x FROM a":                           "DISTINCT is not supported",
			"SELECT x FROM a WHERE x + 1 > 2":                    "arithmetic is not supported",
			"SELECT x*2 FROM a":                                  "column 9 of the query: arithmetic is not supported",
			"SELECT x FROM a WHERE a.x -1 > 2":                   "arithmetic is not supported",
			"SELECT x FROM a WHERE x-1 > 2":                      "arithmetic is not supported",
			"SELECT x FROM a WHERE x IS TRUE":                    "IS TRUE is not supported",
			"SELECT x FROM a WHERE x > DATE '2026-01-01'":        "without DATE",
			"SELECT x FROM a WHERE x IN (SELECT x FROM b)":       "a subquery is not supported",
			"SELECT x FROM a WHERE x = ‘a’":                      "curly quote",
			"SELECT x FROM a WHERE x = 'a":                       "never closed",
			"SELECT x FROM a WHERE":                              "ends too soon",
			"SELECT x, FROM a":                                   "did not expect",
			"DELETE FROM a":                                      `did not expect "DELETE"`,
			"":                                                   "ends too soon",
			"SELECT x FROM a WHERE " + strings.Repeat("(", 9999): "nested too deeply",
		} {
			is.Failure(w, is.Err(views.Host(w.office, views.Config{Name: "v", Query: query})), nil, "view v", want)
		}
		for want, config := range map[string]views.Config{
			`cannot be "swoop"`:              {Policy: "swoop"},
			"one of [c-strobe sweep]":        {Policy: views.Strobe, Complete: true},
			`there is no measure "speed"`:    {Quality: negotiate.Quality{Maximize: negotiate.Figures{"speed": 1}}},
			"priority of a must be a number": {Priorities: map[string]float64{"a": -1}},
		} {
			config.Name, config.Query = "v", chain
			is.Failure(w, is.Err(views.Host(w.office, config)), nil, want)
		}
		w.host(views.Config{})
	})
}

func TestAViewWorksThroughARelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		net := objecttest.NewNetwork(t, 1)
		hub := net.Start(object.Config{Name: "hub", Logger: quiet})
		is.Must(directory.Host(hub, directory.Config{Central: true}))
		hidden := func(name string) *object.Executable {
			exe := is.Must(object.Start(object.Config{Name: name, Network: net.Host(name), Logger: quiet}))
			t.Cleanup(func() { _ = exe.Close() })
			is.Must(directory.Host(exe, directory.Config{URL: hub.URLs()[0]}))
			return exe
		}
		shop, office := hidden("shop"), hidden("office")
		source := is.Must(views.HostSource(shop, views.SourceConfig{Name: "a", Columns: []string{"x", "y"}})).Shadow()
		time.Sleep(time.Second)
		w := &world{T: t, view: is.Must(views.Host(office, views.Config{Name: "v", Query: "SELECT x FROM a"})).Shadow()}
		time.Sleep(10 * time.Minute)
		is.OK(t, views.Insert(t.Context(), source, pair{1, 2}))
		is.Must(views.Revise.Call(t.Context(), source, negotiate.Quality{AtLeast: negotiate.Figures{"complete": 1}}))
		time.Sleep(time.Minute)
		is.Equal(t, fmt.Sprint(w.read().Rows, w.status().Loads, " ", w.history().Agreements[1].Method), "[(:x 1)] 1 conflict-driven")
		is.OK(t, shop.Close())
		time.Sleep(time.Second)
		is.Mentions(t, w.status().Stale, "source a")
	})
}

func TestManyLargeAnswersDoNotEndAFeed(t *testing.T) {
	inWorld(t, 1, object.Limits{}, func(w *world) {
		for i := range 1000 {
			w.insert(1, pair{1, i})
		}
		const query = "SELECT a.x FROM a JOIN b ON a.y = b.x WHERE b.y = 0"
		w.view = is.Must(views.Host(w.office, views.Config{Name: "v", Query: query, Policy: views.Strobe})).Shadow()
		w.sync()
		w.net.Partition("host-b")
		for i := range 400 {
			w.insert(0, pair{i, 1})
		}
		time.Sleep(time.Second)
		w.net.Heal()
		is.Equal(w, fmt.Sprint(w.sync().Rows, w.status().Loads), "400 1")
	})
}
