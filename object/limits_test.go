package object_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

const getValue = "(ask-one :receiver counter :reply-with g :content (get value))"

func TestFullObjectQueue(t *testing.T) {
	inWorld(t, object.Limits{Queue: 8 << 10}, func(t *testing.T, w *world) {
		release := make(chan struct{})
		relay := addPuppet(w.alpha, "relay", func(ctx context.Context, c cue) (string, error) {
			<-release
			if c.N == 0 {
				return "", nil
			}
			n, err := add.Call(ctx, find(w.alpha, "far"), amount{c.N}) // its reply must pass the full queue
			return fmt.Sprint(n), err
		}).Shadow()
		must(w.beta.Add("far", counterKind, &counter{}))
		first := must(act.Start(w.ctx, relay, cue{N: 3}))

		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		sent := 0
		for ; act.Send(ctx, relay, cue{}) == nil; sent++ {
		}
		if ctx.Err() == nil || sent == 0 || sent > 100 {
			t.Fatalf("a local sender should block after a few messages; it sent %d", sent)
		}
		within(t, 20*time.Millisecond, func() {
			fails(t, second(act.Call(w.ctx, find(w.beta, "relay"), cue{})), object.ErrBusy, "8192")
			must(add.Call(w.ctx, find(w.beta, "counter"), amount{1}))
		})
		time.AfterFunc(time.Second, func() { close(release) })
		check(t, act.Send(w.ctx, relay, cue{}))
		equal(t, must(first.Next(w.ctx)), "3")
	})
}

func TestTrySendNeverWaits(t *testing.T) {
	inWorld(t, object.Limits{Queue: 8 << 10}, func(t *testing.T, w *world) {
		release := make(chan struct{})
		defer close(release)
		stuck := must(w.alpha.Add("stuck", must(object.NewKind("stuck",
			object.Default(func(*counter, context.Context, *object.Request) error { <-release; return nil }))), &counter{}))
		check(t, stuck.Shadow().Send(w.ctx, kqml.MustParseMessage("(tell :content hold)")))
		_, connection := foreignServer(t, w, "deaf")
		check(t, bump.Send(w.ctx, connection.Shadow("deaf"), amount{1}))
		for _, to := range []*object.Shadow{stuck.Shadow(), connection.Shadow("deaf")} {
			_ = bump.Send(w.ctx, to, amount{1}) // finds the way
			within(t, time.Nanosecond, func() {
				err := error(nil)
				for n := 0; err == nil && n < 100_000; n++ {
					err = bump.TrySend(w.ctx, to, amount{1})
				}
				fails(t, err, object.ErrBusy, "8192")
			})
		}
		fails(t, bump.TrySend(w.ctx, connection.Shadow("other"), amount{1}), object.ErrUnreachable, "other")
	})
}

func TestBurstIsSlowedNotRefused(t *testing.T) {
	inWorld(t, object.Limits{Queue: 64 << 10}, func(t *testing.T, w *world) {
		handled := 0
		p := addPuppet(w.alpha, "p", func(context.Context, cue) (string, error) {
			time.Sleep(20 * time.Microsecond)
			handled++
			return fmt.Sprint(handled), nil
		})
		far := find(w.beta, p.Name())
		for range 10_000 {
			check(t, act.Send(w.ctx, far, cue{}))
		}
		equal(t, must(act.Call(w.ctx, far, cue{})), "10001")
	})
}

func TestFullLinkPausesItsCallers(t *testing.T) {
	inWorld(t, object.Limits{Queue: 64 << 10}, func(t *testing.T, w *world) {
		_, connection := foreignServer(t, w, "deaf")
		start, sent, err := time.Now(), 0, error(nil)
		for ; err == nil; sent++ {
			err = act.Send(w.ctx, connection.Shadow("deaf"), cue{Text: strings.Repeat("x", 1000)})
		}
		fails(t, err, object.ErrUnreachable, "took no bytes for 10s")
		equal(t, time.Since(start), 10*time.Second)
		if sent > 300 {
			t.Fatalf("%d kB were accepted for a queue of 64", sent)
		}
	})
}

func TestClientThatDoesNotReadHoldsUpNobody(t *testing.T) {
	inWorld(t, object.Limits{Queue: 64 << 10}, func(t *testing.T, w *world) {
		w.state.Unit = strings.Repeat("x", 20<<10)
		deaf := w.Dial("deaf", w.alpha.URLs()[0])
		flooded := make(chan error)
		go func() {
			_, err := io.WriteString(deaf, strings.Repeat("(ask-one :receiver counter :content (get unit))", 20_000))
			flooded <- err
		}()
		for range 9 {
			within(t, 100*time.Millisecond, func() { must(add.Call(w.ctx, find(w.beta, "counter"), amount{1})) })
			if held := status(w.alpha).Buffered; held > 1<<20 {
				t.Fatalf("%d bytes are held for it", held)
			}
			time.Sleep(time.Second)
		}
		within(t, 2*time.Second, func() { fails(t, <-flooded, nil) })
	})
}

func TestMemoryIsSharedAndGivenBack(t *testing.T) {
	const limit = 1 << 20
	inWorld(t, object.Limits{Memory: limit}, func(t *testing.T, w *world) {
		before, refused := status(w.alpha).Buffered, 0
		var hogs []io.Closer
		for i := range 20 {
			hog := w.Dial(fmt.Sprint("hog", i), w.alpha.URLs()[0])
			hog.Send(`(tell :reply-with big :content "` + strings.Repeat("x", 200<<10))
			if got, _ := hog.Drain(time.Millisecond); len(got) > 0 {
				fails(t, object.ErrorOf(got[0]), object.ErrBusy, "memory limit")
				refused++
			}
			hogs = append(hogs, hog)
		}
		if held := status(w.alpha).Buffered; refused < 15 || held > limit+limit/4 {
			t.Fatalf("%d were refused, and %d bytes are held", refused, held)
		}
		must(add.Call(w.ctx, find(w.beta, "counter"), amount{1}))
		for _, hog := range hogs {
			check(t, hog.Close())
		}
		synctest.Wait()
		equal(t, status(w.alpha).Buffered, before)
	})
}

func TestSmallMessagesPassWhenMemoryIsSpent(t *testing.T) {
	inWorld(t, object.Limits{Memory: 1}, func(t *testing.T, w *world) {
		ann := w.Dial("ann", w.alpha.URLs()[0])
		ann.Send(`(ask-one :receiver counter :content (get value) :padding "` + strings.Repeat("x", 15<<10) + `")`)
		check(t, object.ErrorOf(ann.Receive()))
		ann.Send("(subscribe :receiver counter :reply-with s :content (passed))")
		check(t, object.ErrorOf(ann.Receive()))
	})
}

func TestUnfinishedMessage(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		dial := func(name string) *objecttest.Agent { return w.Dial(name, w.alpha.URLs()[0]) }
		idle, steady, dripping := dial("idle"), dial("steady"), dial("dripping")
		write := func(to io.Writer, text string) { must(io.WriteString(to, text)) }
		const head = `(ask-one :receiver counter :content (get value) :padding "`
		write(steady, head)
		write(dripping, head)
		for second := 1; second < 60; second++ {
			time.Sleep(time.Second)
			write(dripping, "x")
		}
		write(steady, strings.Repeat("x", 16<<10))
		within(t, time.Second, func() { fails(t, object.ErrorOf(dripping.Receive()), object.ErrLimit, "unfinished", "1m0s") })
		time.Sleep(50 * time.Second)
		equal(t, status(w.alpha).Links, 3) // with beta's

		write(steady, `")`)
		idle.Send(getValue)
		equal(t, steady.Receive().Verb()+idle.Receive().Verb(), "telltell")
	})
}

func TestCountLimits(t *testing.T) {
	inWorld(t, object.Limits{Links: 2, Subscriptions: 2, Slots: 3, MessageSize: 500}, func(t *testing.T, w *world) {
		ann := w.Dial("ann", w.alpha.URLs()[0])
		synctest.Wait()
		fails(t, object.ErrorOf(w.Dial("bob", w.alpha.URLs()[0]).Receive()), object.ErrLimit, "links", "2")

		subscribe := func(label string) error {
			ann.Send("(subscribe :receiver counter :reply-with " + label + " :content (passed))")
			return object.ErrorOf(ann.Receive())
		}
		check(t, errors.Join(subscribe("a"), subscribe("b"), subscribe("B")))
		fails(t, subscribe("c"), object.ErrLimit, "subscriptions", "2")
		ann.Send("(discard :receiver counter :in-reply-to a)")
		check(t, subscribe("c"))

		check(t, ann.Close())
		synctest.Wait()
		carl := w.Dial("carl", w.alpha.URLs()[0])
		carl.Send(getValue)
		equal(t, carl.Receive().Verb(), kqml.Tell)

		slow := addPuppet(w.beta, "slow", sleeps).Shadow()
		for _, to := range []*object.Shadow{slow, find(w.beta, "counter")} {
			fails(t, act.Send(w.ctx, to, cue{Text: strings.Repeat("x", 501)}), object.ErrLimit, "500")
		}
		for range 3 {
			must(act.Start(w.ctx, slow, cue{N: 100}))
		}
		fails(t, second(act.Call(w.ctx, slow, cue{})), object.ErrLimit, "slots", "3")
	})
}

func TestOnEndRunsOnceForEachKeptRequestAsAHandler(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		ended := map[string]int{} // the race detector sees if handlers do not take turns at it
		holder := addListener(w.alpha, "holder", func(_ context.Context, r *object.Request) error {
			must(r.Keep())
			if r.Content().Is("early") {
				r.Release()
			}
			r.OnEnd(func() { ended[r.Content().Text()]++ })
			return nil
		})
		seen := func() (text string) {
			synctest.Wait()
			check(t, holder.Do(w.ctx, func(context.Context) error { text = fmt.Sprint(ended); return nil }))
			return text
		}
		before, ann := status(w.alpha).Buffered, w.Dial("ann", w.alpha.URLs()[0])
		ann.Send("(hold :receiver holder :content early) (hold :receiver holder :reply-with d :content discarded)")
		ann.Send(strings.Repeat("(hold :receiver holder :content dropped)", 200))
		equal(t, seen(), "map[early:1]")
		ann.Send("(discard :receiver holder :in-reply-to d)")
		equal(t, seen(), "map[discarded:1 early:1]")
		w.Cut("ann", "alpha")
		time.Sleep(time.Minute)
		equal(t, seen(), "map[discarded:1 dropped:200 early:1]")
		if held := status(w.alpha).Buffered - before; held > 128<<10 {
			t.Fatalf("%d bytes are still held", held)
		}
	})
}
