package agvent_test

import (
	"context"
	"fmt"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// An agvent goes to a subscriber, asks it for a bid there, and reports back.
func Example() {
	ctx := context.Background()
	exe := is.Must(object.Start(object.Config{}))
	defer exe.Close()
	_ = pubsub.Host(exe, pubsub.Config{})
	_ = agvent.Host(exe, agvent.Limits{})

	type call struct{ Asking int }
	bid := object.Ask[call, int](object.NewSubprotocol("bidding"), "bid")
	kind := is.Must(object.NewKind("bidder", object.HandleFunc(bid, func(_ context.Context, c call) (int, error) { return c.Asking - 50, nil })))
	bidder := is.Must(agvent.Connect(ctx, exe, "", agvent.Config{Object: is.Must(exe.Add("bidder", kind, nil)).Shadow(), Open: []string{"bid"}}))
	_ = bidder.Subscribe(ctx, "rule cheap onAgvent lot where price < 370")
	exe.Go(func(ctx context.Context) { _, _ = bidder.Next(ctx) }) // dialogues are held within Next

	haggle := is.Must(agvent.Compile("haggle.star", `
def on_subscriber(agvent, subscriber):
    agvent.report("offer", price = subscriber.ask("bid", asking = 400))
`))
	type Lot struct{ Price int }
	seller := is.Must(agvent.Connect(ctx, exe, "", agvent.Config{}))
	_ = seller.Advertise(ctx, agvent.Type{Name: "lot", Attributes: []string{"price"}})
	for _, report := range is.Must(seller.Publish(ctx, agvent.Agvent{Content: Lot{Price: 300}, Behavior: haggle})) {
		fmt.Println(report.Content)
	}
	// Output: (offer :price 350)
}
