package objecttest_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// standIn takes the place of the *testing.T that a test would pass.
type standIn struct{ testing.TB }

func (standIn) Helper()        {}
func (standIn) Cleanup(func()) {}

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

// A durable object keeps what it has answered, though its executable is killed.
func ExampleNetwork_Kill() {
	ctx, quiet := context.Background(), slog.New(slog.DiscardHandler)
	dir := is.Must(os.MkdirTemp("", "clocks")) // In a test, this is t.TempDir.
	defer os.RemoveAll(dir)
	kinds := []checkpoint.Kind{checkpoint.Of[clock]{Kind: clockKind, Family: clocks, Durable: true}}

	net := objecttest.NewNetwork(standIn{}, 1)
	alpha := net.Start(object.Config{Name: "alpha", Logger: quiet}, func(exe *object.Executable) error {
		_, err := checkpoint.Open(exe, checkpoint.Config{Dir: dir, Kinds: kinds})
		return err
	})
	fmt.Println(ring.Call(ctx, clocks.Get(alpha, "hall"), struct{}{}))

	net.Kill(alpha)
	alpha = net.Restart(alpha)
	defer alpha.Close()
	fmt.Println(ring.Call(ctx, clocks.Get(alpha, "hall"), struct{}{}))
	// Output:
	// 1 <nil>
	// 2 <nil>
}
