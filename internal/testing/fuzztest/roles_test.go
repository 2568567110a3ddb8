package fuzztest_test

import (
	"cmp"
	"context"
	"testing"
	"time"

	. "github.com/bondkqml/bond/internal/testing/fuzztest"
	"github.com/bondkqml/bond/patterns/tuplespace"
	"github.com/bondkqml/bond/roles"
	"github.com/bondkqml/bond/roles/contractnet"
	"github.com/bondkqml/bond/roles/mutex"
)

const near = "distance(self.position, peer.position) < 20"

var shopkeeper = roles.NewRole[string, string]("shopkeeper")

// threeNodes stand in a row. Each has a link to the one before, if they are linked.
func threeNodes(w *World, resolver roles.Resolver, linked bool) (nodes []*roles.Node) {
	var before []string
	for i, name := range []string{"van", "baker", "grocer"} {
		node := Need(roles.Host(w.Start(name, before...), roles.Config{Resolver: resolver}))
		w.OK(node.Set("position", []int{5 * i, 0}))
		w.OK(shopkeeper.Serve(node, func(_ context.Context, m string) (string, error) { return m, nil }))
		nodes = append(nodes, node)
		if linked {
			before = []string{name}
		}
	}
	w.Wait(2 * time.Second)
	return nodes
}

func shop(w *World, nodes []*roles.Node, zone roles.Zone) {
	session := Need(shopkeeper.Start(context.Background(), nodes[0], zone.Others(), "good day"))
	defer session.Close()
	w.Try(session.Next(w.Soon()))
	w.Wait(time.Second)
	w.OK(session.SendAll(w.Soon(), "bread"))
	w.OK(nodes[1].Set("position", []int{90, 0}))
	w.Wait(time.Second)
	w.Play("baker", "ann> (ask-one :receiver roles :content (overview))")
	w.OK(nodes[2].Close(w.Soon()))
	w.Wait(time.Second)
}

// A location server, and sessions between its nodes.
func FuzzLocations(f *testing.F) {
	Scene{Act: func(w *World) {
		w.OK(roles.HostLocations(w.Start("alpha"), roles.ServerConfig{Fleet: []string{"van", "baker", "grocer"}}))
		nodes := threeNodes(w, roles.Server(URL("alpha")), false)
		shop(w, nodes, roles.Where(near))
		play(w, "locations")
	}}.Fuzz(f)
}

// Nodes that keep tables of each other, through a dispatcher.
func FuzzTables(f *testing.F) {
	Scene{Lasting: []string{"move-in", "rejoin"}, Act: func(w *World) {
		dispatcher(w, "alpha", "")
		shop(w, threeNodes(w, roles.Tables(URL("alpha")), false), roles.Where(near))
	}}.Fuzz(f)
}

// Nodes that know only their neighbours.
func FuzzAdHoc(f *testing.F) {
	Scene{Act: func(w *World) {
		shop(w, threeNodes(w, roles.AdHoc(), true), roles.Where(near).Within(roles.Cost("distance(self.position, peer.position)"), 30))
	}}.Fuzz(f)
}

// Votes on a lock, and a call for bids.
func FuzzMutexAndContractNet(f *testing.F) {
	hauling := contractnet.New[string, int, string]("hauling")
	Scene{Act: func(w *World) {
		w.OK(roles.HostLocations(w.Start("alpha"), roles.ServerConfig{}))
		nodes := threeNodes(w, roles.Server(URL("alpha")), false)
		var locks []*mutex.Mutex[int]
		for i, node := range nodes {
			locks = append(locks, Need(mutex.New(node, mutex.Config[int]{
				Name: "lanes", Conflict: func(a, b int) bool { return a == b }, Fleet: []string{"van", "baker", "grocer"},
				Space: Need(tuplespace.Host(node.Executable(), "claims", tuplespace.Limits{})),
			})))
			w.OK(hauling.Offer(node, contractnet.Contractor[string, int, string]{
				Bid:     func(context.Context, string) (int, bool) { return -i, i > 0 },
				Perform: func(_ context.Context, task string) (string, error) { return task, nil },
			}))
		}
		w.Wait(time.Second)
		w.OK(locks[0].Lock(w.Soon(), 1, 7, 8))
		_ = locks[1].TryLock(w.Soon(), 2, 7) // it is refused
		w.OK(locks[0].Unlock(7, 8))
		w.OK(locks[1].Lock(w.Soon(), 2, 7))
		w.Try(hauling.Call(w.Soon(), nodes[0], roles.Where(near), "flour", contractnet.Terms[int]{Compare: cmp.Compare[int], Wait: time.Second}))
	}}.Fuzz(f)
}
