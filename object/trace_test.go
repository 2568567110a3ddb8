package object_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	traceID     = "4bf92f3577b34da6a3ce929d0e0e4736"
	traceparent = "00-" + traceID + "-00f067aa0ba902b7-01"
	tracestate  = `vendor=a"b\c`
)

func traceText(ctx context.Context) string {
	parent, state := object.TraceOf(ctx)
	return strings.TrimSpace(parent + " " + state)
}

func addMirror(exe *object.Executable, name string) {
	addPuppet(exe, name, func(ctx context.Context, _ cue) (string, error) { return traceText(ctx), nil })
}

func TestATraceGoesOnWithWhateverAHandlerDoes(t *testing.T) {
	const want = traceparent + " " + tracestate
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		seen := make(chan string, 10)
		hear := func(ctx context.Context, _ cue) (string, error) {
			seen <- traceText(ctx)
			return "", nil
		}
		other := addPuppet(w.alpha, "near", hear)
		addPuppet(w.beta, "far", hear)
		addListener(w.alpha, "passer", func(_ context.Context, r *object.Request) error {
			return r.Forward(find(w.alpha, "far"), message("(achieve :content (act))"))
		})
		addListener(w.alpha, "streamer", func(_ context.Context, r *object.Request) error {
			kept, err := r.Keep()
			w.alpha.Go(func(context.Context) {
				defer r.Release()
				must(act.Call(kept, find(w.alpha, "far"), cue{}))
			})
			return err
		})
		must(passed.Subscribe(w.ctx, find(w.beta, "counter"))).Then(func(ctx context.Context, _ amount, err error) {
			if err == nil {
				seen <- traceText(ctx)
			}
		})

		ways := map[string]func(context.Context) error{
			"a local call":  func(ctx context.Context) error { return second(act.Call(ctx, find(w.alpha, "near"), cue{})) },
			"a remote call": func(ctx context.Context) error { return second(act.Call(ctx, find(w.alpha, "far"), cue{})) },
			"a send": func(ctx context.Context) error {
				return find(w.alpha, "far").Send(ctx, message("(achieve :content (act))"))
			},
			"a forward": func(ctx context.Context) error {
				return find(w.alpha, "passer").Send(ctx, message("(tell :content (x))"))
			},
			"an event": func(ctx context.Context) error { return second(add.Call(ctx, find(w.alpha, "counter"), amount{101})) },
			"a stream": func(ctx context.Context) error {
				return second(find(w.alpha, "streamer").Open(ctx, message("(stream-all :content (x))")))
			},
			"Do": func(ctx context.Context) error {
				return other.Do(ctx, func(ctx context.Context) error { return second(hear(ctx, cue{})) })
			},
			"a callback": func(ctx context.Context) error {
				must(add.Start(ctx, find(w.alpha, "counter"), amount{-500})).Then(func(ctx context.Context, _ int, _ error) {
					w.state.Value = 0
					seen <- traceText(ctx)
				})
				return nil
			},
		}
		addPuppet(w.alpha, "middle", func(ctx context.Context, c cue) (string, error) { return "", ways[c.Text](ctx) })
		middle := find(w.beta, "middle")
		for way := range ways {
			for ctx, want := range map[context.Context]string{object.WithTrace(w.ctx, traceparent, tracestate): want, w.ctx: ""} {
				must(act.Call(ctx, middle, cue{Text: way}))
				if got := <-seen; got != want {
					t.Errorf("after %s the trace is %q, and not %q", way, got, want)
				}
				synctest.Wait()
			}
		}
	})
}

func TestAMalformedTraceIsIgnoredAndItsMessageServed(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		addMirror(w.alpha, "mirror")
		agent := w.Dial("agent", w.beta.URLs()[0]) // Beta relays.
		for params, want := range map[string]string{
			`:traceparent "` + traceparent + `"`:                                                traceparent,
			`:TRACEPARENT ` + strings.ToUpper(traceparent):                                      traceparent,
			`:traceparent "07` + traceparent[2:] + `-more"`:                                     traceparent,
			`:traceparent "` + traceparent + `" :tracestate "a=1,b=2"`:                          traceparent + " a=1,b=2",
			`:traceparent "` + traceparent + `" :tracestate "a=` + "\n" + `1"`:                  traceparent,
			`:traceparent "` + traceparent + `" :tracestate "` + strings.Repeat("a", 513) + `"`: traceparent,
			`:tracestate "a=1"`:                                                    "",
			`:traceparent "` + traceparent + `-more"`:                              "",
			`:traceparent "ff` + traceparent[2:] + `"`:                             "",
			`:traceparent "` + strings.ToUpper(traceparent) + `"`:                  "",
			`:traceparent "00-` + strings.Repeat("0", 32) + traceparent[35:] + `"`: "",
			`:traceparent "00-` + traceID + `-0000000000000000-01"`:                "",
			`:traceparent (a list) :bond-cause "\")"`:                              "",
		} {
			agent.Send("(achieve :receiver mirror@alpha :reply-with q " + params + " :content (act))")
			if got := agent.Receive(); got.Verb() != kqml.Tell || got.Content().Text() != want {
				t.Errorf("%.120s gave %v, and not %q", params, got, want)
			}
		}
	})
}

func TestAPlainAgentGetsATraceOnlyOnceItHasSentOne(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		watch(t, w, w.alpha, "(steps)")
		agent := w.Dial("agent", w.alpha.URLs()[0])
		var link *object.Shadow
		addListener(w.alpha, "greeter", func(ctx context.Context, _ *object.Request) error {
			link = object.Caller(ctx)
			return nil
		})
		addListener(w.alpha, "sender", func(ctx context.Context, r *object.Request) error { return link.Send(ctx, r.Message()) })
		addListener(w.alpha, "passer", func(_ context.Context, r *object.Request) error { return r.Forward(link, kqml.Message{}) })
		agent.Send("(subscribe :receiver counter :reply-with s :content (passed))")
		agent.Receive()

		ctx := object.WithTrace(w.ctx, traceparent, "a=1")
		for _, greeting := range []string{"", `:traceparent "bad"`, `:traceparent "` + traceparent + `"`} {
			agent.Send("(tell :sender agent :receiver greeter " + greeting + " :content (hello))")
			synctest.Wait()
			check(t, find(w.beta, "sender").Send(ctx, message("(tell :content (x))")))
			check(t, find(w.beta, "passer").Send(ctx, message("(tell :content (x))")))
			must(add.Call(ctx, find(w.beta, "counter"), amount{101}))
			for range 3 {
				m := agent.Receive()
				hasTrace := m.Get(":traceparent").Text() == traceparent && m.Get(":tracestate").Text() == "a=1"
				if hasTrace != strings.Contains(greeting, traceID) || !hasTrace && strings.Contains(m.String(), ":trace") || strings.Contains(m.String(), "cause") {
					t.Errorf("after a greeting with %q, the agent got %v", greeting, m)
				}
			}
		}
	})
}

func TestAHandlersLoggerNamesItsObjectAndTrace(t *testing.T) {
	var log bytes.Buffer
	exe := must(object.Start(object.Config{Name: "alpha", Logger: slog.New(slog.NewTextHandler(&log, nil))}))
	defer exe.Close()
	addPuppet(exe, "talker", func(ctx context.Context, _ cue) (string, error) {
		object.Logger(ctx).Info("paid")
		return "", nil
	})
	must(act.Call(object.WithTrace(t.Context(), traceparent, ""), exe.Local("talker"), cue{}))
	is.Mentions(t, log.String(), "msg=paid executable=alpha object=talker trace_id="+traceID+" span_id=00f067aa0ba902b7")
}

func TestStepsTellWhatCausedWhatAndWhereTheTimeWent(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		addPuppet(w.beta, "slow", func(ctx context.Context, _ cue) (string, error) {
			time.Sleep(30 * time.Millisecond)
			return traceText(ctx), errOverflow
		})
		addPuppet(w.alpha, "front", func(ctx context.Context, c cue) (string, error) {
			time.Sleep(time.Duration(c.N) * time.Millisecond)
			if c.Text == "" {
				return "", nil
			}
			must(add.Call(ctx, find(w.alpha, "counter"), amount{1}))
			fails(t, second(act.Call(ctx, find(w.alpha, "slow"), cue{})), errOverflow)
			return traceText(ctx), nil
		})
		alphaSteps := watch(t, w, w.alpha, "(steps)")
		betaSteps := watch(t, w, w.beta, "(steps)")
		trace := watch(t, w, w.alpha, "(trace :pattern (* &key :reply-with q))")

		agent := w.Dial("agent", w.alpha.URLs()[0])
		agent.Send("(achieve :sender ann :receiver front :content (act :n 7))")
		agent.Send(`(achieve :sender ann :receiver front :reply-with q :content (act :n 5 :text "on"))`)
		equal(t, agent.Receive().Content().Text(), "") // Watching has made up no traceparent.

		steps := slices.Concat(streamed[observe.Step](alphaSteps).Items, streamed[observe.Step](betaSteps).Items)
		root := streamed[observe.Traced](trace).Items[0].Step
		var got []string
		for _, s := range steps {
			if s.Root == root {
				got = append(got, fmt.Sprintln(s.ID == root, s.Parent == root, s.Caller, s.Way, s.Object, s.Operation, s.Queued, s.Handler, s.Waiting, s.Code))
			}
		}
		is.Equal(t, got, []string{
			"false true front@alpha call counter@alpha add 0s 0s 0s \n",
			"true false ann@alpha call front@alpha act 7ms 5ms 30ms \n",
			"false true front@alpha call slow@beta act 0s 30ms 0s overflow\n",
		})
		equal(t, len(steps), 4)
	})
}

func TestAStepEndsWithItsAnswerHoweverThatComes(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		addListener(w.alpha, "later", func(_ context.Context, r *object.Request) error {
			time.AfterFunc(time.Second, func() { r.Fail(errOverflow) })
			return nil
		})
		addPuppet(w.alpha, "panicky", func(context.Context, cue) (string, error) { panic("no") })
		steps := watch(t, w, w.alpha, "(steps)")
		fails(t, second(find(w.beta, "later").Ask(w.ctx, message("(ask-one :content (x))"))), errOverflow)
		synctest.Wait() // A step is reported after its answer has left, so the next could overtake it.
		fails(t, second(act.Call(w.ctx, find(w.beta, "panicky"), cue{})), object.ErrPanic)
		synctest.Wait()
		fails(t, second(act.Call(w.ctx, find(w.alpha, "panicky"), cue{})), object.ErrPanic)

		var got []string
		for _, s := range streamed[observe.Step](steps).Items {
			got = append(got, fmt.Sprint(s.Operation, " ", s.Waiting, " ", s.Code))
		}
		is.Equal(t, got, []string{"x 1s overflow", "act 0s panic", "act 0s panic"})
	})
}

func TestOperationsHaveFiguresWhileWatchedAndFewNames(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		figures := func() (lines []string) {
			synctest.Wait()
			for _, f := range report[[]observe.OperationFigures](w.alpha, "(operations)") {
				lines = append(lines, fmt.Sprint(f.Kind, " ", f.Operation, " ", f.Count, " ", f.Errors, " ", f.Time))
			}
			return lines
		}
		addPuppet(w.alpha, "slow", func(context.Context, cue) (string, error) {
			time.Sleep(time.Second)
			return "", nil
		})
		counter := find(w.beta, "counter")
		slow := find(w.beta, "slow")
		must(add.Call(w.ctx, counter, amount{1}))
		is.Equal(t, figures(), nil)

		must(add.Call(w.ctx, find(w.alpha, "counter"), amount{1}))
		fails(t, second(add.Call(w.ctx, counter, amount{2000})), errOverflow)
		must(act.Call(w.ctx, slow, cue{}))
		for i := range 500 {
			fails(t, second(slow.Ask(w.ctx, message(fmt.Sprintf("(ask-one :ontology o%d :content (made-up-%d))", i, i)))), object.ErrSorry)
		}
		want := []string{"counter add 2 1 0s", "puppet _OTHER 500 500 0s", "puppet act 1 0 1s"}
		is.Equal(t, figures(), want)

		time.Sleep(time.Minute)
		must(add.Call(w.ctx, counter, amount{1}))
		is.Equal(t, figures(), want)
	})
}
