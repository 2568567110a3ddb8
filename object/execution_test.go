package object_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/object"
)

func sleeps(_ context.Context, c cue) (string, error) {
	time.Sleep(time.Duration(c.N) * time.Millisecond)
	return c.Text, nil
}

func within(t *testing.T, limit time.Duration, f func()) {
	t.Helper()
	start := time.Now()
	f()
	if time.Since(start) > limit {
		t.Fatalf("took %v on the fake clock, want at most %v", time.Since(start), limit)
	}
}

func TestBlockedHandlerIsTakenOverFrom(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world, caller *object.Executable) {
		addPuppet(w.alpha, "slow", sleeps)
		slow, c := find(caller, "slow"), find(caller, "counter")
		first, next := must(act.Start(w.ctx, slow, cue{"first", 5000})), must(act.Start(w.ctx, slow, cue{"next", 0}))
		within(t, 5*time.Millisecond, func() { must(add.Call(w.ctx, c, amount{1})) })
		start := time.Now()
		must(next.Next(w.ctx))
		if time.Since(start) < 4*time.Second {
			t.Fatal("a request overtook the handler before it")
		}
		equal(t, must(first.Next(w.ctx)), "first")
		equal(t, status(w.alpha).TakeOvers, 1)
	})
}

func TestSlowObjectsOverlap(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		var futures []*object.Slot[string]
		for i := range 1000 {
			futures = append(futures, must(act.Start(w.ctx, addPuppet(w.alpha, fmt.Sprint("p", i), sleeps).Shadow(), cue{N: 1})))
		}
		within(t, 10*time.Millisecond, func() {
			for _, f := range futures {
				must(f.Next(w.ctx))
			}
		})
	})
}

func TestKnownWaitsCostOthersNothing(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		own := must(object.NewKind("own", object.Extends(puppetKind), object.OwnGoroutine()))
		slow := must(w.alpha.Add("slow", own, &puppet{act: sleeps})).Shadow()
		relay := addPuppet(w.alpha, "relay", func(ctx context.Context, c cue) (string, error) { return act.Call(ctx, slow, c) })
		future := must(act.Start(w.ctx, relay.Shadow(), cue{"done", 1000}))
		synctest.Wait()
		within(t, 0, func() { must(add.Call(w.ctx, w.counter.Shadow(), amount{1})) })
		equal(t, must(future.Next(w.ctx)), "done")
		equal(t, status(w.alpha).TakeOvers, 0)
	})
}

func TestWaitCycleIsRefused(t *testing.T) {
	waits := map[string]func(context.Context, *object.Object) error{
		"call": func(ctx context.Context, o *object.Object) error { return second(act.Call(ctx, o.Shadow(), cue{})) },
		"text": func(ctx context.Context, o *object.Object) error {
			return second(object.Get[int](ctx, o.Shadow(), "x"))
		},
		"do": func(ctx context.Context, o *object.Object) error {
			return o.Do(ctx, func(context.Context) error { return nil })
		},
		"future": func(ctx context.Context, o *object.Object) error {
			return second(must(act.Start(ctx, o.Shadow(), cue{N: 1})).Next(ctx))
		},
	}
	for name, wait := range waits {
		t.Run(name, func(t *testing.T) {
			inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
				asks := func(next string) func(context.Context, cue) (string, error) {
					return func(ctx context.Context, c cue) (string, error) {
						if c.N == 1 {
							return "", nil
						}
						return act.Call(ctx, find(w.alpha, next), c)
					}
				}
				a := addPuppet(w.alpha, "a", asks("b"))
				addPuppet(w.alpha, "b", asks("c"))
				addPuppet(w.alpha, "c", func(ctx context.Context, _ cue) (string, error) { return "", wait(ctx, a) })
				within(t, 0, func() {
					fails(t, second(act.Call(w.ctx, find(w.beta, "a"), cue{})), object.ErrCycle, "c -> a -> b -> c")
				})
			})
		})
	}
}

func TestWaitsThatCanEndAreNoCycle(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		var asking sync.WaitGroup
		a := addPuppet(w.alpha, "a", func(ctx context.Context, c cue) (string, error) {
			if c.N == 0 {
				return "", second(find(w.alpha, "b").Ask(ctx, message("(ping)")))
			}
			return "", nil
		})
		asking.Add(1)
		addListener(w.alpha, "b", func(ctx context.Context, r *object.Request) error {
			defer asking.Done()
			check(t, r.Reply(message("(pong)"))) // so a no longer waits on b
			check(t, second(act.Call(ctx, a.Shadow(), cue{N: 1})))
			return nil
		})
		must(act.Call(w.ctx, a.Shadow(), cue{}))
		asking.Wait()

		self := addPuppet(w.alpha, "self", func(ctx context.Context, c cue) (string, error) {
			if o := object.Self(ctx); c.N == 0 {
				asking.Go(func() { check(t, second(act.Call(o.Context(), o.Shadow(), cue{N: 1}))) })
				time.Sleep(time.Second)
			}
			return "", nil
		})
		must(act.Call(w.ctx, self.Shadow(), cue{}))
		asking.Wait()
	})
}

func TestFullQueueOfOnesOwnIsACycle(t *testing.T) {
	inWorld(t, object.Limits{Queue: 2 << 10}, func(t *testing.T, w *world) {
		p := addPuppet(w.alpha, "p", func(ctx context.Context, c cue) (_ string, err error) {
			for c.N == 0 && err == nil {
				err = act.Send(ctx, object.Self(ctx).Shadow(), cue{N: 1})
			}
			return "", err
		})
		fails(t, second(act.Call(w.ctx, p.Shadow(), cue{})), object.ErrCycle, "p -> p")
	})
}

func TestGoexitEndsOnlyOneMessage(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		p := addPuppet(w.alpha, "p", func(_ context.Context, c cue) (string, error) {
			if c.N == 1 {
				runtime.Goexit()
			}
			return "alive", nil
		}).Shadow()
		bad, good := must(act.Start(w.ctx, p, cue{N: 1})), must(act.Start(w.ctx, p, cue{}))
		fails(t, second(bad.Next(w.ctx)), object.ErrPanic, "Goexit")
		equal(t, must(good.Next(w.ctx)), "alive")
	})
}

// TestOrderUnderRandomBlocking runs on the real clock and real sockets, where
// take-overs race with handlers that return.
func TestOrderUnderRandomBlocking(t *testing.T) {
	const objects, senders, messages = 8, 6, 4000
	server := start(t, object.Config{Listen: []string{"tcp://127.0.0.1:0"}})
	client := start(t, object.Config{Connect: server.URLs()})
	helper := must(server.Add("counter", counterKind, &counter{})).Shadow()
	var handled atomic.Int64
	for i := range objects {
		var inside atomic.Int32
		next, random := map[string]int{}, rand.New(rand.NewPCG(1, uint64(i)))
		addPuppet(server, fmt.Sprint("p", i), func(ctx context.Context, c cue) (_ string, err error) {
			if inside.Add(1) != 1 || next[c.Text] != c.N {
				t.Errorf("p%d got %v, wanted number %d, with %d handlers inside", i, c, next[c.Text], inside.Load())
			}
			defer inside.Add(-1)
			next[c.Text]++
			handled.Add(1)
			switch n := random.IntN(400); {
			case n == 0:
				time.Sleep(time.Duration(random.IntN(6000)) * time.Microsecond) // the blocking under test
			case n < 20:
				_, err = add.Call(ctx, helper, amount{})
			}
			return "", err
		})
	}
	var sending sync.WaitGroup
	for s := range senders {
		sending.Go(func() {
			var shadows [objects]*object.Shadow
			var sent [objects]int
			for i := range shadows {
				shadows[i] = find([]*object.Executable{server, client}[s%2], fmt.Sprint("p", i))
			}
			random := rand.New(rand.NewPCG(2, uint64(s)))
			for n := range messages + objects {
				i, send := random.IntN(objects), act.Send
				if n >= messages { // an answer from each shows that all has arrived
					i, send = n-messages, func(ctx context.Context, to *object.Shadow, c cue) error { return second(act.Call(ctx, to, c)) }
				}
				if err := send(t.Context(), shadows[i], cue{fmt.Sprint(s), sent[i]}); err != nil {
					t.Error(err)
				}
				sent[i]++
			}
		})
	}
	sending.Wait()
	equal(t, handled.Load(), senders*(messages+objects))
}

func TestCloseDrainsThenWakes(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world, caller *object.Executable) {
		addPuppet(w.alpha, "slow", sleeps)
		addPuppet(w.alpha, "waiter", func(ctx context.Context, _ cue) (string, error) {
			<-ctx.Done()
			return "", context.Cause(ctx)
		})
		c, waiter := find(caller, "counter"), find(caller, "waiter")
		finishes := must(act.Start(w.ctx, find(caller, "slow"), cue{"finished", 1000}))
		woken, queued := must(act.Start(w.ctx, waiter, cue{})), must(act.Start(w.ctx, waiter, cue{}))
		time.Sleep(10 * time.Millisecond)
		var closing sync.WaitGroup
		closing.Go(func() { within(t, 6*time.Second, func() { check(t, w.alpha.Close()) }) })
		synctest.Wait()
		fails(t, second(add.Call(w.ctx, c, amount{1})), object.ErrClosed)
		equal(t, must(finishes.Next(w.ctx)), "finished")
		fails(t, second(woken.Next(w.ctx)), object.ErrClosed)
		fails(t, second(queued.Next(w.ctx)), object.ErrClosed)
		closing.Wait()
		fails(t, second(w.alpha.Add("late", counterKind, &counter{})), object.ErrClosed)
	})
}

func TestCloseNamesAStuckHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		exe := must(object.Start(object.Config{}))
		check(t, act.Send(t.Context(), addPuppet(exe, "stubborn", sleeps).Shadow(), cue{N: 60_000}))
		within(t, 7*time.Second, func() { fails(t, exe.Close(), nil, "stubborn") })
		time.Sleep(time.Minute)
	})
}

func TestCloseDeliversWhatWasSent(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		c := find(w.beta, "counter")
		for range 5000 {
			check(t, bump.Send(w.ctx, c, amount{-1}))
		}
		check(t, w.beta.Close())
		equal(t, must(object.Get[int](w.ctx, w.counter.Shadow(), "value")), -5000)
	})
}
