// Roaming has a van drive past three depots, each with a dispatcher. Orders keep
// coming while it is on the road, and it gets each heavy one once and in order.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// An Order is the event (order :number 1 :kilos 30).
type Order struct {
	Number int
	Kilos  int
}

func startDepot(name string, neighbors ...string) *object.Executable {
	depot := must(object.Start(object.Config{Name: name, Listen: []string{"tcp://127.0.0.1:0"}, Logger: slog.New(slog.DiscardHandler)}))
	check(pubsub.Host(depot, pubsub.Config{Neighbors: neighbors}))
	return depot
}

func main() {
	pisa := startDepot("pisa")
	defer pisa.Close()
	parma := startDepot("parma", pisa.URLs()...)
	defer parma.Close()
	milan := startDepot("milan", parma.URLs()...)
	defer milan.Close()

	ctx := context.Background()
	onBoard := must(object.Start(object.Config{}))
	defer onBoard.Close()
	van := must(pubsub.Connect(ctx, onBoard, pisa.URLs()[0]))
	check(van.Subscribe(ctx, "rule heavy onEvent order where kilos >= 20"))
	check(van.MoveOut(ctx))

	office := must(pubsub.Connect(ctx, milan, ""))
	number := 0
	for _, depot := range []*object.Executable{parma, milan, pisa} {
		for _, kilos := range []int{30, 5, 25, 40} { // the van is on the road
			number++
			check(office.Publish(ctx, Order{number, kilos}))
		}
		check(van.MoveIn(ctx, depot.URLs()[0]))
		fmt.Printf("at %s:", depot.Name())
		for range 2 { // and it leaves the rest for later
			var order Order
			check(must(van.Next(ctx)).Decode(&order))
			fmt.Print(" order ", order.Number)
		}
		fmt.Println()
		check(van.MoveOut(ctx))
	}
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
