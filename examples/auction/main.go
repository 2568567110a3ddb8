// Auction sells a painting on four servers in a ring. One agvent visits the two most
// promising of four bidders, haggles with each and reports the winner. Another, sealed,
// updates the winner's record.
package main

import (
	"context"
	"crypto/ecdh"
	_ "embed"
	"fmt"
	"log"
	"log/slog"
	"slices"
	"strings"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
)

var (
	//go:embed haggle.star
	haggle string
	//go:embed invoice.star
	invoice string
)

// A Painting is advertised as a kind of lot, so the bidders' rules cover it.
type Painting struct {
	Title string
	Price int // the reserve
}

// Sold is what all may know of a sale.
type Sold struct{ Title string }

// Goals are those of the haggling agvent.
type Goals struct{ Opening, Rounds int }

func start(name string) *object.Executable {
	return must(object.Start(object.Config{Name: name, Listen: []string{"tcp://127.0.0.1:0"}, Logger: slog.New(slog.DiscardHandler)}))
}

func startRing(names ...string) (ring []*object.Executable) {
	for i, name := range names {
		var neighbors []string
		if i > 0 {
			neighbors = ring[i-1].URLs()
		}
		if i == len(names)-1 {
			neighbors = append(neighbors, ring[0].URLs()...)
		}
		ring = append(ring, start(name))
		check(pubsub.Host(ring[i], pubsub.Config{Neighbors: neighbors}))
		check(agvent.Host(ring[i], agvent.Limits{}))
	}
	return ring
}

func main() {
	ctx := context.Background()
	ring := startRing("north", "east", "south", "west")
	for _, server := range ring {
		defer server.Close()
	}
	floor := start("floor")
	defer floor.Close()
	keys := map[string]*ecdh.PublicKey{}
	for i, b := range []struct {
		*Bidder
		upTo int
	}{
		{&Bidder{name: "ann", start: 200, ceiling: 330}, 320},
		{&Bidder{name: "bob", start: 200, ceiling: 900}, 350},
		{&Bidder{name: "cat", start: 300, ceiling: 410}, 500},
		{&Bidder{name: "dan", start: 350, ceiling: 480}, 450},
	} {
		keys[b.name] = b.join(ctx, floor, ring[i].URLs()[0], b.upTo)
	}

	seller := must(agvent.Connect(ctx, ring[0], "", agvent.Config{}))
	check(seller.Advertise(ctx, agvent.Type{Name: "painting", Parent: "lot", Attributes: []string{"title", "price"}}))
	check(seller.Advertise(ctx, agvent.Type{Name: "sold", Attributes: []string{"title"}}))

	var winner Bid
	for _, r := range must(seller.Publish(ctx, agvent.Agvent{
		Content: Painting{"Harbour at dawn", 300}, Goals: Goals{Opening: 600, Rounds: 5}, Behavior: must(agvent.Compile("haggle.star", haggle)),
	})) {
		var told struct {
			Bid
			Rounds int
			Way    []string
		}
		check(kqml.Unmarshal(r.Content, &told))
		if r.Content.At(0).Is("winner") {
			winner = told.Bid
		} else {
			fmt.Printf("%s bids %d after %d rounds, reached by %s\n", told.Bidder, told.Price, told.Rounds, strings.Join(serversOf(told.Way, ring), " > "))
		}
	}
	fmt.Println(winner.Bidder, "wins at", winner.Price)

	must(seller.Publish(ctx, agvent.Agvent{
		Content: Sold{"Harbour at dawn"}, Behavior: must(agvent.Compile("invoice.star", invoice)),
		Sealed: Invoice{winner.Price, "gallery-7741"}, For: []*ecdh.PublicKey{keys[winner.Bidder]},
	}))
	for _, name := range []string{"cat", "dan"} {
		record := floor.Local(name)
		fmt.Printf("%s owes %d to %q\n", name, must(object.Get[int](ctx, record, "owes")), must(object.Get[string](ctx, record, "account")))
	}
}

// serversOf leaves out the bidders on a path, whose names are random.
func serversOf(path []string, ring []*object.Executable) []string {
	return slices.Compact(slices.DeleteFunc(path, func(place string) bool {
		return !slices.ContainsFunc(ring, func(server *object.Executable) bool { return server.Name() == place })
	}))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
