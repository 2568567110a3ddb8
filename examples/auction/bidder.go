package main

import (
	"context"
	"crypto/ecdh"
	"crypto/rand"
	"fmt"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/agvent"
)

var (
	bidding = object.NewSubprotocol("bidding")
	bid     = object.Ask[Asking, Bid](bidding, "bid")
	charge  = object.Achieve[Invoice, int](bidding, "charge")
)

// Asking is one round of haggling.
type Asking struct{ Asking, Round int }

// A Bid answers it.
type Bid struct {
	Bidder string
	Price  int
}

// An Invoice is for the buyer's eyes only.
type Invoice struct {
	Amount  int
	Account string
}

// A Bidder raises its bid each round, up to a ceiling that it tells nobody.
type Bidder struct {
	name           string
	start, ceiling int

	Owes    int    `kqml:"owes,readonly"`
	Account string `kqml:"account,readonly"`
}

func (b *Bidder) bid(_ context.Context, a Asking) (Bid, error) {
	return Bid{b.name, min(b.start+30*a.Round, b.ceiling, a.Asking)}, nil
}

func (b *Bidder) charge(_ context.Context, i Invoice) (int, error) {
	b.Owes, b.Account = b.Owes+i.Amount, i.Account
	return b.Owes, nil
}

// join has the bidder look at lots up to a price, until exe closes.
func (b *Bidder) join(ctx context.Context, exe *object.Executable, url string, upTo int) *ecdh.PublicKey {
	kind := must(object.NewKind("bidder", object.Handle(bid, (*Bidder).bid), object.Handle(charge, (*Bidder).charge)))
	key := must(ecdh.X25519().GenerateKey(rand.Reader))
	client := must(agvent.Connect(ctx, exe, url, agvent.Config{Object: must(exe.Add(b.name, kind, b)).Shadow(), Open: []string{"bid", "charge"}, Key: key}))
	check(client.Subscribe(ctx, fmt.Sprint("rule affordable onAgvent lot where price <= ", upTo)))
	check(client.Subscribe(ctx, "rule news onAgvent sold"))
	exe.Go(func(ctx context.Context) {
		for err := error(nil); err == nil; {
			_, err = client.Next(ctx) // the dialogues take place here
		}
	})
	return key.PublicKey()
}
