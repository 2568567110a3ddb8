package main

import (
	"context"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

const errOutOfStock object.Code = "out-of-stock"

var (
	stocks   = checkpoint.NewFamily("stock")
	stocking = object.NewSubprotocol("stocking")

	restock = object.Achieve[Delivery, int](stocking, "restock")
	reserve = object.Tell[Claim](stocking, "reserve")
	release = object.Tell[Claim](stocking, "release")

	stockKind = must(object.NewKind("stock",
		object.Handle(restock, (*Stock).restock),
		object.HandleNotice(reserve, (*Stock).reserve),
		object.HandleNotice(release, (*Stock).release)))
)

// A Delivery comes from a supplier.
type Delivery struct{ Quantity int }

// A Claim is the part of a stock that one order needs.
type Claim struct {
	Order    string
	Quantity int
}

// A Stock is what the warehouse has of one item. It need not remember the orders that it has served,
// because a post takes effect once.
type Stock struct {
	Available int `kqml:"available"`
}

func (s *Stock) restock(_ context.Context, d Delivery) (int, error) {
	s.Available += d.Quantity
	return s.Available, nil
}

func (s *Stock) reserve(ctx context.Context, c Claim) error {
	if c.Quantity > s.Available {
		return errOutOfStock
	}
	s.Available -= c.Quantity
	return checkpoint.Post(ctx, stockReserved, orders.Get(here(ctx), c.Order), struct{}{})
}

func (s *Stock) release(ctx context.Context, c Claim) error {
	s.Available += c.Quantity
	return checkpoint.Post(ctx, stockReleased, orders.Get(here(ctx), c.Order), struct{}{})
}
