// Shop takes orders that reserve stock, charge an account, cancel themselves if they are not paid, and
// publish their changes. The orders, the stock and the accounts are in three processes, and each of those
// is killed in the midst of an order.
//
// Nothing here retries, keeps a timer or says where an object is. Begin with order.go.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

func main() {
	if serveIfChild() {
		return
	}
	town := startTown()
	defer town.close()
	exe := connect(town.shopURL)
	defer exe.Close()

	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	changes := must(pubsub.Connect(ctx, exe, town.shopURL))
	check(changes.Subscribe(ctx, "(order-changed . *)"))

	// A call with a key is carried out once, and is retried until it gets through.
	once := func(key string) context.Context { return object.WithKey(ctx, key) }
	ann := accounts.Get(exe, "Ann@example.com")
	teapots := stocks.Get(exe, "teapot")
	must(deposit.Call(once("wages"), ann, Deposit{100}))
	must(restock.Call(once("delivery"), teapots, Delivery{5}))
	buy := func(order string, quantity int, payWithin time.Duration) {
		purchase := Purchase{"Ann@example.com", "teapot", quantity, 30 * quantity, payWithin}
		must(place.Call(once("place"), orders.Get(exe, order), purchase))
	}
	payFor := func(order string) { must(pay.Call(once("pay"), orders.Get(exe, order), struct{}{})) }

	fmt.Println("Ann buys two teapots while the warehouse is dead, and pays while the bank is.")
	town.kill("warehouse")
	buy("1", 2, time.Hour)
	town.start("warehouse")
	printUntil(ctx, changes, reserved)
	town.kill("bank")
	payFor("1")
	town.start("bank")
	printUntil(ctx, changes, paid)

	fmt.Println("She orders another and never pays. The shop is killed meanwhile.")
	buy("2", 1, time.Second)
	printUntil(ctx, changes, reserved)
	town.kill("shop")
	town.start("shop")
	printUntil(ctx, changes, cancelled)

	fmt.Println("She sends her first payment again, and is not charged again.")
	payFor("1")

	fmt.Println("She wants more than there are, and then more than she can afford.")
	buy("3", 4, time.Hour)
	printUntil(ctx, changes, cancelled)
	buy("4", 3, time.Hour)
	printUntil(ctx, changes, reserved)
	payFor("4")
	printUntil(ctx, changes, cancelled)

	balance := must(object.Get[int](once("balance"), ann, "balance"))
	available := must(object.Get[int](once("available"), teapots, "available"))
	fmt.Printf("Ann has %d left, and the warehouse has %d teapots.\n", balance, available)
}

// printUntil prints the orders' changes, up to one that has the status.
func printUntil(ctx context.Context, changes *pubsub.Client, status string) {
	for {
		var change OrderChanged
		check(must(changes.Next(ctx)).Decode(&change))
		fmt.Println(" ", change)
		if change.Status == status {
			return
		}
	}
}

func (c OrderChanged) String() string {
	if c.Reason == "" {
		return fmt.Sprintf("order %s: %s", c.Order, c.Status)
	}
	return fmt.Sprintf("order %s: %s (%s)", c.Order, c.Status, c.Reason)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
