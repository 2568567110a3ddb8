package mutex_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/roles"
	"github.com/bondkqml/bond/roles/mutex"
)

// Two nodes vote on who may have which door.
func Example() {
	ctx := context.Background()
	hub := is.Must(object.Start(object.Config{Listen: []string{"tcp://127.0.0.1:0"}}))
	defer hub.Close()
	_ = roles.HostLocations(hub, roles.ServerConfig{Fleet: []string{"ann", "bob"}})

	doors := map[string]*mutex.Mutex[string]{}
	for _, name := range []string{"ann", "bob"} {
		exe := is.Must(object.Start(object.Config{Name: name, Listen: []string{"tcp://127.0.0.1:0"}}))
		defer exe.Close()
		node := is.Must(roles.Host(exe, roles.Config{Resolver: roles.Server(hub.URLs()[0]), Timeout: time.Minute}))
		doors[name] = is.Must(mutex.New(node, mutex.Config[string]{Name: "doors"}))
		_ = node.Flush(ctx)
	}

	fmt.Println("ann locks:", doors["ann"].Lock(ctx, 0, "north", "south"))
	fmt.Println("taken:", errors.Is(doors["bob"].TryLock(ctx, 0, "south"), mutex.ErrTaken))
	_ = doors["ann"].Unlock("south")
	fmt.Println("bob locks:", doors["bob"].Lock(ctx, 0, "south"))
	// Output:
	// ann locks: <nil>
	// taken: true
	// bob locks: <nil>
}
