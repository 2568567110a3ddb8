package main

import (
	"context"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// An order goes through these statuses, and may be cancelled on the way.
const (
	placed     = "placed"
	reserved   = "reserved"
	paying     = "paying"
	paid       = "paid"
	cancelling = "cancelling"
	cancelled  = "cancelled"
)

const errWrongStatus object.Code = "wrong-status"

var (
	orders   = checkpoint.NewFamily("order")
	ordering = object.NewSubprotocol("ordering")

	// A customer asks for these, and is answered with the order's status.
	place = object.Achieve[Purchase, string](ordering, "place")
	pay   = object.Achieve[struct{}, string](ordering, "pay")

	// The warehouse and the bank report with these.
	stockReserved = object.Tell[struct{}](ordering, "stock-reserved")
	stockReleased = object.Tell[struct{}](ordering, "stock-released")
	charged       = object.Tell[struct{}](ordering, "charged")

	// Only the order's own alarm can send this.
	expire = object.Tell[struct{}](ordering, "expire", object.Private())

	orderKind = must(object.NewKind("order",
		object.Handle(place, (*Order).place),
		object.Handle(pay, (*Order).pay),
		object.HandleNotice(stockReserved, (*Order).stockReserved),
		object.HandleNotice(stockReleased, (*Order).stockReleased),
		object.HandleNotice(charged, (*Order).charged),
		object.HandleNotice(expire, (*Order).expire),
		object.HandleNotice(checkpoint.Refused, (*Order).refused)))
)

// A Purchase is what a customer wants.
type Purchase struct {
	Customer, Item  string
	Quantity, Price int // The price is for the whole order.
	PayWithin       time.Duration
}

// An OrderChanged is the event (order-changed :order "2" :status "cancelled" :reason "unpaid").
type OrderChanged struct{ Order, Status, Reason string }

// An Order is stored after each handler, together with the posts, alarms and events that the handler
// has made. So a crash loses either all of a step or none of it.
type Order struct {
	Purchase Purchase
	Status   string
	Reason   string // This is why it was cancelled.
}

func (o *Order) place(ctx context.Context, p Purchase) (string, error) {
	if o.Status != "" {
		return "", errWrongStatus.Errorf("the order has been placed already")
	}
	if p.Quantity <= 0 || p.Price <= 0 {
		return "", object.ErrBadArgument.Errorf("the quantity and the price must be above zero")
	}
	o.Purchase = p
	if err := checkpoint.Post(ctx, reserve, o.stock(ctx), o.claim(ctx)); err != nil {
		return "", err
	}
	return placed, o.become(ctx, placed)
}

func (o *Order) stockReserved(ctx context.Context, _ struct{}) error {
	if err := checkpoint.SetAlarm(ctx, "unpaid", o.Purchase.PayWithin, expire, struct{}{}); err != nil {
		return err
	}
	return o.become(ctx, reserved)
}

func (o *Order) pay(ctx context.Context, _ struct{}) (string, error) {
	if o.Status != reserved {
		return "", errWrongStatus.Errorf("only a reserved order can be paid, and this one is %q", o.Status)
	}
	if err := checkpoint.CancelAlarm(ctx, "unpaid"); err != nil {
		return "", err
	}
	account := accounts.Get(here(ctx), o.Purchase.Customer)
	if err := checkpoint.Post(ctx, charge, account, Bill{checkpoint.ID(ctx), o.Purchase.Price}); err != nil {
		return "", err
	}
	return paying, o.become(ctx, paying)
}

func (o *Order) charged(ctx context.Context, _ struct{}) error { return o.become(ctx, paid) }

func (o *Order) expire(ctx context.Context, _ struct{}) error { return o.cancel(ctx, "unpaid") }

// refused hears that the warehouse or the bank has said no.
func (o *Order) refused(ctx context.Context, r checkpoint.Refusal) error {
	return o.cancel(ctx, string(r.Code))
}

func (o *Order) cancel(ctx context.Context, reason string) error {
	o.Reason = reason
	if o.Status == placed { // It has no stock to give back.
		return o.become(ctx, cancelled)
	}
	if err := checkpoint.Post(ctx, release, o.stock(ctx), o.claim(ctx)); err != nil {
		return err
	}
	return o.become(ctx, cancelling)
}

func (o *Order) stockReleased(ctx context.Context, _ struct{}) error { return o.become(ctx, cancelled) }

// become changes the status, and publishes the change.
func (o *Order) become(ctx context.Context, status string) error {
	o.Status = status
	event := kqml.List(kqml.Word("order-changed"),
		kqml.Word(":order"), kqml.String(checkpoint.ID(ctx)),
		kqml.Word(":status"), kqml.String(status),
		kqml.Word(":reason"), kqml.String(o.Reason))
	return checkpoint.Publish(ctx, event)
}

func (o *Order) stock(ctx context.Context) *object.Shadow {
	return stocks.Get(here(ctx), o.Purchase.Item)
}

func (o *Order) claim(ctx context.Context) Claim {
	return Claim{checkpoint.ID(ctx), o.Purchase.Quantity}
}

// here returns the executable in which a handler runs.
func here(ctx context.Context) *object.Executable { return object.Self(ctx).Executable() }
