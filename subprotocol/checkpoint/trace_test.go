package checkpoint_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

func TestPostsAndAlarmsKeepTheirTraceThroughACrash(t *testing.T) {
	const traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	inBank(t, func(t *testing.T, b *bank) {
		b.beforeDeposit = func(context.Context, int) error { return object.ErrBusy }
		b.ctx = object.WithTrace(b.ctx, traceparent, "a=1")
		is.OK(t, b.run("ann", func(ctx context.Context, _ *account) error {
			is.OK(t, checkpoint.SetAlarm(ctx, "later", time.Hour, deposit, amount{2}))
			return checkpoint.Post(ctx, deposit, accounts.Get(object.Self(ctx).Executable(), "bob"), amount{1})
		}))
		synctest.Wait()

		seen := make(chan string, 2)
		b.beforeDeposit = func(ctx context.Context, _ int) error {
			parent, state := object.TraceOf(ctx)
			seen <- parent + " " + state
			return nil
		}
		b.crash()
		is.Equal(t, <-seen, traceparent+" a=1")
		is.Equal(t, <-seen, traceparent+" a=1")
	})
}

// interceptedBank is a bank with no client, whose server has the configuration.
func interceptedBank(t *testing.T, config object.Config) *bank {
	b := &bank{Network: objecttest.NewNetwork(t, 1), t: t, ctx: t.Context()}
	kind := checkpoint.Of[account]{Kind: b.kind(), Durable: true, Family: accounts}
	config.Name = "alpha"
	config.Logger = slog.New(slog.DiscardHandler)
	b.server = stored(t, b.Start(config), checkpoint.Config{Kinds: []checkpoint.Kind{kind}})
	return b
}

func TestNoInterceptorMakesAPostOrAnAlarmTakeEffectTwiceOrNever(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var alarms, posts, arrivals int
		b := interceptedBank(t, object.Config{
			Intercept: []object.Interceptor{func(ctx context.Context, c object.Call, next func(context.Context) error) error {
				switch c.Way {
				case "alarm":
					alarms++
					if alarms == 1 {
						return object.ErrFailed
					}
					return errors.Join(next(ctx), map[int]error{2: errClosedAccount}[alarms])
				case "post":
					arrivals++
					return errors.Join(next(ctx), map[int]error{1: errClosedAccount}[arrivals])
				}
				return next(ctx)
			}},
			InterceptCalls: []object.Interceptor{func(ctx context.Context, c object.Call, next func(context.Context) error) error {
				if c.Way != "post" {
					return next(ctx)
				}
				posts++
				if posts > 1 {
					_ = next(ctx)
				}
				return object.ErrDenied
			}},
		})
		is.OK(t, b.run("ann", func(ctx context.Context, _ *account) error {
			is.OK(t, checkpoint.SetAlarm(ctx, "later", time.Second, deposit, amount{2}))
			return checkpoint.Post(ctx, deposit, accounts.Get(b.server.Executable, "bob"), amount{1})
		}))
		time.Sleep(time.Minute)
		is.Equal(t, b.state("ann"), account{Balance: 2, Deposits: []int{2}})
		is.Equal(t, b.state("bob"), account{Balance: 1, Deposits: []int{1}})
		is.Equal(t, []int{alarms, posts, arrivals}, []int{3, 3, 2})
	})
}

func TestAnInterceptorsCodeDoesNotKeepATurnThatHasFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := interceptedBank(t, object.Config{Intercept: []object.Interceptor{func(ctx context.Context, _ object.Call, next func(context.Context) error) (err error) {
			defer func() {
				if recover() != nil || err != nil {
					err = errClosedAccount
				}
			}()
			if err := next(ctx); !errors.Is(err, object.ErrBusy) {
				return err
			}
			return next(ctx)
		}}})
		for _, fail := range []func() error{func() error { return errors.New("no") }, func() error { panic("no") }, func() error { return object.ErrBusy }} {
			is.Failure(t, b.run("ann", func(_ context.Context, a *account) error {
				a.Balance++
				return fail()
			}), errClosedAccount)
			is.Equal(t, b.state("ann").Balance, 0)
		}
	})
}
