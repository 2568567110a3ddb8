package fuzztest_test

import (
	"context"
	"testing"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/directory/facilitator"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/service/inside"
	. "github.com/bondkqml/bond/internal/testing/fuzztest"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

type (
	none = struct{}
	gate struct {
		State string `kqml:"state,readonly"`
	}
	ticket struct {
		Code int `kqml:",required"`
	}
)

var (
	passage  = object.NewSubprotocol("passage", object.States("state", "shut", "open"))
	gateKind = is.Must(object.NewKind("gate",
		object.HandleFunc(object.Ask[none, ticket](passage, "buy"), func(context.Context, none) (ticket, error) { return ticket{7}, nil }),
		object.HandleFunc(object.Achieve[ticket, none](passage, "show", object.Leads("shut", "open")), func(context.Context, ticket) (none, error) { return none{}, nil })))
)

// Monitoring, property access, discovery and the demo objects.
func FuzzResident(f *testing.F) {
	Scene{Slow: []string{"sleeper"}, Act: func(w *World) {
		alpha := serve(w, "alpha", bond.Config{Setup: withDemo})
		Need(alpha.Add("gate", gateKind, &gate{}))
		play(w, "resident")

		beta := w.Start("beta", "alpha")
		counter := Need(beta.Find(w.Soon(), "counter"))
		values := Need(object.Watch[int](context.Background(), counter, "value"))
		defer values.Close()
		w.Try(demo.Add.Call(w.Soon(), counter, demo.AddArgs{N: 1}))
		w.Try(values.Next(w.Soon()))
		w.Try(object.AskStatus.Call(w.Soon(), inside.Beside(counter, "resident"), none{}))
		w.Try(subprotocol.Reach(w.Soon(), inside.Beside(counter, "gate"), "open", nil))
	}}.Fuzz(f)
}

// Agents, the life cycle, checkpoints and moves.
func FuzzControl(f *testing.F) {
	Scene{Act: func(w *World) {
		serve(w, "alpha", bond.Config{Directory: directory.Config{Central: true}, Store: checkpoint.Config{Dir: w.TempDir(), Active: 2}})
		serve(w, "beta", bond.Config{Directory: directory.Config{URL: URL("alpha")}, Store: checkpoint.Config{Dir: w.TempDir()}})
		play(w, "control")
	}}.Fuzz(f)
}

// Routing, patterns, groups, matchmaking, a Companions agent and a guest.
func FuzzFacilitator(f *testing.F) {
	Scene{Lasting: []string{"team", "juniors", "ann", "bob"}, Act: func(w *World) {
		serve(w, "alpha", bond.Config{Setup: withDemo, Facilitator: facilitator.Config{LogDir: w.TempDir()}})
		serve(w, "beta", bond.Config{Join: []string{URL("alpha")}, Objects: []bond.Object{{Name: "tally", Kind: "counter"}}})
		w.Wait(time.Second)
		play(w, "facilitator")
	}}.Fuzz(f)
}

// The central directory, its members, the broker and relays.
func FuzzDirectory(f *testing.F) {
	Scene{Act: func(w *World) {
		member := func(name string) *bond.Server {
			return serve(w, name, bond.Config{Directory: directory.Config{URL: URL("alpha")}, Objects: []bond.Object{{Name: name + "-count", Kind: "counter"}}})
		}
		serve(w, "alpha", bond.Config{Directory: directory.Config{Central: true}})
		beta, gamma := member("beta"), member("gamma")
		play(w, "directory")
		for _, name := range []string{"twin", "other"} {
			w.Try(beta.Store.Add(w.Soon(), name, "counter", nil))
		}
		w.OK(beta.Directory.Claim(w.Soon(), "twin"))
		w.Try(gamma.Store.Ensure(w.Soon(), "twin", "counter", kqml.MustParse("(:value 1)")))
		w.OK(gamma.Directory.Sync(w.Soon()))
		w.Try(demo.Add.Call(w.Soon(), Need(gamma.Find(w.Soon(), "other")), demo.AddArgs{N: 1}))
		w.OK(beta.Store.Remove("twin"))
	}}.Fuzz(f)
}
