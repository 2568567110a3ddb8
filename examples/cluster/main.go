// Cluster runs two executables on three NATS servers. A counter outlives one of
// the servers, and then the executable that holds it.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/sample/natsserver"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

var (
	counting = object.NewSubprotocol("counting")
	add      = object.Achieve[addArgs, int](counting, "add")
)

type addArgs struct{ N int } // (add :n 2)

type counter struct {
	Value int `kqml:"value"`
}

func (c *counter) add(_ context.Context, a addArgs) (int, error) {
	c.Value += a.N
	return c.Value, nil
}

// join starts an executable with no listener, which keeps counters in JetStream.
func join(name, url string) *bond.Server {
	kind := must(object.NewKind("counter", object.Handle(add, (*counter).add)))
	var config bond.Config
	config.Name = name
	config.Logger = slog.New(slog.DiscardHandler)
	config.Cluster.URL, config.Cluster.Store = url, true
	config.Store.Kinds = []checkpoint.Kind{checkpoint.Of[counter]{Kind: kind, Durable: true}}
	return must(bond.Start(config))
}

func main() {
	dir := must(os.MkdirTemp("", "bond-cluster-"))
	defer os.RemoveAll(dir)
	servers := must(natsserver.Start(dir, 3, func(o *server.Options) { o.SyncAlways = true }))
	defer servers.Stop()

	ctx := context.Background()
	alpha := join("alpha", servers.URL())
	beta := join("beta", servers.URL())
	defer beta.Close()
	must(alpha.Store.Add(ctx, "counter", "counter", &counter{Value: 40}))
	shadow := must(beta.Find(ctx, "counter"))
	fmt.Println("beta adds 2 to the counter at alpha:", must(add.Call(ctx, shadow, addArgs{N: 2})))

	// Any NATS client can ask, with one request.
	plain := must(nats.Connect(servers.URL()))
	answer := must(plain.Request("bond.default.ask.counter", []byte("(ask-one :content (get value))"), time.Minute))
	fmt.Println("a plain NATS client is told:", must(kqml.ParseMessage(string(answer.Data))).Content())
	plain.Close()

	servers[:1].Stop()
	fmt.Println("one NATS server has stopped:", read(ctx, beta, "counter@alpha"))

	_ = alpha.Close() // if it cannot give up the counter during an election, its lease runs out
	fmt.Println("alpha has gone:", read(ctx, beta, "counter"))
	fmt.Println("the counter is now at beta:", read(ctx, beta, "counter@beta"))
}

// read keeps trying, as the servers may take seconds to elect new leaders. That is
// safe for a question, whereas an addition that is tried again might be made twice.
func read(ctx context.Context, from *bond.Server, name string) (value int) {
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		attempt, cancel := context.WithTimeout(ctx, 5*time.Second)
		shadow, err := from.Find(attempt, name)
		if err == nil {
			value, err = object.Get[int](attempt, shadow, "value")
		}
		cancel()
		if err == nil || time.Now().After(deadline) {
			return must(value, err)
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
