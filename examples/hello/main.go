// Hello serves an object in one executable and calls it from another.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/bondkqml/bond/object"
)

var (
	counting = object.NewSubprotocol("counting")
	add      = object.Achieve[addArgs, int](counting, "add")
)

type addArgs struct{ N int } // (add :n 2)

type counter struct {
	Value int `kqml:"value"` // a property
}

func (c *counter) add(_ context.Context, a addArgs) (int, error) {
	c.Value += a.N
	return c.Value, nil
}

func main() {
	kind := must(object.NewKind("counter", object.Handle(add, (*counter).add)))
	server := must(object.Start(object.Config{Listen: []string{"tcp://127.0.0.1:0"}}))
	defer server.Close()
	must(server.Add("counter", kind, &counter{Value: 40}))

	ctx := context.Background()
	client := must(object.Start(object.Config{Connect: server.URLs()}))
	defer client.Close()
	shadow := must(client.Find(ctx, "counter"))
	fmt.Println("add:", must(add.Call(ctx, shadow, addArgs{N: 2})))
	fmt.Println("value:", must(object.Get[int](ctx, shadow, "value")))
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
