package objecttest_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"

	"github.com/bondkqml/bond/internal/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

// standIn takes the place of the *testing.T that a test would pass.
type standIn struct{ testing.TB }

func (standIn) Helper() {}

// A partition keeps one executable from another, until it heals.
func ExampleNetwork_Partition() {
	ctx, quiet := context.Background(), slog.New(slog.DiscardHandler)
	net := objecttest.NewNetwork(standIn{}, 1)
	alpha := is.Must(object.Start(net.Config(object.Config{Name: "alpha", Logger: quiet}))) // in a test, net.Start
	defer alpha.Close()
	beta := is.Must(object.Start(net.Config(object.Config{Name: "beta", Logger: quiet})))
	defer beta.Close()

	net.Partition("alpha")
	_, err := beta.Dial(ctx, "tcp://alpha:6200")
	fmt.Println("unreachable:", errors.Is(err, object.ErrUnreachable))
	net.Heal()
	fmt.Println("linked to", is.Must(beta.Dial(ctx, "tcp://alpha:6200")).Peer())
	// Output:
	// unreachable: true
	// linked to alpha
}
