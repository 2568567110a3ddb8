package object_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

func TestWire(t *testing.T) {
	for _, name := range []string{"properties", "operations", "bad-input"} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, object.Limits{MessageSize: 300, Nesting: 8}, func(_ *testing.T, w *world) {
				w.Play("testdata/"+name+".txt", w.alpha.URLs()[0])
			})
		})
	}
}

func TestPeersConverse(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		w.Transcript("testdata/peers.txt", func() {
			gamma := w.Start(object.Config{Name: "gamma", Connect: w.alpha.URLs()})
			ctx := addPuppet(gamma, "clerk", nil).Context()
			c := find(gamma, "counter")
			events := must(passed.Subscribe(ctx, c))
			check(t, bump.Send(w.ctx, c, amount{1}))
			equal(t, must(add.Call(ctx, c, amount{100})), 101)
			events.Close()
			synctest.Wait()
		})
	})
}

func TestCallFutureAndCallback(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world, caller *object.Executable) {
		c := find(caller, "COUNTER@Alpha")
		equal(t, must(add.Call(w.ctx, c, amount{1})), 1)
		check(t, add.Send(w.ctx, c, amount{1}))

		future := must(add.Start(w.ctx, c, amount{1}))
		equal(t, must(future.Next(w.ctx)), 3)
		fails(t, second(future.Next(w.ctx)), io.EOF)

		clerk, results := addPuppet(caller, "clerk", nil), []int{}
		must(add.Start(clerk.Context(), c, amount{1})).Then(func(ctx context.Context, n int, err error) {
			results = append(results, n)
			if err != nil || object.Self(ctx) != clerk {
				t.Errorf("the callback got %v, as a handler of %v", err, object.Self(ctx))
			}
		})
		synctest.Wait()
		if len(results) != 1 || results[0] != 4 {
			t.Fatalf("the callback got %v", results)
		}
		equal(t, status(caller).Slots, 1) // that of status itself
	})
}

func TestErrorsKeepTheirCode(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world, caller *object.Executable) {
		fails(t, second(add.Call(w.ctx, find(caller, "counter"), amount{5000})), errOverflow, "5000 is too much")
		var returned error
		addPuppet(w.alpha, "p", func(context.Context, cue) (string, error) { return "", returned })
		for from, want := range map[error]error{
			object.ErrSorry:                object.ErrSorry,
			object.ErrDenied.Errorf("no)"): object.ErrDenied,
			errors.New(`a "plain" one`):    object.ErrFailed,
			context.DeadlineExceeded:       context.DeadlineExceeded,
			object.ErrUnknownReceiver:      object.ErrUnreachable,
		} {
			returned = from
			fails(t, second(act.Call(w.ctx, find(caller, "p"), cue{})), want, from.Error())
		}
		fails(t, second(act.Call(w.ctx, find(caller, "counter"), cue{})), object.ErrUnknownOperation, "acting")
		fails(t, second(caller.Find(w.ctx, "nobody")), object.ErrUnknownReceiver, "nobody")
		fails(t, second(caller.Find(w.ctx, "counter@beta")), object.ErrUnknownReceiver)
	})
}

func TestFailedOneWayMessageComesBack(t *testing.T) {
	nearAndFar(t, func(t *testing.T, _ *world, caller *object.Executable) {
		var got error
		clerk := addListener(caller, "clerk", func(_ context.Context, r *object.Request) error {
			got = object.ErrorOf(r.Message())
			return got // must not be answered in turn
		})
		check(t, bump.Send(clerk.Context(), find(caller, "counter"), amount{5000}))
		synctest.Wait()
		fails(t, got, errOverflow)
	})
}

func TestProcedures(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		shout := object.HandleFunc(act, func(_ context.Context, c cue) (string, error) { return strings.ToUpper(c.Text), nil })
		w.Start(object.Config{Name: "gamma", Connect: w.alpha.URLs(), Procedures: []object.Option{shout}})
		synctest.Wait()
		equal(t, must(act.Call(w.ctx, find(w.alpha, "gamma"), cue{Text: "hi"})), "HI")
	})
}

func TestCallerCanBeCalledBack(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world, caller *object.Executable) {
		clerk := addPuppet(caller, "clerk", func(context.Context, cue) (string, error) { return "the clerk", nil })
		addPuppet(w.alpha, "p", func(ctx context.Context, c cue) (string, error) { return act.Call(ctx, object.Caller(ctx), c) })
		equal(t, must(act.Call(clerk.Context(), find(caller, "p"), cue{})), "the clerk")
	})
}

type gate struct{ held []object.Reply[string] }

func (g *gate) hold(_ context.Context, _ cue, reply object.Reply[string]) error {
	g.held = append(g.held, reply)
	return nil
}

func TestDeferredReplies(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world, caller *object.Executable) {
		g := new(gate)
		must(w.alpha.Add("gate", must(object.NewKind("gate", object.HandleLater(act, (*gate).hold))), g))
		first, other := must(act.Start(w.ctx, find(caller, "gate"), cue{})), must(act.Start(w.ctx, find(caller, "gate"), cue{}))
		synctest.Wait()
		g.held[1].Fail(errOverflow)
		check(t, g.held[0].Send("late"))
		fails(t, g.held[0].Send("again"), nil, "already")
		equal(t, must(first.Next(w.ctx)), "late")
		fails(t, second(other.Next(w.ctx)), errOverflow)
	})
}

func TestLocalCallsShareNothing(t *testing.T) {
	type numbers struct {
		List   []int
		hidden int
	}
	keep := object.Achieve[numbers, numbers](object.NewSubprotocol("keeping"), "keep")
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		var kept numbers
		kind := must(object.NewKind("keeper", object.HandleFunc(keep, func(_ context.Context, n numbers) (numbers, error) {
			kept = n
			return n, nil
		})))
		sent := numbers{[]int{1}, 1}
		got := must(keep.Call(w.ctx, must(w.alpha.Add("keeper", kind, nil)).Shadow(), sent))
		sent.List[0], got.List[0] = 2, 3
		equal(t, kept.List[0], 1)
		equal(t, kept.hidden, 0)
	})
}

func TestEveryWaitEnds(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world, caller *object.Executable) {
		var asked *object.Request
		addListener(w.alpha, "mute", func(_ context.Context, r *object.Request) error { asked = r; return nil })
		mute, question := find(caller, "mute"), message("(tell :content (anyone?))")
		took := func(ctx context.Context, want error) time.Duration {
			start := time.Now()
			fails(t, second(mute.Ask(ctx, question)), want)
			return time.Since(start)
		}
		equal(t, took(w.ctx, object.ErrTimeout), 30*time.Second)
		patient, cancel := context.WithTimeout(w.ctx, time.Hour)
		defer cancel()
		equal(t, took(patient, context.DeadlineExceeded), time.Hour)
		cancelled, cancel := context.WithCancel(w.ctx)
		time.AfterFunc(time.Second, cancel)
		equal(t, took(cancelled, context.Canceled), time.Second)
		fails(t, second(must(mute.Open(w.ctx, question)).Next(w.ctx)), object.ErrTimeout, "mute")

		must(mute.Open(w.ctx, question)).Close()
		synctest.Wait()
		equal(t, asked.Message().Verb(), kqml.Discard)
		equal(t, status(caller).Slots, 1)
	})
}

func TestSlotStaysForSeveralReplies(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world, caller *object.Executable) {
		addListener(w.alpha, "drip", func(_ context.Context, r *object.Request) error {
			go func() {
				for i := range 3 {
					time.Sleep(20 * time.Second) // within the limit each, beyond it together
					check(t, r.Reply(kqml.NewMessage(kqml.Tell, kqml.Int(int64(i)))))
				}
				check(t, r.Reply(message("(eos)")))
			}()
			return nil
		})
		got := ""
		for m, err := range must(find(caller, "drip").Open(w.ctx, message("(stream-all :content (drops))"))).All(w.ctx) {
			check(t, err)
			got += m.Content().String()
		}
		equal(t, got, "012")
	})
}

func TestSlotsCanBeTurnedOff(t *testing.T) {
	nearAndFar(t, func(t *testing.T, w *world, caller *object.Executable) {
		heard := ""
		clerk := addListener(caller, "clerk", func(_ context.Context, r *object.Request) error {
			heard += r.Message().Content().String() + " "
			return nil
		})
		ctx, c := clerk.Context(), find(caller, "counter")
		clerk.SetReplySlots(false)
		fails(t, second(add.Call(ctx, c, amount{1})), object.ErrClosed, "default handler")
		must(add.Start(ctx, c, amount{7}))
		equal(t, must(must(object.Watch[int](ctx, c, "value")).Next(ctx)), 7)

		clerk.SetReplySlots(true)
		clerk.SetEventSlots(false)
		watch := must(object.Watch[int](ctx, c, "value"))
		equal(t, must(add.Call(ctx, c, amount{1})), 8)
		watch.Close()
		must(add.Call(w.ctx, c, amount{1}))
		synctest.Wait()
		equal(t, heard, "7 (value 7) (value 8) ")
	})
}

func TestPanicHarmsNobodyElse(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		var log strings.Builder
		gamma := w.Start(object.Config{Name: "gamma", Connect: w.alpha.URLs(), Logger: slog.New(slog.NewTextHandler(&log, nil))})
		p := addPuppet(gamma, "p", func(_ context.Context, c cue) (string, error) { return []string{"fine"}[c.N], nil })
		synctest.Wait()
		for _, shadow := range []*object.Shadow{p.Shadow(), find(w.alpha, "p")} {
			bad, good := must(act.Start(w.ctx, shadow, cue{N: 1})), must(act.Start(w.ctx, shadow, cue{}))
			fails(t, second(bad.Next(w.ctx)), object.ErrPanic, "index out of range")
			equal(t, must(good.Next(w.ctx)), "fine")
			fails(t, second(act.Call(w.ctx, shadow, cue{N: 1})), object.ErrPanic)
		}
		fails(t, p.Do(w.ctx, func(context.Context) error { panic("in Do") }), object.ErrPanic, "in Do")
		if !strings.Contains(log.String(), "call_test.go") {
			t.Errorf("no stack in the log:\n%s", &log)
		}
	})
}
