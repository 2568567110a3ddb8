package bank

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/object"
)

// Payments go among a few accounts, so that they meet. Then they go on to a new group, so that objects
// are placed all the time, and none grows large.
const (
	accountsInGroup = 5
	paymentsInGroup = 80
)

// A Book makes payments, and remembers what it was promised. It is safe for concurrent use.
type Book struct {
	// Name begins the ids of its accounts, which no other book may use.
	Name string

	// Patience is the deadline of each call. It must outlast any outage.
	Patience time.Duration

	// LongestDelay bounds the time for which an alarm is set.
	LongestDelay time.Duration

	// HandlersFail says that a [Rules.Witness] fails some turns, so such a call is made again.
	HandlersFail bool

	// WithoutKeys has a failed call made again with no key. That pays twice in a crash.
	WithoutKeys bool

	mu       sync.Mutex
	orders   []order // The index is the payment's number.
	calls    []call  // These have been answered.
	problems []string
}

// An order is a payment as it was asked for.
type order struct {
	payment
	from string // This is empty for a deposit.
}

// A call is one that has been answered.
type call struct {
	op      object.Operation[payment, int]
	payment payment
	account string
	step    Step // This is the entry that the answer promises, unless that is an overdraft.
	outcome outcome
}

type outcome struct {
	place       int
	isOverdrawn bool
}

// Pay makes one payment of a random sort through exe, and returns once that has been answered.
func (b *Book) Pay(exe *object.Executable, random *rand.Rand) {
	sort := random.IntN(10)
	if sort == 0 && !b.WithoutKeys {
		b.repeatOldCall(exe, random)
		return
	}
	o := b.newOrder(random, sort < 4)
	switch {
	case o.from == "":
		b.make(exe, call{op: deposit, payment: o.payment, account: o.To, step: deposited})
	case sort < 7:
		b.make(exe, call{op: transfer, payment: o.payment, account: o.from, step: debited})
	default:
		b.make(exe, call{op: schedule, payment: o.payment, account: o.from, step: scheduled})
	}
	if sort == 9 {
		b.make(exe, call{op: revoke, payment: o.payment, account: o.from, step: revoked})
	}
}

func (b *Book) newOrder(random *rand.Rand, isDeposit bool) order {
	b.mu.Lock()
	defer b.mu.Unlock()
	number := len(b.orders)
	anyAccount := func() string {
		return fmt.Sprintf("%s%d-%d", b.Name, number/paymentsInGroup, random.IntN(accountsInGroup))
	}
	o := order{payment: payment{Number: number, Amount: 1 + random.IntN(100), To: anyAccount()}}
	if !isDeposit {
		o.from = anyAccount()
		o.Amount = 1 + o.Amount/2
		o.After = time.Duration(random.Int64N(int64(b.LongestDelay)))
	}
	b.orders = append(b.orders, o)
	return o
}

func (b *Book) make(exe *object.Executable, c call) {
	var err error
	c.outcome, err = b.send(exe, c)
	if err != nil {
		b.complain("%s has failed: %v", c, err)
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.calls = append(b.calls, c)
}

// repeatOldCall checks that a key is remembered, whatever has happened to its object since.
func (b *Book) repeatOldCall(exe *object.Executable, random *rand.Rand) {
	b.mu.Lock()
	calls := b.calls
	b.mu.Unlock()
	if len(calls) == 0 {
		return
	}
	c := calls[random.IntN(len(calls))]
	if again, err := b.send(exe, c); err != nil {
		b.complain("a repeat of %s has failed: %v", c, err)
	} else if again != c.outcome {
		b.complain("%s was answered with %+v, and its repeat with %+v", c, c.outcome, again)
	}
}

// send leaves it to Bond to get a keyed call through an outage.
func (b *Book) send(exe *object.Executable, c call) (outcome, error) {
	ctx, cancel := context.WithTimeout(context.Background(), b.Patience)
	defer cancel()
	if !b.WithoutKeys {
		ctx = object.WithKey(ctx, c.String())
	}
	for {
		place, err := c.op.Call(ctx, accounts.Get(exe, c.account), c.payment)
		if errors.Is(err, errOverdrawn) {
			return outcome{isOverdrawn: true}, nil
		}
		mayRepeat := b.HandlersFail && errors.Is(err, object.ErrFailed) || err != nil && b.WithoutKeys
		if !mayRepeat || blocking.Sleep(ctx, 50*time.Millisecond) != nil {
			return outcome{place: place}, err
		}
	}
}

func (c call) String() string {
	return fmt.Sprintf("the call to have payment %d %s at %s", c.payment.Number, c.step, c.account)
}

func (b *Book) complain(format string, args ...any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.problems = append(b.problems, fmt.Sprintf(format, args...))
}
