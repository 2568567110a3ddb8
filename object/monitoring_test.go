package object_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

// report asks an executable's own resident, in plain KQML.
func report[T any](exe *object.Executable, question string) T {
	reply := must(exe.Local("resident").Ask(context.Background(), message("(ask-one :content "+question+")")))
	return decode[T](reply.Content())
}

func decode[T any](v kqml.Value) (decoded T) {
	if err := kqml.Unmarshal(v, &decoded); err != nil {
		panic(err)
	}
	return decoded
}

// watch subscribes to one of the resident's streams as an outside agent.
func watch(t *testing.T, w *world, exe *object.Executable, stream string) *objecttest.Agent {
	t.Helper()
	agent := w.Dial("watcher", exe.URLs()[0])
	agent.Send("(subscribe :receiver resident :reply-with w :content " + stream + ")")
	equal(t, agent.Receive().Verb(), kqml.Ready)
	return agent
}

func streamed[T any](agent *objecttest.Agent) (all observe.Batch[T]) {
	messages, _ := agent.Drain(time.Second)
	for _, m := range messages {
		batch := decode[observe.Batch[T]](m.Content())
		all.Items, all.Lost = append(all.Items, batch.Items...), all.Lost+batch.Lost
	}
	return all
}

func lines(trace observe.Batch[observe.Traced]) (all []string) {
	for _, m := range trace.Items {
		all = append(all, fmt.Sprint(m.Way, " ", m.From, " ", m.To, " ", m.Message.Verb(), " ", m.Message.Content()))
	}
	return all
}

func TestStatusCountsTrafficAndTimesHandlersOnlyWhileWatched(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		addPuppet(w.alpha, "slow", func(context.Context, cue) (string, error) { time.Sleep(100 * time.Millisecond); return "", nil })
		slow := find(w.beta, "slow")
		must(act.Call(w.ctx, slow, cue{}))
		time.Sleep(time.Minute) // heartbeats are not messages
		before := status(w.alpha)
		equal(t, before.HandlerTime, 0)
		for range 10 {
			must(act.Call(w.ctx, slow, cue{}))
			synctest.Wait() // or the next might join the same turn
		}
		synctest.Wait()
		s := status(w.alpha)
		equal(t, s.MessagesIn-before.MessagesIn, 10)
		equal(t, s.MessagesOut, s.MessagesIn)
		equal(t, s.BytesIn, status(w.beta).BytesOut)
		equal(t, s.Handled, 11)
		equal(t, s.TakeOvers, 11)
		equal(t, s.HandlerTime, time.Second)
		equal(t, s.Recent.Span, time.Second)
		equal(t, s.Recent.MessagesIn, 10)
		equal(t, s.Recent.LatencyMedian > 65*time.Millisecond && s.Recent.LatencyP99 < 132*time.Millisecond, true)
		equal(t, s.Goroutines > 0 && s.Heap > 0 && s.Memory > s.Heap, true)

		link := report[observe.Page[observe.Link]](w.alpha, "(links)").Items[0]
		equal(t, fmt.Sprint(link.Peer, link.Dialled, link.MessagesIn), fmt.Sprint("beta", false, s.MessagesIn))
		check(t, w.beta.Close())
		synctest.Wait()
		equal(t, status(w.alpha).MessagesIn, s.MessagesIn)

		time.Sleep(time.Minute)
		for range 3 { // the first turns the stopwatch off
			must(act.Call(w.ctx, find(w.alpha, "slow"), cue{}))
		}
		equal(t, status(w.alpha).HandlerTime, 1100*time.Millisecond)
	})
}

func TestObjectsArePagedFilteredAndSortedAtTheSource(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		for i := range 250 {
			must(w.alpha.Add(fmt.Sprintf("Cell-%03d", i), counterKind, &counter{}))
		}
		must(add.Call(w.ctx, find(w.beta, "cell-170"), amount{1}))
		synctest.Wait()
		for question, want := range map[string]string{
			`(objects :limit 2)`:                                              "252 Cell-000 Cell-001",
			`(objects :offset 250)`:                                           "252 counter resident",
			`(objects :offset 4000000000)`:                                    "252",
			`(objects :match "CELL-12" :offset 8)`:                            "10 Cell-128 Cell-129",
			`(objects :match "count" :descending true :limit 1)`:              "251 counter",
			`(objects :match "cell" :sort handled :descending true :limit 2)`: "250 Cell-170 Cell-000",
		} {
			p := report[observe.Page[observe.Object]](w.alpha, question)
			got := fmt.Sprint(p.Total)
			for _, o := range p.Items {
				got += " " + string(o.Name)
			}
			equal(t, question+got, question+want)
		}
		resident := find(w.beta, "resident@alpha")
		fails(t, second(resident.Ask(w.ctx, message("(ask-one :content (objects :sort size))"))), object.ErrBadArgument, "size", "handled")
		fails(t, second(resident.Ask(w.ctx, message("(ask-one :content (objects :limit 5000))"))), object.ErrLimit, "1000")
		fails(t, second(resident.Ask(w.ctx, message("(ask-one :content (weather))"))), object.ErrUnknownOperation, "dead-letters")
	})
}

func TestSlotsSayWhoIsStoppedOnWhom(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		release := make(chan struct{})
		defer close(release)
		addPuppet(w.alpha, "stuck", func(context.Context, cue) (string, error) { <-release; return "", nil })
		stuck := find(w.beta, "stuck")
		must(object.Watch[int](w.ctx, find(w.beta, "counter"), "value"))
		must(act.Start(w.ctx, stuck, cue{}))
		time.Sleep(time.Second)
		caller := addPuppet(w.beta, "caller", func(ctx context.Context, c cue) (string, error) { return act.Call(ctx, stuck, c) })
		waiter := addPuppet(w.beta, "waiter", func(ctx context.Context, c cue) (string, error) { return must(act.Start(ctx, stuck, c)).Next(ctx) })
		check(t, act.Send(w.ctx, caller.Shadow(), cue{}))
		time.Sleep(time.Second)
		check(t, act.Send(w.ctx, waiter.Shadow(), cue{}))
		time.Sleep(time.Second)
		var got []string
		for _, s := range report[observe.Page[observe.Slot]](w.beta, "(slots)").Items {
			got = append(got, fmt.Sprintln(s.Asker, s.Target, s.Question, s.Age, s.Blocking, s.Events))
		}
		is.Equal(t, got, []string{
			"caller@beta stuck@alpha achieve act 2s true false\n",
			"waiter@beta stuck@alpha achieve act 1s true false\n",
			"beta stuck@alpha achieve act 3s false false\n",
			"beta resident@beta ask-one slots 0s false false\n",
			"beta counter@alpha subscribe ask-one 3s false true\n",
		})

		first := report[observe.Inspection](w.alpha, "(inspect :object stuck)")
		equal(t, first.Busy, true)
		equal(t, first.Subprotocols[1].Operations[0], observe.Operation{Name: "act", Verb: "achieve"})
		equal(t, report[observe.Inspection](w.alpha, "(inspect :object stuck)").Queued, first.Queued)
	})
}

func TestDeadLettersKeepTheirReasons(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		agent := w.Dial("agent", w.alpha.URLs()[0])
		for range 120 {
			agent.Send("(tell :receiver nobody :content (hello))")
		}
		agent.Send(`(achieve :receiver counter :content (fly :password "hunter2"))`)
		agent.Send(`(tell :receiver counter :content (big "` + strings.Repeat("x", 5000) + `"))`)
		agent.Drain(time.Second)
		dead := report[observe.DeadLetters](w.alpha, "(dead-letters)")
		is.Equal(t, dead.Counts, map[kqml.Symbol]int64{"unknown-receiver": 120, "unknown-operation": 2})
		equal(t, len(dead.Items), 100)
		is.Mentions(t, dead.Items[98].Reason, "counter has no operation fly")
		equal(t, dead.Items[98].Message.Content().String(), `(fly :password "[hidden]")`)
		equal(t, dead.Items[99].Message.Content().String(), `(big "[cut from a message of 5042 bytes]")`)
	})
}

func TestTraceShowsRemoteAndLocalMessages(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		all, sums := watch(t, w, w.alpha, "(trace)"), watch(t, w, w.alpha, "(trace :pattern (achieve &key :content (add . *)))")
		addPuppet(w.alpha, "clerk", func(ctx context.Context, _ cue) (string, error) {
			must(add.Call(ctx, w.counter.Shadow(), amount{2}))
			return "done", nil
		})
		must(act.Call(w.ctx, find(w.beta, "clerk"), cue{}))
		got := lines(streamed[observe.Traced](all))
		equal(t, len(got), 4)
		is.Mentions(t, got[0], "in beta clerk@alpha achieve (act")
		is.Equal(t, got[1:], []string{
			"local clerk@alpha counter@alpha achieve (add :n 2)", "local counter@alpha clerk@alpha tell 2", `out clerk@alpha beta tell "done"`,
		})
		is.Equal(t, lines(streamed[observe.Traced](sums)), got[1:2])

		all.Send("(discard :receiver resident :in-reply-to w)")
		synctest.Wait()
		must(add.Call(w.ctx, w.counter.Shadow(), amount{1}))
		equal(t, len(streamed[observe.Traced](all).Items), 0)
		all.Send("(subscribe :receiver resident :reply-with w :content (trace :pattern (a &key :k)))")
		fails(t, object.ErrorOf(all.Receive()), object.ErrBadArgument, "trace")
	})
}

func TestASlowWatcherLosesMessagesAndIsToldHowMany(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		conn := must(w.Host("watcher").Dial(w.ctx, strings.TrimPrefix(w.alpha.URLs()[0], "tcp://")))
		must(fmt.Fprintln(conn, "(subscribe :receiver resident :reply-with w :content (trace))"))
		synctest.Wait()
		sink := addListener(w.alpha, "sink", func(context.Context, *object.Request) error { return nil }).Shadow()
		m, began := message(`(tell :content "`+strings.Repeat("x", 4000)+`")`), time.Now()
		const rounds, each = 40, 100
		for range rounds {
			for range each {
				check(t, sink.Send(w.ctx, m))
			}
			time.Sleep(time.Second)
		}
		equal(t, time.Since(began), rounds*time.Second)
		equal(t, status(w.alpha).Buffered < 2<<20, true)

		agent := objecttest.NewAgent(t, conn)
		equal(t, agent.Receive().Verb(), kqml.Ready)
		got := streamed[observe.Traced](agent)
		equal(t, got.Lost > 0, true)
		equal(t, len(got.Items)+int(got.Lost), rounds*each)
	})
}

func TestEventsAreStreamed(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		events := watch(t, w, w.alpha, "(events)")
		o := addPuppet(w.alpha, "frail", func(context.Context, cue) (string, error) { time.Sleep(time.Second); panic("oops") })
		fails(t, second(act.Call(w.ctx, o.Shadow(), cue{})), object.ErrPanic)
		o.Remove()
		agent := w.Dial("agent", w.alpha.URLs()[0])
		agent.Send("(tell :receiver frail :content x)")
		agent.Receive()
		check(t, w.beta.Close())
		var got []kqml.Symbol
		for _, e := range streamed[observe.Event](events).Items {
			got = append(got, e.What)
		}
		equal(t, fmt.Sprint(got), "[object-added take-over panic object-removed link-opened dead-letter link-broken]")
	})
}

func TestSecretsAppearNowhere(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		state := &struct {
			Pin   string `kqml:"pin,secret"`
			Owner string `kqml:"owner"`
			Store string `kqml:"store,readonly"`
		}{Pin: "hunter1", Store: "postgres://app:hunter2@db/x"}
		spare := "hunter3"
		safe := must(w.alpha.Add("safe", must(object.NewKind("safe")), state))
		check(t, safe.AddProperty(w.ctx, "spare", &spare, object.Secret))
		gamma := w.Start(object.Config{Name: "gamma", Connect: w.alpha.URLs()})
		here, there := watch(t, w, w.alpha, "(trace)"), watch(t, w, gamma, "(trace)")
		guess := watch(t, w, w.alpha, `(trace :pattern (achieve &key :content (set pin "hunter4")))`)

		shadow := find(gamma, "safe")
		check(t, object.Set(w.ctx, shadow, "pin", "hunter4"))
		check(t, object.Set(w.ctx, shadow, "spare", "hunter5"))
		check(t, object.Set(w.ctx, shadow, "owner", "ada"))
		equal(t, state.Pin+spare, "hunter4hunter5")
		fails(t, second(object.Get[string](w.ctx, shadow, "pin")), object.ErrDenied, "secret")
		fails(t, second(object.Watch[string](w.ctx, shadow, "pin")), object.ErrDenied)
		for _, text := range []string{
			`(ask-all :content (get))`,
			`(achieve :content (set pin (hunter6)))`,
			`(achieve :content (set pin hunter7 hunter8))`,
			`(achieve :content (set pinn hunter9))`,
			`(achieve :token hunter10 :content (login :user ada :DB-Password "hunter11" :more '(:api-key hunter12)))`,
			`(forward :content (achieve :content (set pin hunter13)))`,
			`(tell :content ` + strings.Repeat("(", 500) + `:secret hunter14` + strings.Repeat(")", 500) + `)`,
		} {
			_, _ = shadow.Ask(w.ctx, message(text)) // the trace is what matters
		}
		inspected := report[observe.Inspection](w.alpha, "(inspect :object safe)")
		is.Equal(t, inspected.Properties, []observe.Property{
			{Name: "owner", Value: kqml.String("ada"), Writable: true}, {Name: "store", Value: kqml.String("postgres://app:hidden@db/x"), Redacted: true},
		})
		seen := fmt.Sprint(streamed[observe.Traced](here), streamed[observe.Traced](there), report[observe.DeadLetters](w.alpha, "(dead-letters)"))
		is.Mentions(t, seen, `(set owner "ada")`, `(set pin "[hidden]")`, `:user ada`, `'(:api-key "[hidden]")`, "too deep")
		if i := strings.Index(seen, "hunter"); i >= 0 {
			t.Errorf("a secret shows in %s", seen[max(0, i-200):i+8])
		}
		equal(t, len(streamed[observe.Traced](guess).Items), 0)
	})
}
