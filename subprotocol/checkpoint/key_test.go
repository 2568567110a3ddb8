package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

func (b *bank) keyed(key string, op object.Operation[amount, int], n int) (int, error) {
	return op.Call(object.WithKey(b.ctx, key), b.account("ann"), amount{n})
}

func TestARepeatGetsTheFirstAnswerForADay(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		is.Equal(t, is.Must(b.keyed("a", deposit, 5)), 5)
		is.Equal(t, is.Must(b.keyed("A", deposit, 5)), 10)
		is.Failure(t, is.Err(b.keyed("a", deposit, 6)), object.ErrKeyReused)
		b.crash()
		time.Sleep(24*time.Hour - time.Second)
		is.Equal(t, is.Must(b.keyed("a", deposit, 5)), 5)
		is.Mentions(t, b.say(`(ACHIEVE :receiver ACCOUNT/ANN :reply-with q :IDEMPOTENCY-KEY "a" :content (DEPOSIT   :N 5))`), ":in-reply-to q :content 5)")
		is.Equal(t, is.Must(deposit.Call(object.WithKey(b.ctx, "a"), b.account("bob"), amount{7})), 7)
		time.Sleep(7 * time.Hour)
		is.Equal(t, is.Must(b.keyed("a", deposit, 5)), 15)
	})
}

func TestOnlyATurnThatIsWhollyUndoneFreesItsKey(t *testing.T) {
	for name, c := range map[string]struct {
		script   func(ctx context.Context) error
		code     object.Code
		wantRuns int
		want     int
	}{
		"a failure":                {func(context.Context) error { return errBug }, object.ErrFailed, 2, 0},
		"a panic":                  {func(context.Context) error { panic("a bug") }, object.ErrPanic, 2, 0},
		"a refusal":                {func(context.Context) error { return errClosedAccount }, errClosedAccount, 1, 1},
		"a failure after a commit": {func(ctx context.Context) error { return errors.Join(object.Commit(ctx), errBug) }, object.ErrFailed, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBank(t, func(t *testing.T, b *bank) {
				runs := 0
				b.script = func(ctx context.Context, a *account, n int) error {
					runs++
					a.Balance += n
					return c.script(ctx)
				}
				is.Failure(t, is.Err(b.keyed("k", perform, 1)), c.code)
				b.crash()
				is.Failure(t, is.Err(b.keyed("k", perform, 1)), c.code)
				is.Equal(t, runs, c.wantRuns)
				is.Equal(t, b.state("ann").Balance, c.want)
			})
		})
	}
}

func TestBusyIsNeverRemembered(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		runs := 0
		b.script = func(_ context.Context, a *account, n int) error {
			runs++
			if runs < 3 {
				return object.ErrBusy
			}
			a.Balance += n
			return nil
		}
		is.Equal(t, is.Must(b.keyed("k", perform, 1)), 1)

		var calling sync.WaitGroup
		calling.Go(func() { is.Equal(t, is.Must(b.keyed("later", putOff, 0)), 9) })
		(<-b.deferred).Fail(object.ErrBusy)
		is.OK(t, (<-b.deferred).Send(9))
		calling.Wait()
	})
}

func TestARepeatWaitsForADeferredAnswer(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		var calling sync.WaitGroup
		for range 3 {
			calling.Go(func() { is.Equal(t, is.Must(b.keyed("k", putOff, 1)), 42) })
		}
		synctest.Wait()
		is.OK(t, (<-b.deferred).Send(42))
		calling.Wait()
		b.crash()
		is.Equal(t, is.Must(b.keyed("k", putOff, 1)), 42)
		is.Equal(t, b.state("ann").Balance, 1)
	})
}

func TestWhatWasBegunBeforeACrashIsUndecided(t *testing.T) {
	for name, op := range map[string]object.Operation[amount, int]{"deferred": putOff, "committed half-way": perform} {
		t.Run(name, func(t *testing.T) {
			inBank(t, func(t *testing.T, b *bank) {
				b.script = func(ctx context.Context, a *account, n int) error {
					a.Balance += n
					is.OK(t, object.Commit(ctx))
					<-ctx.Done()
					return ctx.Err()
				}
				var calling sync.WaitGroup
				calling.Go(func() {
					err := is.Err(b.keyed("k", op, 1))
					is.Failure(t, err, object.ErrUndecided)
					is.Equal(t, object.MayHaveRun(err), true)
				})
				b.crash()
				calling.Wait()
				is.Equal(t, b.state("ann").Balance, 1)
			})
		})
	}
}

func TestAKeyedCallRetriesThroughALostAnswerAndARestart(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		cut := sync.OnceFunc(func() { b.Cut("client", "bank") })
		b.beforeDeposit = func(context.Context, int) error {
			cut()
			return nil
		}
		is.Equal(t, is.Must(b.keyed("a", deposit, 5)), 5)

		var calling sync.WaitGroup
		is.OK(t, b.server.Close())
		calling.Go(func() { is.Equal(t, is.Must(b.keyed("b", deposit, 1)), 6) })
		time.Sleep(20 * time.Second)
		b.start()
		calling.Wait()

		is.OK(t, b.server.Close())
		err := is.Err(b.keyed("c", deposit, 1))
		is.Failure(t, err, object.ErrUnreachable)
		is.Equal(t, object.MayHaveRun(err), false)
	})
}

func TestAKeyedCallIsNotRepeatedWhereKeysAreNotStored(t *testing.T) {
	for name, adjust := range map[string]func(*bank){
		"not durable":       func(b *bank) { b.of.Durable = false },
		"no data directory": func(b *bank) { b.config.Dir = "" },
	} {
		t.Run(name, func(t *testing.T) {
			inBank(t, func(t *testing.T, b *bank) {
				is.Equal(t, is.Must(b.keyed("a", deposit, 5)), 5)
				is.Equal(t, is.Must(b.keyed("a", deposit, 5)), 5)
				var runs atomic.Int32
				b.beforeDeposit = func(context.Context, int) error {
					runs.Add(1)
					b.Partition("bank")
					b.Cut("bank", "client")
					return nil
				}
				var calling sync.WaitGroup
				calling.Go(func() {
					err := is.Err(b.keyed("b", deposit, 1))
					is.Failure(t, err, nil, "may have been carried out")
					is.Equal(t, object.MayHaveRun(err), true)
				})
				synctest.Wait()
				is.OK(t, b.server.Close())
				b.start()
				b.Heal()
				calling.Wait()
				is.Equal(t, runs.Load(), 1)
			}, adjust)
		})
	}
}

func TestARetryThatIsOlderThanTheKeysIsNotCarriedOut(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		const retry = `(achieve :receiver account/ann :reply-with q :idempotency-key "k" :retry-ms %d :content (deposit :n 5))`
		is.Mentions(t, b.say(fmt.Sprintf(retry, 60_000)), "undecided")
		is.Mentions(t, b.say(fmt.Sprintf(retry, 59_000)), ":content 5")
	}, func(b *bank) { b.config.KeyLife = time.Minute })
}

func TestAHandlersCallsDoNotInheritTheKey(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		b.script = func(ctx context.Context, _ *account, n int) error {
			bob := accounts.Get(b.server.Executable, "bob")
			return errors.Join(is.Err(deposit.Call(ctx, bob, amount{n})), is.Err(deposit.Call(ctx, bob, amount{n})))
		}
		is.Must(perform.Call(object.WithKey(b.ctx, "k"), accounts.Get(b.server.Executable, "ann"), amount{1}))
		is.Equal(t, b.state("bob").Balance, 2)
	})
}

func TestAOneWayMessageWithAKeyIsCarriedOutOnce(t *testing.T) {
	bothWays(t, func(t *testing.T, durable bool) {
		inBank(t, func(t *testing.T, b *bank) {
			for range 2 {
				is.OK(t, deposit.Send(object.WithKey(b.ctx, "k"), b.account("ann"), amount{5}))
			}
			is.Equal(t, is.Must(b.keyed("k", deposit, 5)), 5)
			is.Equal(t, b.state("ann").Balance, 5)
		}, func(b *bank) { b.of.Durable = durable })
	})
}

func TestABadKeyIsRefused(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		is.Failure(t, is.Err(b.keyed("", deposit, 1)), object.ErrBadArgument, "not empty")
		is.Failure(t, is.Err(b.keyed(strings.Repeat("k", 256), deposit, 1)), object.ErrLimit, "the limit is 255")
		is.Mentions(t, b.say(`(achieve :receiver account/ann :reply-with q :idempotency-key (a) :content (deposit :n 1))`), "bad-argument")
		is.Equal(t, is.Must(b.keyed(`") :content (x`, deposit, 1)), 1)
	})
}

func TestKeysAndAlarmsFollowAMoveAndEndWithTheirObject(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		config := b.config
		config.Dir = t.TempDir()
		config.Kinds = []checkpoint.Kind{checkpoint.Of[account]{Kind: b.of.Kind, Durable: true}}
		branch := stored(t, b.join("branch"), config)
		is.Must(b.keyed("k", deposit, 5))
		is.OK(t, b.run("ann", func(ctx context.Context, _ *account) error {
			return checkpoint.SetAlarm(ctx, "a", time.Hour, interest, amount{100})
		}))
		is.OK(t, b.server.store.Move(b.ctx, "account/ann", "branch"))
		is.Equal(t, is.Must(b.keyed("k", deposit, 5)), 5)
		time.Sleep(2 * time.Hour)
		is.Equal(t, is.Must(object.Get[int](b.ctx, branch.Local("account/ann"), "balance")), 105)

		is.OK(t, branch.store.Move(b.ctx, "account/ann", "bank"))
		time.Sleep(time.Hour)
		is.Equal(t, is.Must(b.keyed("k", deposit, 5)), 5)
		is.OK(t, b.server.store.Remove("account/ann"))
		is.Equal(t, is.Must(b.keyed("k", deposit, 7)), 7)
	})
}
