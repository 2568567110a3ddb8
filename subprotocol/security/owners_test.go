package security_test

import (
	"context"
	"os/exec"
	"testing"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/scheduling"
	"github.com/bondkqml/bond/subprotocol/security"
	"github.com/bondkqml/bond/subprotocol/wrapper"
)

var submitters = rules{{Identity: "*", Object: "scheduler"}, {Identity: "*", Object: "sleeper"}, {Identity: "*", Object: "counter"}}

// sleepThenAdd adds 1 to the counter after twenty seconds.
var sleepThenAdd = scheduling.Contract{Name: "c", Tasks: []scheduling.Task{
	{Name: "first", Provider: "sleeper", Do: kqml.MustParse("(sleep :ms 20000)")},
	{Name: "last", Provider: "counter", Do: kqml.MustParse("(add :n 1)"), After: []kqml.Symbol{"first"}},
}}

// outcome waits for a contract to end.
func outcome(t *testing.T, scheduler *object.Shadow, ref scheduling.Ref) string {
	var last scheduling.Progress
	for p, err := range scheduling.Follow(t.Context(), scheduler, ref) {
		last = is.Must(p, err)
	}
	return string(last.State) + " " + last.Reason
}

func TestAContractBelongsToItsSubmitter(t *testing.T) {
	simulated(t, func(r *realm, _ *objecttest.Network) {
		ctx := r.Context()
		allow := append(rules{{Identity: "auditor", Object: "scheduler.others", Operation: "status"}, {Identity: "ops", Object: "scheduler.others"}}, submitters...)
		config := bond.Config{Scheduler: &scheduling.Config{}, Store: checkpoint.Config{Dir: r.TempDir()}}
		alpha := r.serve("alpha", security.Config{Allow: allow}, config)
		as := func(name string) *object.Shadow {
			return is.Must(r.dial(name, alpha.URLs()[0])).Shadow(scheduling.Name)
		}

		bob := as("bob")
		bobHears := is.Must(scheduling.Progressed.Subscribe(ctx, bob))
		opsHears := is.Must(scheduling.Progressed.Subscribe(ctx, as("ops")))
		ref := is.Must(scheduling.Submit.Call(ctx, as("ann"), sleepThenAdd))
		is.Failure(r, is.Err(scheduling.Cancel.Call(ctx, bob, ref)), object.ErrDenied, "scheduler.others")
		is.Equal(r, outcome(r.T, as("ann"), ref), "done ")
		is.Equal(r, is.Must(opsHears.Next(ctx)).Ref, ref)

		// A task cannot read for bob what he cannot read himself.
		peek := scheduling.Task{Name: "peek", Provider: "scheduler", Do: kqml.MustParse("(result :task last :id " + string(ref.ID) + ")")}
		own := is.Must(scheduling.Submit.Call(ctx, bob, scheduling.Contract{Name: "c", Tasks: []scheduling.Task{peek}}))
		is.Mentions(r, outcome(r.T, bob, own), "failed", "bob does not own")
		is.Equal(r, is.Must(bobHears.Next(ctx)).Ref, own)

		check := func() {
			for name, want := range map[string][]any{ // contracts listed; status, result and cancel allowed
				"ann":     {1, true, true, true},
				"bob":     {1, false, false, false},
				"auditor": {0, true, false, false},
				"ops":     {2, true, true, true},
			} {
				s := as(name)
				is.Equal(r, []any{
					len(is.Must(scheduling.AskContracts.Call(ctx, s, struct{}{}))),
					is.Err(scheduling.AskStatus.Call(ctx, s, ref)) == nil,
					is.Err(scheduling.AskResult.Call(ctx, s, scheduling.TaskRef{Ref: ref, Task: "last"})) == nil,
					is.Err(scheduling.Cancel.Call(ctx, s, ref)) == nil,
				}, want)
			}
		}
		check()
		is.OK(r, alpha.Close())
		alpha = r.serve("alpha", security.Config{Allow: allow}, config)
		check()
	})
}

func TestNoTaskStartsOnceItsSubmittersKeyIsRevoked(t *testing.T) {
	for _, restart := range []bool{false, true} {
		simulated(t, func(r *realm, _ *objecttest.Network) {
			trust := security.Config{Allow: submitters, Relays: []string{"hub"}}
			config := bond.Config{Scheduler: &scheduling.Config{}, Store: checkpoint.Config{Dir: r.TempDir()}}
			config.Limits.Drain = 5 * time.Minute
			alpha := r.serve("alpha", trust, config)
			submit := func(link, identity string) scheduling.Ref {
				m := is.Must(scheduling.Submit.Message(sleepThenAdd))
				if link != identity {
					m = m.With(":on-behalf-of", kqml.Word(identity))
				}
				answer := is.Must(is.Must(r.dial(link, alpha.URLs()[0])).Shadow(scheduling.Name).Ask(r.Context(), m))
				return scheduling.Ref{ID: kqml.Symbol(answer.Content().Get("id").Text())}
			}
			cat := r.key("cat")
			dan := r.key("dan")
			wanted := map[scheduling.Ref]string{
				submit("ann", "ann"): "the key of ann has been revoked",
				submit("hub", "ann"): "the key of ann has been revoked",
				submit("bob", "bob"): "the key of bob has been replaced",
				submit("hub", "bob"): "the key of bob has been replaced",
				submit("hub", "cat"): "done",
				submit("hub", "dan"): "the key of dan has been replaced",
			}
			if !restart {
				wanted[submit("hub", "keyless")] = "done"
			}
			time.Sleep(time.Second)
			if restart {
				is.OK(r, alpha.Close())
			}
			is.OK(r, r.Revoke("ann"))
			is.OK(r, r.Revoke("bob"))
			is.Must(r.Issue("bob", time.Hour))
			is.Must(r.trust(is.Must(r.trust(cat).Renew(r.Context()))).Renew(r.Context()))
			is.Must(r.trust(dan).Renew(r.Context()))
			is.OK(r, r.Revoke("dan"))
			is.Must(r.Issue("dan", time.Hour))
			if restart {
				alpha = r.serve("alpha", trust, config)
			}
			done := 0
			for ref, want := range wanted {
				is.Mentions(r, outcome(r.T, alpha.Local(scheduling.Name), ref), want)
				if want == "done" {
					done++
				}
			}
			is.Equal(r, is.Must(object.Get[int](r.Context(), alpha.Local("counter"), "value")), done)
		})
	}
}

func TestATaskWaitsWhileTheAuthorityCannotBeAsked(t *testing.T) {
	simulated(t, func(r *realm, _ *objecttest.Network) {
		alpha := r.serve("alpha", security.Config{Allow: submitters}, bond.Config{Scheduler: &scheduling.Config{}})
		ann := is.Must(r.dial("ann", alpha.URLs()[0])).Shadow(scheduling.Name)
		ref := is.Must(scheduling.Submit.Call(r.Context(), ann, sleepThenAdd))
		time.Sleep(time.Second)
		is.OK(r, r.server.Close())
		time.Sleep(30 * time.Second)
		last := is.Must(scheduling.AskStatus.Call(r.Context(), ann, ref)).Tasks[1]
		is.Mentions(r, string(last.State)+last.Reason, "waiting", "cannot tell whether the key of ann")
		is.Equal(r, is.Must(object.Get[int](r.Context(), alpha.Local("counter"), "value")), 0)
		r.serve("authority", security.Config{Authority: r.Authority}, bond.Config{})
		is.Equal(r, outcome(r.T, ann, ref), "done ")
	})
}

func TestARunBelongsToWhoeverBeganIt(t *testing.T) {
	if _, err := exec.LookPath("cat"); err != nil {
		is.Missing(t, "the program cat")
	}
	r := newRealm(t, security.Config{})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	allow := rules{{Identity: "*", Object: "cat"}, {Identity: "ops", Object: "cat.others"}}
	alpha := r.serve("alpha", security.Config{Allow: allow}, bond.Config{Wrappers: []wrapper.Config{{Name: "cat", Command: []string{"cat"}}}})
	as := func(name string) *object.Shadow { return is.Must(r.dial(name, alpha.URLs()[0])).Shadow("cat") }
	ann, bob, ops := as("ann"), as("bob"), as("ops")
	running := func(s *object.Shadow) []kqml.Symbol { return is.Must(object.Get[[]kqml.Symbol](ctx, s, "running")) }
	read := func(s *object.Shadow, ref wrapper.Ref) (string, error) {
		for chunk, err := range wrapper.Read.All(ctx, s, ref) {
			return chunk.Text, err
		}
		return "", nil
	}

	annWatches := is.Must(object.Watch[[]kqml.Symbol](ctx, ann, "running"))
	bobWatches := is.Must(object.Watch[[]kqml.Symbol](ctx, bob, "running"))
	bobsOutput := is.Must(wrapper.Output.Subscribe(ctx, bob))
	bobsExits := is.Must(wrapper.Exited.Subscribe(ctx, bob))
	opsOutput := is.Must(wrapper.Output.Subscribe(ctx, ops))
	ref := is.Must(wrapper.Start.Call(ctx, ann, wrapper.Launch{}))
	is.Must(wrapper.Write.Call(ctx, ann, wrapper.Input{Ref: ref, Text: "x"}))

	is.Failure(t, is.Err(wrapper.Write.Call(ctx, bob, wrapper.Input{Ref: ref, Close: true})), object.ErrDenied, "cat.others")
	is.Failure(t, is.Err(wrapper.Signal.Call(ctx, bob, wrapper.Interruption{Ref: ref, Signal: "KILL"})), object.ErrDenied)
	is.Failure(t, is.Err(wrapper.Wait.Call(ctx, bob, ref)), object.ErrDenied)
	is.Failure(t, is.Err(read(bob, ref)), object.ErrDenied)
	is.Equal(t, len(running(bob))+len(running(alpha.Local("cat"))), 0)
	is.Mentions(t, is.Must(bob.Ask(ctx, kqml.NewMessage(kqml.AskOne, kqml.MustParse("(get)")))).String(), "(running ())")
	for _, allowed := range []*object.Shadow{ann, ops} {
		is.Equal(t, running(allowed), []kqml.Symbol{ref.Run})
		is.Equal(t, is.Must(read(allowed, ref)), "x")
	}
	is.Equal(t, is.Must(opsOutput.Next(ctx)).Ref, ref)
	is.Must(wrapper.Write.Call(ctx, ops, wrapper.Input{Ref: ref, Close: true}))
	is.Must(wrapper.Wait.Call(ctx, ann, ref))

	// The first that bob hears of is his own run.
	own := is.Must(wrapper.Start.Call(ctx, bob, wrapper.Launch{}))
	is.Must(wrapper.Write.Call(ctx, bob, wrapper.Input{Ref: own, Text: "y", Close: true}))
	is.Equal(t, is.Must(bobsOutput.Next(ctx)).Ref, own)
	is.Equal(t, is.Must(bobsExits.Next(ctx)).Ref, own)
	for watch, run := range map[*object.Slot[[]kqml.Symbol]]wrapper.Ref{annWatches: ref, bobWatches: own} {
		is.Equal(t, len(is.Must(watch.Next(ctx))), 0)
		is.Equal(t, is.Must(watch.Next(ctx)), []kqml.Symbol{run.Run})
	}
}
