package contractnet_test

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/roles"
	"github.com/bondkqml/bond/roles/contractnet"
)

// An office gives a load to the truck that asks least.
func Example() {
	ctx := context.Background()
	hub := is.Must(object.Start(object.Config{Name: "office", Listen: []string{"tcp://127.0.0.1:0"}}))
	defer hub.Close()
	_ = roles.HostLocations(hub, roles.ServerConfig{})
	config := roles.Config{Resolver: roles.Server(hub.URLs()[0]), Timeout: time.Minute}

	hauling := contractnet.New[string, int, string]("hauler")
	for name, price := range map[string]int{"lorry": 90, "van": 40} {
		exe := is.Must(object.Start(object.Config{Name: name, Listen: []string{"tcp://127.0.0.1:0"}}))
		defer exe.Close()
		truck := is.Must(roles.Host(exe, config))
		_ = hauling.Offer(truck, contractnet.Contractor[string, int, string]{
			Bid:     func(context.Context, string) (int, bool) { return price, true },
			Perform: func(_ context.Context, load string) (string, error) { return load + " delivered", nil },
		})
		_ = truck.Flush(ctx)
	}

	office := is.Must(roles.Host(hub, roles.Config{Resolver: roles.Server(""), Timeout: time.Minute}))
	won := is.Must(hauling.Call(ctx, office, roles.Zone{}.Others(), "piano", contractnet.Terms[int]{Compare: cmp.Compare[int], Wait: time.Minute}))
	fmt.Println(won.Node, won.Bid, won.Result)
	// Output: van 40 piano delivered
}
