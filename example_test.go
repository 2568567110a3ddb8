package bond_test

import (
	"context"
	"fmt"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A server hosts an object that is made from its configuration, and a client reads it.
func ExampleStart() {
	server := is.Must(bond.Start(bond.Config{
		Config:  object.Config{Name: "alpha", Listen: []string{"tcp://127.0.0.1:0"}},
		Objects: []bond.Object{{Name: "thermostat", Kind: "record", State: kqml.MustParse("(:target 21)")}},
	}))
	defer server.Close()

	ctx := context.Background()
	client := is.Must(object.Start(object.Config{Connect: server.URLs()}))
	defer client.Close()
	fmt.Println(object.Get[int](ctx, is.Must(client.Find(ctx, "thermostat")), "target"))
	// Output: 21 <nil>
}
