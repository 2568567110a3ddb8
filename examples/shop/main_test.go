package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

func TestMain(m *testing.M) {
	if !serveIfChild() {
		m.Run()
	}
}

func Example() {
	main()
	// Output:
	// Ann buys two teapots while the warehouse is dead, and pays while the bank is.
	//   order 1: placed
	//   order 1: reserved
	//   order 1: paying
	//   order 1: paid
	// She orders another and never pays. The shop is killed meanwhile.
	//   order 2: placed
	//   order 2: reserved
	//   order 2: cancelling (unpaid)
	//   order 2: cancelled (unpaid)
	// She sends her first payment again, and is not charged again.
	// She wants more than there are, and then more than she can afford.
	//   order 3: placed
	//   order 3: cancelled (out-of-stock)
	//   order 4: placed
	//   order 4: reserved
	//   order 4: paying
	//   order 4: cancelling (overdrawn)
	//   order 4: cancelled (overdrawn)
	// Ann has 40 left, and the warehouse has 3 teapots.
}

// The example kills each process at a chosen moment. Here they die with many orders at every stage.
func TestEachOrderTakesEachStepOnceThoughEveryProcessIsKilled(t *testing.T) {
	const plenty = 10_000
	count := is.Scaled(60, 600)
	town := startTown()
	defer town.close()
	exe := connect(town.shopURL)
	defer exe.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	changes := is.Must(pubsub.Connect(ctx, exe, town.shopURL))
	is.OK(t, changes.Subscribe(ctx, "(order-changed . *)"))
	ann := accounts.Get(exe, "Ann")
	cups := stocks.Get(exe, "cup")
	is.Must(deposit.Call(object.WithKey(ctx, "wages"), ann, Deposit{plenty}))
	is.Must(restock.Call(object.WithKey(ctx, "delivery"), cups, Delivery{plenty}))

	// Every third order is left unpaid. Each that ends makes way for another.
	isPaid := func(order string) bool { return is.Must(strconv.Atoi(order))%3 != 0 }
	calls, ctx := errgroup.WithContext(ctx)
	begun := 0
	placeNext := func() {
		order := strconv.Itoa(begun)
		begun++
		purchase := Purchase{Customer: "Ann", Item: "cup", Quantity: 1, Price: 7, PayWithin: 20 * time.Millisecond}
		if isPaid(order) {
			purchase.PayWithin = time.Hour
		}
		calls.Go(func() error {
			return is.Err(place.Call(object.WithKey(ctx, "place"), orders.Get(exe, order), purchase))
		})
	}
	for range 10 {
		placeNext()
	}

	victims := []string{"warehouse", "bank", "shop"}
	statuses := map[string][]string{}
	for ended := 0; ended < count; {
		event, err := changes.Next(ctx)
		if err != nil {
			t.Fatalf("%v; the calls say %v, and the orders have got as far as %v", err, calls.Wait(), statuses)
		}
		var c OrderChanged
		is.OK(t, event.Decode(&c))
		statuses[c.Order] = append(statuses[c.Order], c.Status)
		if c.Status == reserved && isPaid(c.Order) {
			calls.Go(func() error {
				return is.Err(pay.Call(object.WithKey(ctx, "pay"), orders.Get(exe, c.Order), struct{}{}))
			})
		}
		if c.Status != paid && c.Status != cancelled {
			continue
		}
		ended++
		if begun < count {
			placeNext()
		}
		if ended%15 == 5 {
			victim := victims[ended/15%len(victims)]
			town.kill(victim)
			town.start(victim)
		}
	}

	sold := count * 2 / 3
	is.Equal(t, is.Must(object.Get[int](object.WithKey(ctx, "balance"), ann, "balance")), plenty-7*sold)
	is.Equal(t, is.Must(object.Get[int](object.WithKey(ctx, "available"), cups, "available")), plenty-sold)
	is.OK(t, calls.Wait())
	for order, seen := range statuses {
		want := "placed reserved cancelling cancelled"
		if isPaid(order) {
			want = "placed reserved paying paid"
		}
		is.Equal(t, fmt.Sprint(order, ": ", strings.Join(seen, " ")), fmt.Sprint(order, ": ", want))
	}
}
