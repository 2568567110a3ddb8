package object_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

// A journal notes what interceptors see.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) note(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, fmt.Sprintf(format, args...))
}

func (j *journal) take() []string {
	synctest.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	lines := j.lines
	j.lines = nil
	return lines
}

func (j *journal) interceptor(name string) object.Interceptor {
	return func(ctx context.Context, c object.Call, next func(context.Context) error) error {
		err := next(ctx)
		outcome := "ok"
		if coded, ok := errors.AsType[*object.Error](err); ok {
			outcome = string(coded.Code)
		} else if code, ok := errors.AsType[object.Code](err); ok {
			outcome = string(code)
		}
		j.note("%s: %s %s %s/%s from %s: %s", name, c.Way, c.Object, c.Subprotocol, c.Operation, c.Caller, outcome)
		return err
	}
}

// intercepted runs a test with a counter in alpha, and with beta connected to that.
func intercepted(t *testing.T, alpha, beta object.Config, kind *object.Kind, test func(*testing.T, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{Network: objecttest.NewNetwork(t, 1), ctx: context.Background(), state: new(counter)}
		alpha.Name = "alpha"
		alpha.Logger = quiet
		w.alpha = w.Start(alpha)
		w.counter = must(w.alpha.Add("counter", kind, w.state))
		beta.Name = "beta"
		beta.Connect = w.alpha.URLs()
		w.beta = w.Start(beta)
		synctest.Wait()
		test(t, w)
	})
}

func TestInterceptorsSeeEveryKindOfMessageNearAndFar(t *testing.T) {
	j := new(journal)
	config := object.Config{Intercept: []object.Interceptor{j.interceptor("in")}}
	intercepted(t, config, object.Config{}, counterKind, func(t *testing.T, w *world) {
		addListener(w.alpha, "ear", func(_ context.Context, r *object.Request) error { return object.ErrSorry })
		for _, exe := range []*object.Executable{w.alpha, w.beta} {
			counter := find(exe, "counter")
			must(add.Call(w.ctx, counter, amount{1}))
			fails(t, second(add.Call(w.ctx, counter, amount{2000})), errOverflow)
			check(t, bump.Send(w.ctx, counter, amount{1}))
			check(t, object.Set(w.ctx, counter, "value", 0))
			fails(t, object.Set(w.ctx, counter, "unit", "x"), object.ErrReadOnly)
			must(passed.Subscribe(w.ctx, counter)).Close()
			synctest.Wait()
			fails(t, second(find(exe, "ear").Ask(w.ctx, message("(ask-one :ontology o :content (hear))"))), object.ErrSorry)
			must(object.AskStatus.Call(w.ctx, find(exe, "resident@alpha"), struct{}{}))

			from := " from " + exe.Name()
			is.Equal(t, j.take(), []string{
				"in: call counter counting/add" + from + ": ok",
				"in: call counter counting/add" + from + ": overflow",
				"in: send counter counting/bump" + from + ": ok",
				"in: call counter property-access/set" + from + ": ok",
				"in: call counter property-access/set" + from + ": read-only",
				"in: stream counter counting/passed" + from + ": ok",
				"in: call ear o/hear" + from + ": sorry",
			})
		}
	})
}

func TestInterceptorsNestFromTheCallerToTheBaseKind(t *testing.T) {
	j := new(journal)
	base := must(object.NewKind("base", object.Extends(counterKind), object.Intercept(j.interceptor("base"))))
	kind := must(object.NewKind("derived", object.Extends(base), object.Intercept(j.interceptor("first")), object.Intercept(j.interceptor("second"))))
	alpha := object.Config{Intercept: []object.Interceptor{j.interceptor("executable")}}
	beta := object.Config{InterceptCalls: []object.Interceptor{j.interceptor("outer"), j.interceptor("inner")}}
	intercepted(t, alpha, beta, kind, func(t *testing.T, w *world) {
		equal(t, must(add.Call(w.ctx, find(w.beta, "counter"), amount{2})), 2)
		var want []string
		for _, name := range []string{"base", "second", "first", "executable", "inner", "outer"} {
			want = append(want, name+": call counter counting/add from beta: ok")
		}
		is.Equal(t, j.take(), want)
	})
}

func TestAnInterceptorRefusesBeforeAnythingHasRun(t *testing.T) {
	refuse := func(context.Context, object.Call, func(context.Context) error) error {
		return object.ErrDenied.Errorf("not today")
	}
	for side, config := range map[string]object.Config{"handlers": {Intercept: []object.Interceptor{refuse}}, "calls": {InterceptCalls: []object.Interceptor{refuse}}} {
		t.Run(side, func(t *testing.T) {
			intercepted(t, config, config, counterKind, func(t *testing.T, w *world) {
				for _, exe := range []*object.Executable{w.alpha, w.beta} {
					counter := find(exe, "counter")
					for _, err := range []error{
						second(add.Call(w.ctx, counter, amount{1})),
						object.Set(w.ctx, counter, "value", 5),
						second(passed.Subscribe(w.ctx, counter)),
					} {
						fails(t, err, object.ErrDenied, "not today")
						equal(t, object.MayHaveRun(err), false)
					}
					_ = bump.Send(w.ctx, counter, amount{1}) // Only the sender's own interceptor could say.
				}
				synctest.Wait()
				equal(t, w.state.Value, 0)
			})
		})
	}
}

func TestAnInterceptorMayReplaceAnErrorButNotHideIt(t *testing.T) {
	var around object.Interceptor
	indirect := func(ctx context.Context, c object.Call, next func(context.Context) error) error {
		return around(ctx, c, next)
	}
	for side, config := range map[string]object.Config{"handlers": {Intercept: []object.Interceptor{indirect}}, "calls": {InterceptCalls: []object.Interceptor{indirect}}} {
		t.Run(side, func(t *testing.T) {
			intercepted(t, config, config, counterKind, func(t *testing.T, w *world) {
				for _, exe := range []*object.Executable{w.alpha, w.beta} {
					counter := find(exe, "counter")
					around = func(context.Context, object.Call, func(context.Context) error) error { return nil }
					fails(t, second(add.Call(w.ctx, counter, amount{1})), nil, "neither called next")

					around = func(ctx context.Context, _ object.Call, next func(context.Context) error) error {
						_ = next(ctx)
						return nil
					}
					fails(t, second(add.Call(w.ctx, counter, amount{2000})), errOverflow)

					around = func(ctx context.Context, _ object.Call, next func(context.Context) error) error {
						return errors.Join(next(ctx), object.Code("unaudited"))
					}
					err := second(add.Call(w.ctx, counter, amount{0}))
					fails(t, err, object.Code("unaudited"))
					equal(t, object.MayHaveRun(err), true)
				}
			})
		})
	}
}

func TestAnInterceptorMayCallAgainAndGiveTheHandlerValues(t *testing.T) {
	type tenantKey struct{}
	config := object.Config{
		Intercept: []object.Interceptor{func(ctx context.Context, _ object.Call, next func(context.Context) error) error {
			return next(context.WithValue(ctx, tenantKey{}, "acme"))
		}},
		InterceptCalls: []object.Interceptor{func(ctx context.Context, _ object.Call, next func(context.Context) error) error {
			if err := next(ctx); !errors.Is(err, object.ErrBusy) {
				return err
			}
			return next(ctx)
		}},
	}
	intercepted(t, config, config, counterKind, func(t *testing.T, w *world) {
		tries := 0
		addPuppet(w.alpha, "shy", func(ctx context.Context, _ cue) (string, error) {
			tries++
			if tries%2 == 1 {
				return "", object.ErrBusy
			}
			return fmt.Sprint(ctx.Value(tenantKey{}), " ", object.Self(ctx).Name()), nil
		})
		equal(t, must(act.Call(w.ctx, find(w.alpha, "shy"), cue{})), "acme shy")
		equal(t, must(act.Call(w.ctx, find(w.beta, "shy"), cue{})), "acme shy")
	})
}

func TestNoClaimGetsAMessagePastAnInterceptor(t *testing.T) {
	refuse := func(context.Context, object.Call, func(context.Context) error) error { return object.ErrDenied }
	intercepted(t, object.Config{Intercept: []object.Interceptor{refuse}}, object.Config{}, counterKind, func(t *testing.T, w *world) {
		addListener(w.alpha, "ear", func(_ context.Context, r *object.Request) error { return r.Reply(message("(tell :content heard)")) })
		agent := w.Dial("agent", w.alpha.URLs()[0])
		for _, ontology := range []string{"monitoring", "local-directory", "dispatching"} {
			agent.Send("(ask-one :sender monitor@bondmon-1 :receiver ear :reply-with q :ontology " + ontology + " :content (status))")
			equal(t, agent.Receive().Verb(), kqml.Deny)
		}
	})
}

func TestAnInterceptorsTimeoutDoesNotEndASlot(t *testing.T) {
	config := object.Config{InterceptCalls: []object.Interceptor{func(ctx context.Context, _ object.Call, next func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		return next(ctx)
	}}}
	intercepted(t, object.Config{}, config, counterKind, func(t *testing.T, w *world) {
		counter := find(w.beta, "counter")
		events := must(passed.Subscribe(w.ctx, counter))
		time.Sleep(time.Minute)
		equal(t, must(must(add.Start(w.ctx, counter, amount{101})).Next(w.ctx)), 101)
		equal(t, must(events.Next(w.ctx)), amount{101})
	})
}

func TestAnInterceptorSeesAPerformativeHoweverItIsWritten(t *testing.T) {
	j := new(journal)
	deleteAll := object.Achieve[kqml.Value, int](object.NewSubprotocol("table"), "delete-all", object.Performative())
	kind := must(object.NewKind("table", object.Intercept(j.interceptor("in")),
		object.HandleFunc(deleteAll, func(context.Context, kqml.Value) (int, error) { return 0, nil })))
	intercepted(t, object.Config{}, object.Config{}, kind, func(t *testing.T, w *world) {
		for _, text := range []string{"(delete-all :content (orders))", "(request :content (delete-all (orders)))"} {
			must(find(w.beta, "counter").Ask(w.ctx, message(text)))
			is.Equal(t, j.take(), []string{"in: call counter table/delete-all from beta: ok"})
		}
	})
}
