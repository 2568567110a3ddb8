package cluster_test

import (
	"context"
	"fmt"
	"os"

	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/internal/sample/natsserver"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
)

// Two executables with no listener find each other's objects.
func Example() {
	dir := is.Must(os.MkdirTemp("", "nats"))
	defer os.RemoveAll(dir)
	servers := is.Must(natsserver.Start(dir, 1)) // as nats-server -js does
	defer servers.Stop()
	ctx, config := context.Background(), cluster.Config{URL: servers.URL()}

	alpha := is.Must(object.Start(object.Config{Name: "alpha"}))
	defer alpha.Close()
	is.Must(alpha.Add("counter", counterKind, &counter{Value: 42}))
	is.Must(cluster.Join(ctx, alpha, config))

	beta := is.Must(object.Start(object.Config{Name: "beta"}))
	defer beta.Close()
	is.Must(cluster.Join(ctx, beta, config))
	fmt.Println(object.Get[int](ctx, is.Must(beta.Find(ctx, "counter")), "value"))
	// Output: 42 <nil>
}
