package pubsub_test

import (
	"context"
	"fmt"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// A subscriber leaves one dispatcher, and gets at another what was published meanwhile.
func Example() {
	ctx := context.Background()
	east := is.Must(object.Start(object.Config{Name: "east", Listen: []string{"tcp://127.0.0.1:0"}}))
	defer east.Close()
	_ = pubsub.Host(east, pubsub.Config{})
	west := is.Must(object.Start(object.Config{Name: "west", Listen: []string{"tcp://127.0.0.1:0"}}))
	defer west.Close()
	_ = pubsub.Host(west, pubsub.Config{Neighbors: east.URLs()})

	exe := is.Must(object.Start(object.Config{}))
	defer exe.Close()
	buyer := is.Must(pubsub.Connect(ctx, exe, east.URLs()[0]))
	_ = buyer.Subscribe(ctx, "rule cheap onEvent quote where price < 370")
	_ = buyer.MoveOut(ctx)

	type Quote struct{ Price int }
	seller := is.Must(pubsub.Connect(ctx, exe, east.URLs()[0]))
	_ = seller.Publish(ctx, Quote{Price: 400})
	_ = seller.Publish(ctx, Quote{Price: 300})

	_ = buyer.MoveIn(ctx, west.URLs()[0])
	fmt.Println(buyer.Next(ctx))
	// Output: (quote :price 300) <nil>
}
