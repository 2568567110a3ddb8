package checkpoint_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

func TestAnIDIsAnyTextAndKeepsItsCase(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		ids := []string{"ann", "Ann", "Ann@x", "a/b ~(\"é\")\n", strings.Repeat("É", 100)}
		for i, id := range ids {
			is.Equal(t, is.Must(deposit.Call(b.ctx, b.account(id), amount{i + 1})), i+1)
			is.OK(t, b.run(id, func(ctx context.Context, _ *account) error {
				is.Equal(t, checkpoint.ID(ctx), id)
				return nil
			}))
		}
		b.restart(0)
		for name, want := range map[string]int{"ACCOUNT/ANN": 1, "account/%61nn": 1, "account/%41nn": 2, "account/%41nn%40x": 3} {
			is.Mentions(t, b.say("(ask-one :receiver "+name+" :reply-with q :content (get balance))"), fmt.Sprint("(balance ", want, ")"))
		}
		is.Equal(t, len(b.stored()), len(ids))
	})
}

func TestABadIDIsRefusedByItsCause(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		is.Failure(t, is.Err(deposit.Call(b.ctx, b.account(""), amount{1})), object.ErrBadArgument, "cannot be empty")
		is.Failure(t, is.Err(deposit.Call(b.ctx, b.account(strings.Repeat("a", 201)), amount{1})), object.ErrBadArgument, "the limit is 200")
		for name, want := range map[string]string{"": "cannot be empty", strings.Repeat("a", 201): "the limit is 200", "50%": "two hexadecimal digits"} {
			is.Mentions(t, b.say("(achieve :receiver account/"+name+" :reply-with q :content (deposit :n 1))"), "bad-argument", want)
		}
		is.Equal(t, b.stored(), nil)
	})
}

func TestAnObjectThatWasOnlyReadStoresNothing(t *testing.T) {
	for _, dir := range []bool{true, false} {
		inBank(t, func(t *testing.T, b *bank) {
			is.Must(deposit.Call(b.ctx, b.account("ann"), amount{1}))
			for i := range 100 {
				keyed := object.WithKey(b.ctx, "read")
				is.Equal(t, is.Must(object.Get[int](keyed, b.account(fmt.Sprint(i)), "balance")), 0)
				time.Sleep(time.Second)
			}
			is.Failure(t, b.run("bob", func(_ context.Context, a *account) error {
				a.Balance++
				return errBug
			}), object.ErrFailed)
			is.Equal(t, b.stored(), []string{"account/ann"})
			is.Equal(t, b.state("ann").Balance, 1)
		}, func(b *bank) {
			b.config.Active = 20
			if !dir {
				b.config.Dir = ""
			}
		})
	}
}

func TestAFamilysObjectCanBeAddedAndDestroyed(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		ann := b.account("ann")
		is.Equal(t, is.Must(object.Get[int](b.ctx, ann, "balance")), 0)
		is.Must(b.server.store.Add(b.ctx, "account/ann", "account", account{Balance: 5}))
		is.Equal(t, is.Must(deposit.Call(b.ctx, ann, amount{1})), 6)
		is.Failure(t, is.Err(b.server.store.Add(b.ctx, "account/ann", "account", nil)), object.ErrNameTaken)

		is.OK(t, b.server.store.Remove("account/ann"))
		is.Equal(t, b.stored(), nil)
		is.Equal(t, is.Must(deposit.Call(b.ctx, ann, amount{1})), 1)
	})
}

func TestAnObjectStoredUnderAFamilysNameStaysWhatItIs(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		is.Must(b.server.store.Add(b.ctx, "account/%61nn", checkpoint.Record, kqml.MustParse("(:balance old)")))
		b.config.Kinds = []checkpoint.Kind{checkpoint.Of[account]{Kind: b.kind(), Durable: true, Family: accounts}}
		b.restart(0)
		is.Mentions(t, b.say("(ask-one :receiver account/%61nn :reply-with q :content (get balance))"), "(balance old)")
		is.Equal(t, b.state("ann").Balance, 0)
	}, func(b *bank) { b.of.Family = nil })
}

func TestHooksAlternateAndTheirErrorsCount(t *testing.T) {
	var mu sync.Mutex
	var calls []string
	failing := ""
	hook := func(name string) func(*account, context.Context, string) error {
		return func(a *account, ctx context.Context, id string) error {
			mu.Lock()
			defer mu.Unlock()
			if id != "Ann" {
				return nil
			}
			calls = append(calls, name)
			a.Balance += 100
			if name == failing {
				return errBug
			}
			return ctx.Err()
		}
	}
	fail := func(name string) {
		mu.Lock()
		defer mu.Unlock()
		failing = name
	}
	inBank(t, func(t *testing.T, b *bank) {
		crowdOut := func(id string) {
			is.Must(deposit.Call(b.ctx, b.account(id), amount{1}))
			time.Sleep(100 * time.Millisecond)
		}
		fail("on")
		err := is.Err(deposit.Call(b.ctx, b.account("Ann"), amount{1}))
		is.Failure(t, err, object.ErrFailed, "cannot be activated", "a bug")
		is.Equal(t, object.MayHaveRun(err), false)
		fail("off")
		is.Equal(t, is.Must(deposit.Call(b.ctx, b.account("Ann"), amount{1})), 101)
		crowdOut("bob")
		fail("")
		crowdOut("eve")
		is.Equal(t, is.Must(deposit.Call(b.ctx, b.account("Ann"), amount{1})), 302)
		b.restart(0)
		is.Equal(t, b.state("Ann").Balance, 502)
		is.Equal(t, slices.Compact(calls), []string{"on", "off", "on", "off", "on"})
	}, func(b *bank) {
		b.config.Active = 1
		b.of.Activate = hook("on")
		b.of.Passivate = hook("off")
	})
}

func TestAnActivationThatIsCalledBackFailsAtOnce(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		b.script = func(ctx context.Context, _ *account, _ int) error {
			return is.Err(deposit.Call(ctx, object.Caller(ctx), amount{1}))
		}
		began := time.Now()
		is.Failure(t, is.Err(deposit.Call(b.ctx, b.account("ann"), amount{1})), object.ErrCycle)
		is.Equal(t, time.Since(began) < time.Second, true)
	}, func(b *bank) {
		b.of.Activate = func(_ *account, ctx context.Context, id string) error {
			if id != "ann" {
				return nil
			}
			return is.Err(perform.Call(ctx, accounts.Get(b.server.Executable, "bob"), amount{}))
		}
	})
}

func TestAFamilyHasItsKindsName(t *testing.T) {
	kinds := []checkpoint.Kind{checkpoint.Of[Journal]{Kind: journalKind, Family: accounts}}
	is.Failure(t, is.Err(checkpoint.Open(bare(t, object.Config{}), checkpoint.Config{Kinds: kinds})), nil, "give both one name")
}

func TestAKindsOwnOperationOutranksThoseOfEveryDurableKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		countPending := object.Ask[struct{}, int](object.NewSubprotocol("queueing"), "pending")
		kind := is.Must(object.NewKind("queue", object.HandleFunc(countPending, func(context.Context, struct{}) (int, error) { return 7, nil })))
		queues := checkpoint.NewFamily("queue")
		exe := objecttest.NewNetwork(t, 1).Start(object.Config{Name: "alpha"})
		is.Must(checkpoint.Open(exe, checkpoint.Config{Kinds: []checkpoint.Kind{checkpoint.Of[struct{}]{Kind: kind, Durable: true, Family: queues}}}))

		queue := queues.Get(exe, "a")
		answer := is.Must(queue.Ask(ctx, kqml.NewMessage(kqml.AskOne, kqml.MustParse("(pending)"))))
		is.Equal(t, answer.Content().String(), "7")
		is.Equal(t, len(is.Must(checkpoint.AskPending.Call(ctx, queue, struct{}{})).Alarms), 0)
	})
}

func TestInspectingMakesNoObject(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		inspect := func(name string) string {
			return b.say("(ask-one :receiver resident :reply-with q :content (inspect :object " + name + "))")
		}
		is.Must(deposit.Call(b.ctx, b.account("ann"), amount{7}))
		b.restart(0)
		for _, name := range []string{"account/bob", "ACCOUNT/%62ob", "account/bob@bank", "account/50%"} {
			is.Mentions(t, inspect(name), "(sorry", "has no object named")
		}
		is.Mentions(t, b.say("(ask-one :receiver resident :reply-with q :content (objects :match account))"), ":total 0")
		is.Mentions(t, inspect("account/ann"), ":value 7")

		// One that has only been read is active, though it is not stored.
		is.Must(object.Get[int](b.ctx, b.account("bob"), "balance"))
		is.Mentions(t, inspect("account/bob"), ":value 0")
		is.Equal(t, b.stored(), []string{"account/ann"})
	})
}
