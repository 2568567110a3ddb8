package control_test

import (
	"context"
	"testing"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/control"
)

func TestRealizeCopiesAWholeStateOrNothing(t *testing.T) {
	type account struct {
		Owner   string `kqml:"owner"`
		Balance int
	}
	kinds := []checkpoint.Kind{checkpoint.Of[account]{Kind: is.Must(object.NewKind("account"))}}
	simulate(t, func(ctx context.Context, w world) {
		serve := func(name string, config bond.Config) *bond.Server {
			config.Name = name
			config.Listen = []string{name + ":1"}
			config.Config = w.Config(config.Config)
			config.Store.Kinds = kinds
			server := is.Must(bond.Start(config))
			w.Cleanup(func() { _ = server.Close() })
			is.Must(server.Store.Add(ctx, name+"-account", "account", account{"ann", 5}))
			return server
		}
		listed := []string{"account"}
		shut := serve("shut", bond.Config{})
		open := serve("open", bond.Config{Creatable: listed})
		here := serve("here", bond.Config{Config: object.Config{Connect: append(shut.URLs(), open.URLs()...)}, Creatable: listed})
		realize := func(from kqml.Symbol) error {
			return is.Err(control.Copy.Call(ctx, here.Local("resident"), control.CopyArgs{From: from, Name: "copy"}))
		}

		is.Failure(w, realize("shut-account"), object.ErrDenied, "partial", "creatable")
		is.Equal(w, here.Local("copy"), nil)
		is.OK(w, realize("open-account"))
		is.Equal(w, here.Object("copy").State().(*account), &account{"ann", 5})
	})
}
