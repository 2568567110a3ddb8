package roles_test

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/roles"
)

// A van greets the shops that are near, as it drives along.
func Example() {
	ctx := context.Background()
	start := func(name string) *object.Executable {
		return is.Must(object.Start(object.Config{Name: name, Listen: []string{"tcp://127.0.0.1:0"}, Logger: slog.New(slog.DiscardHandler)}))
	}
	hub := start("hub")
	defer hub.Close()
	_ = roles.HostLocations(hub, roles.ServerConfig{})
	config := roles.Config{Resolver: roles.Server(hub.URLs()[0]), Timeout: time.Minute}

	shopkeeper := roles.NewRole[string, string]("shopkeeper")
	for name, position := range map[string]int{"baker": 10, "grocer": 100} {
		exe := start(name)
		defer exe.Close()
		shop := is.Must(roles.Host(exe, config))
		_ = shop.Set("position", position)
		_ = shopkeeper.Serve(shop, func(_ context.Context, greeting string) (string, error) { return greeting + " to you", nil })
		_ = shop.Flush(ctx)
	}

	exe := start("van")
	defer exe.Close()
	van := is.Must(roles.Host(exe, config))
	_ = van.Set("position", 0)
	session := is.Must(shopkeeper.Start(ctx, van, roles.Where("distance(self.position, peer.position) < 20").Others(), "good day"))
	defer session.Close()
	report := func(events int) {
		for range events {
			fmt.Println(is.Must(session.Next(ctx)))
		}
	}
	report(3)
	_ = van.Set("position", 50)
	report(1)
	_ = van.Set("position", 90)
	report(2)

	// Output:
	// baker entered
	// complete
	// baker said good day to you
	// baker left
	// grocer entered
	// grocer said good day to you
}
