package fuzztest_test

import (
	"context"
	"iter"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/sample/demo"
	. "github.com/bondkqml/bond/internal/testing/fuzztest"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns"
	"github.com/bondkqml/bond/patterns/negotiate"
	"github.com/bondkqml/bond/patterns/tuplespace"
	"github.com/bondkqml/bond/patterns/views"
)

type upTo struct{ To uint8 }

var (
	listing     = object.NewSubprotocol("listing")
	count       = patterns.NewStream[upTo, int](listing, "count")
	logIn       = patterns.NewService[none](listing, "log-in")
	numbersKind = is.Must(object.NewKind("numbers",
		patterns.HandleStream(count, func(_ *none, _ context.Context, a upTo) iter.Seq2[int, error] {
			return func(yield func(int, error) bool) {
				for i := 0; i < int(a.To) && yield(i, nil); i++ {
				}
			}
		}),
		patterns.HandleClients(logIn, gateKind, func(*none, context.Context, none) (*gate, error) { return &gate{}, nil })))
)

func drain[T any](w *World, stream iter.Seq2[T, error]) {
	w.Helper()
	for _, err := range stream {
		w.OK(err)
	}
}

// Streams and sessions, directly and through a relay.
func FuzzStreams(f *testing.F) {
	Scene{Act: func(w *World) {
		alpha := w.Start("alpha")
		Need(alpha.Add("numbers", numbersKind, &none{}))
		w.OK(demo.Host(alpha))
		play(w, "streams")

		numbers := Need(w.Start("beta", "alpha").Find(w.Soon(), "numbers"))
		drain(w, count.All(w.Soon(), numbers, upTo{200}))
		drain(w, patterns.StreamAll(w.Soon(), numbers, kqml.MustParse("(count :to 2)")))
		session := Need(logIn.Open(w.Soon(), numbers, none{}))
		defer session.Close()
		w.Try(object.Get[string](w.Soon(), session.Shadow, "state"))
	}}.Fuzz(f)
}

func FuzzTuplespace(f *testing.F) {
	Scene{Act: func(w *World) {
		Need(tuplespace.Host(w.Start("alpha"), "jobs", tuplespace.Limits{Bytes: 8 << 10, Waiters: 4}))
		play(w, "tuplespace")
	}}.Fuzz(f)
}

// A facilitator and its parties, through an agreement, a conflict and a concession.
func FuzzNegotiate(f *testing.F) {
	Scene{Act: func(w *World) {
		ctx, alpha := context.Background(), w.Start("alpha")
		Need(negotiate.Facilitate(ctx, alpha, Need(tuplespace.Host(alpha, "talks", tuplespace.Limits{})), negotiate.Config{
			Topic: "delivery", Parties: []string{"buyer", "seller"}, Deadline: time.Second, Dwell: time.Second,
			Catalog: func(tasks map[string]negotiate.Task) []negotiate.Policy {
				return []negotiate.Policy{
					{Name: "air", Measures: negotiate.Figures{"days": 1, "price": 90 + tasks["buyer"].Facts["kilos"]}},
					{Name: "sea", Measures: negotiate.Figures{"days": 20, "price": 10}},
				}
			},
		}))
		beta := w.Start("beta", "alpha")
		talks := Need(beta.Find(w.Soon(), "talks"))
		buyer := Need(negotiate.Join(ctx, beta, talks, negotiate.Party{
			Topic: "delivery", Name: "buyer",
			Condition: negotiate.Condition{Task: negotiate.Task{Role: "buys", Facts: negotiate.Figures{"kilos": 2}}, Quality: negotiate.Quality{AtMost: negotiate.Figures{"days": 7}}},
			Concede: func(negotiate.Condition, negotiate.Conflict) (negotiate.Condition, bool) {
				return negotiate.Condition{}, true
			},
		}))
		seller := Need(negotiate.Join(ctx, beta, talks, negotiate.Party{
			Topic: "delivery", Name: "seller", Condition: negotiate.Condition{Quality: negotiate.Quality{Minimize: negotiate.Figures{"price": 1}, Maximize: negotiate.Figures{"days": 1}}},
		}))
		w.Wait(2 * time.Second)
		w.OK(seller.Revise(negotiate.Condition{Quality: negotiate.Quality{AtLeast: negotiate.Figures{"days": 10}}}))
		w.Wait(2 * time.Second)
		w.OK(buyer.Leave(w.Soon()))
	}}.Fuzz(f)
}

// Sources, and a view of each policy over them.
func FuzzViews(f *testing.F) {
	Scene{Act: func(w *World) {
		alpha, beta := w.Start("alpha"), w.Start("beta", "alpha")
		var sources []*object.Shadow
		for _, name := range []string{"a", "b", "c"} {
			sources = append(sources, Need(views.HostSource(alpha, views.SourceConfig{Name: name, Columns: []string{"x", "y"}})).Shadow())
			w.OK(views.Insert(w.Soon(), sources[len(sources)-1], kqml.MustParse("(:x 1 :y 1)")))
		}
		for _, policy := range []views.Policy{"", views.Strobe, views.CStrobe, views.Sweep, views.NestedSweep} {
			Need(views.Host(beta, views.Config{
				Name: "view" + string(policy), Policy: policy, Wait: true, Dwell: time.Second,
				Query: "SELECT a.x, c.y FROM a JOIN b ON a.y = b.x JOIN c ON b.y = c.x WHERE a.x < 9",
			}))
		}
		w.Wait(time.Second)
		w.SetFaults(objecttest.Faults{MinDelay: 10 * time.Millisecond, MaxDelay: 10 * time.Millisecond})
		for _, source := range sources { // these meet each other's queries
			w.OK(views.Insert(w.Soon(), source, kqml.MustParse("(:x 1.0 :y 1)")))
			w.Try(views.Delete(w.Soon(), source, kqml.MustParse("(:x 1 :y 1)")))
			w.Wait(15 * time.Millisecond)
		}
		play(w, "sources")
		w.Play("beta", script("views"))
	}}.Fuzz(f)
}
