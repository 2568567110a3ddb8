package fuzztest_test

import (
	"context"
	"crypto/ecdh"
	"crypto/rand"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/sample/demo"
	. "github.com/bondkqml/bond/internal/testing/fuzztest"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
)

type quote struct{ Price int }

const cheap = "rule cheap onEvent quote where price < 370"

func dispatcher(w *World, name, dir string, neighbors ...string) *object.Executable {
	config := pubsub.Config{Dir: dir, NoWait: true}
	for _, n := range neighbors {
		config.Neighbors = append(config.Neighbors, URL(n))
	}
	return serve(w, name, bond.Config{Dispatcher: &config}).Executable
}

func publish(w *World, c *pubsub.Client, prices ...int) {
	w.Helper()
	for _, price := range prices {
		w.OK(c.Publish(w.Soon(), quote{price}))
	}
}

// What plain agents and clients with tickets say to one dispatcher.
func FuzzDispatcher(f *testing.F) {
	Scene{Lasting: []string{"move-in", "rejoin"}, Act: func(w *World) {
		dispatcher(w, "alpha", "")
		play(w, "dispatcher")
		van := Need(pubsub.Connect(w.Soon(), w.Start("van"), URL("alpha")))
		w.OK(van.Subscribe(w.Soon(), cheap))
		publish(w, van, 1, 400, 2)
		w.Try(van.Next(w.Soon()))
		w.Wait(time.Second)
		w.OK(van.MoveOut(w.Soon()))
		w.OK(van.MoveIn(w.Soon(), URL("alpha")))
		w.Try(van.Next(w.Soon()))
		w.OK(van.Unsubscribe(w.Soon(), cheap))
		w.OK(van.Close(w.Soon()))
	}}.Fuzz(f)
}

// What dispatchers say to each other, through moves, a broken link and a restart without data.
func FuzzNeighbors(f *testing.F) {
	Scene{Lasting: []string{"move-in", "rejoin"}, Act: func(w *World) {
		alpha, beta, gamma := dispatcher(w, "alpha", ""), dispatcher(w, "beta", "", "alpha"), dispatcher(w, "gamma", "", "beta")
		w.Wait(time.Second)
		office, shop := Need(pubsub.Connect(w.Soon(), alpha, "")), Need(pubsub.Connect(w.Soon(), gamma, ""))
		van := Need(pubsub.Connect(w.Soon(), w.Start("van"), URL("beta")))
		w.OK(van.Subscribe(w.Soon(), cheap))
		w.OK(shop.Subscribe(w.Soon(), cheap))
		w.OK(shop.Subscribe(w.Soon(), "(quote . *)"))
		publish(w, office, 1, 2)
		w.Try(shop.Next(w.Soon()))
		publish(w, shop, 3)
		w.OK(van.MoveOut(w.Soon()))
		w.Partition("alpha")
		publish(w, office, 4, 400)
		w.Cut("alpha", "beta")
		w.Cut("alpha", "gamma")
		w.Heal()
		w.Wait(2 * time.Second)
		w.OK(van.MoveIn(w.Soon(), URL("alpha")))
		w.Try(van.Next(w.Soon()))
		w.Stop(beta)
		publish(w, office, 5)
		dispatcher(w, "beta", "", "alpha")
		w.Wait(3 * time.Second)
		w.OK(shop.Close(w.Soon()))
	}}.Fuzz(f)
}

// A dispatcher refuses what it had stored, or carries on with it.
func FuzzDispatcherRecords(f *testing.F) {
	Scene{RecordsOnly: true, Lasting: []string{"move-in", "rejoin"}, Act: func(w *World) {
		dir := w.TempDir()
		alpha, beta := dispatcher(w, "alpha", dir), dispatcher(w, "beta", "", "alpha")
		w.Wait(time.Second)
		van, shop := Need(pubsub.Connect(w.Soon(), w.Start("van"), URL("alpha"))), Need(pubsub.Connect(w.Soon(), beta, ""))
		w.OK(van.Subscribe(w.Soon(), cheap))
		w.OK(shop.Subscribe(w.Soon(), "(quote . *)"))
		publish(w, van, 1, 2)
		w.Try(shop.Next(w.Soon()))
		publish(w, shop, 3)
		w.Try(van.Next(w.Soon()))
		w.OK(van.MoveOut(w.Soon()))
		w.Stop(alpha)

		spoil(w, filepath.Join(dir, "dispatcher"), "dispatcher", "peers", "groups", "parcels", "clients", "subscriptions", "backlogs")
		dispatcher(w, "alpha", dir)
		publish(w, shop, 4)
		w.Wait(2 * time.Second)
		for _, at := range []string{"alpha", "beta"} {
			w.OK(van.MoveIn(w.Soon(), URL(at)))
			w.Try(van.Next(w.Soon()))
			publish(w, van, 5)
		}
	}}.Fuzz(f)
}

var visiting = is.Must(agvent.Compile("visit.star", `
def on_server(agvent, server):
    if len(agvent.path) < 2:
        for s in server.matching():
            agvent.clone(s if s["server"] == server.name else server.routes()[s["server"]])
    else:
        for s in server.matching():
            agvent.clone(s)

def on_subscriber(agvent, subscriber):
    agvent.beliefs["sum"] = subscriber.achieve("add", n = agvent.goals["n"])
    agvent.report("added", sum = agvent.beliefs["sum"])
    subscriber.deliver()
`))

// An agvent's way over two servers to a subscriber. Behaviour runs in copies of the test program,
// where Starlark can reach nothing.
func FuzzAgvents(f *testing.F) {
	Scene{Lasting: []string{"move-in", "rejoin", "attend"}, Act: func(w *World) {
		dispatcher(w, "alpha", "")
		dispatcher(w, "beta", "", "alpha")
		w.Wait(time.Second)
		floor, key := w.Start("floor"), is.Must(ecdh.X25519().GenerateKey(rand.Reader))
		w.OK(demo.Host(floor))
		buyer := Need(agvent.Connect(w.Soon(), floor, URL("beta"), agvent.Config{Object: floor.Local("counter"), Open: []string{"add"}, Key: key, Alert: func(agvent.Alert) {}}))
		w.OK(buyer.Subscribe(w.Soon(), "rule all onAgvent lot where price < 370"))
		floor.Go(func(ctx context.Context) {
			for range 100 {
				_, _ = buyer.Next(ctx) // the publisher hears how it went
			}
		})
		seller := Need(agvent.Connect(w.Soon(), w.Start("office"), URL("alpha"), agvent.Config{}))
		w.OK(seller.Advertise(w.Soon(), agvent.Type{Name: "quote", Parent: "lot", Attributes: []string{"price"}}))
		w.Wait(time.Second)
		reports := Need(seller.Publish(w.Soon(), agvent.Agvent{
			Content: quote{1}, Goals: kqml.MustParse("(:n 2)"), Behavior: visiting, Sealed: quote{2}, For: []*ecdh.PublicKey{key.PublicKey()},
		}))
		if len(reports) == 0 {
			w.OK(errors.New("the agvent met nobody"))
		}
		w.Try(seller.Types(w.Soon()))
		w.Play("alpha", "ann> (ask-one :receiver agvents :content (overview))")
		w.OK(seller.Unadvertise(w.Soon(), "quote"))
	}}.Fuzz(f)
}
