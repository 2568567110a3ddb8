package views_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/negotiate"
	"github.com/bondkqml/bond/patterns/tuplespace"
	"github.com/bondkqml/bond/patterns/views"
)

var slow = objecttest.Faults{MinDelay: 5 * time.Millisecond, MaxDelay: 5 * time.Millisecond}

func TestThePolicyFollowsTheLoad(t *testing.T) {
	inWorld(t, 1, object.Limits{}, func(w *world) {
		w.net.SetFaults(slow)
		w.fill(pair{1, 1})
		w.host(views.Config{})
		var steps []string
		w.office.Go(func(ctx context.Context) {
			for c, err := range tuplespace.Named(w.office, "v.space").Watch(ctx, kqml.MustPattern(`(switching-plan &key :policy "nested-sweep")`)) {
				if err == nil && !c.Taken {
					steps = append(steps, c.Tuple.Get("next").Text())
				}
			}
		})
		for i := range 100 {
			w.insert(0, pair{i, 1})
			time.Sleep(time.Millisecond)
		}
		is.Equal(w, w.sync().Policy, views.NestedSweep)
		for range 100 {
			w.delete(0, 0)
			time.Sleep(100 * time.Millisecond)
		}
		w.converges()
		var story []string
		for _, a := range w.history().Agreements {
			story = append(story, fmt.Sprint(a.Policy, " ", a.Method, ": ", a.Cause))
		}
		is.Equal(w, story, []string{"strobe task-driven: the task began", "nested-sweep conflict-driven: v revised its task", "strobe conflict-driven: v revised its task"})
		is.Mentions(w, w.history().Agreements[0].Options[1].Lost, "ties with strobe, which comes first")
		is.Equal(w, steps, []string{"create", "bind", "destroy", "done"})
		is.Equal(w, w.office.Object("v.policy-2"), nil)
		is.Equal(w, is.Must(object.Get[views.Policy](w.Context(), is.Must(w.hosts[0].Find(w.Context(), "v.policy-3")), "policy")), views.Strobe)
	})
}

func TestSourcesAndClientsHaveASay(t *testing.T) {
	inWorld(t, 1, object.Limits{}, func(w *world) {
		w.host(views.Config{Priorities: map[string]float64{"auditor": 10}})
		latest := func() negotiate.Agreement {
			time.Sleep(3 * time.Second)
			all := w.history().Agreements
			is.Equal(w, w.status().Policy, views.Policy(all[len(all)-1].Policy))
			return all[len(all)-1]
		}
		is.Must(views.Revise.Call(w.Context(), w.sources[1], negotiate.Quality{AtMost: negotiate.Figures{"client": 9}, AtLeast: negotiate.Figures{"complete": 1}}))
		is.Equal(w, latest().Policy+": "+latest().Options[0].Lost, "c-strobe: b rejects it: complete is 0, and must be at least 1")

		client := w.net.Start(object.Config{Name: "client", Connect: w.office.URLs()})
		is.Must(negotiate.Join(w.Context(), client, is.Must(client.Find(w.Context(), "v.space")), negotiate.Party{
			Topic: "v", Name: "auditor", Condition: negotiate.Condition{Quality: negotiate.Quality{AtMost: negotiate.Figures{"complete": 0}}},
		}))
		is.Equal(w, fmt.Sprint(latest().Policy, " ", latest().Method), "strobe priority-driven")
	})
}

func TestCompleteConsistencyIsNeverGivenUp(t *testing.T) {
	inWorld(t, 1, object.Limits{}, func(w *world) {
		w.host(views.Config{Complete: true, Priorities: map[string]float64{"a": 100}})
		is.Must(views.Revise.Call(w.Context(), w.sources[0], negotiate.Quality{AtMost: negotiate.Figures{"complete": 0}}))
		time.Sleep(time.Minute)
		is.OK(w, tuplespace.Named(w.office, "v.space").Put(negotiate.Agreement{Topic: "v", Round: 99, Policy: "strobe"}))
		time.Sleep(time.Minute)
		is.Equal(w, w.status().Policy, views.CStrobe)
		policy := is.Must(w.hosts[0].Find(w.Context(), "v.policy-1"))
		is.Failure(w, is.Err(policy.Ask(w.Context(), kqml.MustParseMessage("(achieve :content (hand-over))"))), object.ErrDenied)
	})
}

func TestAStarvingStrobeIsReplaced(t *testing.T) {
	inWorld(t, 1, object.Limits{}, func(w *world) {
		w.net.SetFaults(slow)
		w.fill(pair{1, 1})
		w.host(views.Config{Quality: negotiate.Quality{AtLeast: negotiate.Figures{"server": 0.5}, AtMost: negotiate.Figures{"complete": 0}}})
		for i := range 600 {
			w.insert(0, pair{i, 1})
			time.Sleep(10 * time.Millisecond)
		}
		all := w.history().Agreements
		is.Equal(w, all[0].Policy, "strobe")
		is.Mentions(w, all[len(all)-1].Options[0].Lost, "global constraint: starves")
		is.Equal(w, w.status().Rows > 500, true)
	})
}

func TestTheCostModelStaysFinite(t *testing.T) {
	for _, n := range []int{1, 2, 500} {
		for _, a := range []float64{0, 1} {
			c := views.CStrobe.Cost(views.Load{Sources: n, Inserts: a, Continuity: a})
			is.Equal(t, math.IsInf(c.Messages, 0) || strings.Contains(fmt.Sprint(c), "NaN"), false)
		}
	}
	is.Equal(t, views.CStrobe.Cost(views.Load{Sources: 4, Inserts: 1, Continuity: 1}), views.Cost{Messages: 19, Client: 10, Server: 3})
}

func TestASteadyRandomLoadSettlesAndARealChangeIsStillFollowed(t *testing.T) {
	for _, wanted := range []negotiate.Quality{{}, {AtMost: negotiate.Figures{"server": 0.5}}} {
		inWorld(t, 1, object.Limits{}, func(w *world) {
			w.host(views.Config{})
			is.Must(views.Revise.Call(w.Context(), w.sources[0], wanted))
			random := rand.New(rand.NewPCG(1, 2))
			switchesIn := func(d time.Duration) int64 {
				before := w.status().Switches
				for began := time.Now(); time.Since(began) < d; time.Sleep(100 * time.Millisecond) {
					for range 1 + random.IntN(3) {
						if random.IntN(2) == 0 || len(w.tables[0]) == 0 {
							w.insert(0, pair{0, 1})
						} else {
							w.delete(0, 0)
						}
					}
				}
				return w.status().Switches - before
			}
			settling, settled := switchesIn(2*time.Minute), switchesIn(2*time.Minute)
			if settling > 7 || settled > 1 {
				w.Errorf("%d switches, and then %d", settling, settled)
			}
			is.Must(views.Revise.Call(w.Context(), w.sources[0], negotiate.Quality{AtLeast: negotiate.Figures{"complete": 1}}))
			time.Sleep(2 * time.Second)
			is.Equal(w, w.status().Policy == views.Sweep || w.status().Policy == views.CStrobe, true)
		})
	}
}

func TestAPriorityNeedsNoHost(t *testing.T) {
	inWorld(t, 1, object.Limits{}, func(w *world) {
		w.view = is.Must(views.Host(w.office, views.Config{Name: "v", Query: "SELECT x FROM a@host-a", Priorities: map[string]float64{"A": 3}})).Shadow()
		time.Sleep(time.Second)
		is.Equal(w, w.history().Agreements[0].Conditions[0].Priority, 3)
	})
}
