package main

import (
	"context"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

const errOverdrawn object.Code = "overdrawn"

var (
	accounts = checkpoint.NewFamily("account")
	banking  = object.NewSubprotocol("banking")

	deposit = object.Achieve[Deposit, int](banking, "deposit")
	charge  = object.Tell[Bill](banking, "charge")

	accountKind = must(object.NewKind("account",
		object.Handle(deposit, (*Account).deposit),
		object.HandleNotice(charge, (*Account).charge)))
)

// A Deposit comes from the customer.
type Deposit struct{ Amount int }

// A Bill is what one order costs.
type Bill struct {
	Order  string
	Amount int
}

// An Account holds one customer's money.
type Account struct {
	Balance int `kqml:"balance"`
}

func (a *Account) deposit(_ context.Context, d Deposit) (int, error) {
	a.Balance += d.Amount
	return a.Balance, nil
}

func (a *Account) charge(ctx context.Context, b Bill) error {
	if b.Amount > a.Balance {
		return errOverdrawn
	}
	a.Balance -= b.Amount
	return checkpoint.Post(ctx, charged, orders.Get(here(ctx), b.Order), struct{}{})
}
