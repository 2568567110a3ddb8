package checkpoint_test

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

func (b *bank) setAlarm(id, name string, after time.Duration, n int) {
	is.OK(b.t, b.run(id, func(ctx context.Context, _ *account) error {
		return checkpoint.SetAlarm(ctx, name, after, interest, amount{n})
	}))
}

func TestAlarmsAreSetReplacedAndCancelledAcrossCrashes(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		due := time.Now().Add(time.Hour)
		b.setAlarm("ann", "late", 3*time.Hour, 3)
		b.setAlarm("ann", "replaced", time.Minute, 100)
		b.setAlarm("ann", "replaced", 2*time.Hour, 2)
		b.setAlarm("ann", "cancelled", time.Minute, 200)
		b.setAlarm("ann", "early", time.Hour, 1)
		is.OK(t, b.run("ann", func(ctx context.Context, _ *account) error { return checkpoint.CancelAlarm(ctx, "cancelled") }))
		b.crash()
		time.Sleep(time.Until(due) - time.Millisecond)
		is.Equal(t, b.server.active(), 0)
		time.Sleep(time.Millisecond)
		is.Equal(t, b.state("ann").Deposits, []int{1})
		b.crash()
		b.restart(5 * time.Hour)
		is.Equal(t, b.state("ann").Deposits, []int{1, 2, 3})
		is.Equal(t, len(b.pending("ann").Alarms), 0)
	})
}

func TestMissedTicksDoNotPileUp(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		is.OK(t, b.run("ann", func(ctx context.Context, _ *account) error {
			return checkpoint.RepeatAlarm(ctx, "tick", time.Minute, interest, amount{1})
		}))
		time.Sleep(3 * time.Minute)
		is.Equal(t, b.state("ann").Balance, 3)
		b.restart(time.Hour + 30*time.Second)
		is.Equal(t, b.state("ann").Balance, 4)
		time.Sleep(30 * time.Second)
		is.Equal(t, b.state("ann").Balance, 5)
	})
}

func TestAnAlarmsHandlerCanSetItAgainForNow(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		b.beforeDeposit = func(ctx context.Context, n int) error {
			if n == 5 {
				return nil
			}
			return checkpoint.SetAlarm(ctx, "a", 0, interest, amount{n + 1})
		}
		b.setAlarm("ann", "a", 0, 1)
		is.Equal(t, b.state("ann").Deposits, upTo(5))
	})
}

func TestAFailedAlarmIsTriedAgainAndStaysVisible(t *testing.T) {
	for name, fail := range map[string]func() error{
		"an error": func() error { return errBug },
		"a panic":  func() error { panic(errBug) },
		"busy":     func() error { return object.ErrBusy.Errorf("a bug") },
	} {
		t.Run(name, func(t *testing.T) {
			inBank(t, func(t *testing.T, b *bank) {
				var mended atomic.Bool
				b.beforeDeposit = func(context.Context, int) error {
					if mended.Load() {
						return nil
					}
					return fail()
				}
				b.setAlarm("ann", "a", time.Second, 1)
				time.Sleep(time.Minute)
				b.crash()
				time.Sleep(time.Minute)
				alarm := b.pending("ann").Alarms[0]
				is.Mentions(t, alarm.Error, "a bug")
				is.Equal(t, alarm.Failures > 8 && alarm.Failures < 25, true)
				is.Equal(t, b.server.store.Overdue(), checkpoint.Overdue{Alarms: 1})

				mended.Store(true)
				time.Sleep(time.Minute)
				is.Equal(t, b.state("ann").Deposits, []int{1})
				is.Equal(t, b.server.store.Overdue(), checkpoint.Overdue{})
			})
		})
	}
}

func TestARefusedAlarmIsOver(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		b.beforeDeposit = func(context.Context, int) error { return errClosedAccount }
		b.setAlarm("ann", "a", time.Second, 1)
		time.Sleep(time.Hour)
		is.Equal(t, b.state("ann").Deposits, []int{1})
		is.Mentions(t, b.say("(ask-one :receiver resident :reply-with q :content (dead-letters))"), "closed-account", "(interest :n 1)")
	})
}

func TestAnAlarmEndsWithItsObject(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		b.setAlarm("ann", "a", time.Hour, 1)
		b.setAlarm("bob", "a", time.Hour, 1)
		b.restart(0)
		is.OK(t, b.server.store.Remove("account/ann"))
		b.server.Object("account/bob").Remove()
		time.Sleep(2 * time.Hour)
		is.Equal(t, b.stored(), nil)
		is.Equal(t, b.server.active(), 0)
	})
}

func TestManyAlarmsRingOnceThoughFewObjectsFitInMemory(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		const count = 600
		b.script = func(ctx context.Context, _ *account, _ int) error {
			return checkpoint.SetAlarm(ctx, "a", time.Hour, interest, amount{1})
		}
		var setting sync.WaitGroup
		for i := range count {
			setting.Go(func() { is.Must(perform.Call(b.ctx, b.account(fmt.Sprint(i)), amount{})) })
		}
		setting.Wait()
		b.restart(2 * time.Hour)
		time.Sleep(time.Minute)
		for i := range count {
			is.Equal(t, b.state(fmt.Sprint(i)).Balance, 1)
		}
	}, func(b *bank) { b.config.Active = 10 })
}

func TestAlarmsHaveLimitsAndPrivateOperations(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		is.Failure(t, b.run("ann", func(ctx context.Context, _ *account) (err error) {
			for i := range 257 {
				err = cmp.Or(err, checkpoint.SetAlarm(ctx, fmt.Sprint(i), time.Hour, interest, amount{}))
			}
			return err
		}), object.ErrLimit, "the limit is 256")
		is.Failure(t, b.run("ann", func(ctx context.Context, _ *account) error {
			return checkpoint.SetAlarm(ctx, "", time.Hour, interest, amount{})
		}), object.ErrBadArgument, "from 1 to 200 bytes")
		is.Failure(t, b.run("ann", func(ctx context.Context, _ *account) error {
			return checkpoint.RepeatAlarm(ctx, "a", 0, interest, amount{})
		}), object.ErrLimit, "shortest period")
		is.Mentions(t, b.say("(tell :receiver account/ann :sender account/ann :content (interest :n 1))"), "(deny")
		is.Equal(t, b.stored(), nil)
	})
	inBank(t, func(t *testing.T, b *bank) {
		is.Failure(t, b.run("ann", func(ctx context.Context, _ *account) error {
			return checkpoint.SetAlarm(ctx, "a", time.Hour, interest, amount{})
		}), nil, "not durable")
	}, func(b *bank) { b.of.Durable = false })
}
