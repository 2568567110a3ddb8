package cluster_test

import (
	"context"
	"errors"
	"testing"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// Two releases of one program: the older does not know an account's owner.
type (
	olderAccount struct {
		Balance int `kqml:"balance"`
	}
	newerAccount struct {
		Balance int    `kqml:"balance"`
		Owner   string `kqml:"owner"`
	}
)

type withdrawal struct{ Amount int }

var withdraw = object.Achieve[withdrawal, int](object.NewSubprotocol("banking"), "withdraw")

func olderProgram(c *bond.Config) {
	kind := is.Must(object.NewKind("account", object.Handle(withdraw, func(a *olderAccount, _ context.Context, w withdrawal) (int, error) {
		a.Balance -= w.Amount
		if a.Balance < 0 {
			return 0, errors.New("overdrawn")
		}
		return a.Balance, nil
	})))
	c.Cluster.Store = true
	c.Store.Kinds = []checkpoint.Kind{checkpoint.Of[olderAccount]{Kind: kind, Durable: true}}
}

func newerProgram(c *bond.Config) {
	c.Cluster.Store = true
	c.Store.Kinds = []checkpoint.Kind{checkpoint.Of[newerAccount]{Kind: is.Must(object.NewKind("account")), Durable: true}}
}

func TestJetStreamKeepsUnknownFieldsAndNoFailedTurn(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	client := w.member("client")
	first := w.member("first", newerProgram)
	is.Must(first.Store.Add(ctx, "account", "account", &newerAccount{Balance: 100, Owner: "ann"}))
	is.OK(t, first.Close())

	older := w.member("older", olderProgram)
	account := is.Must(client.Find(ctx, "account"))
	is.Failure(t, is.Err(withdraw.Call(ctx, account, withdrawal{500})), object.ErrFailed, "overdrawn")
	is.Equal(t, is.Must(withdraw.Call(ctx, account, withdrawal{10})), 90)
	is.Failure(t, is.Err(withdraw.Call(ctx, account, withdrawal{500})), object.ErrFailed, "overdrawn")
	is.OK(t, older.Close())

	w.member("last", newerProgram)
	account = is.Must(client.Find(ctx, "account"))
	is.Equal(t, is.Must(object.Get[int](ctx, account, "balance")), 90)
	is.Equal(t, is.Must(object.Get[string](ctx, account, "owner")), "ann")
}
