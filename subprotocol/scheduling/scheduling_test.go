package scheduling_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/scheduling"
)

func TestIndependentTasksRunSideBySideAndPassOnResults(t *testing.T) {
	inWorld(t, scheduling.Config{}, func(w *world) {
		w.hire("ann", worker{Skill: "cut"})
		w.hire("bob", worker{Skill: "sew"})
		start, ref := time.Now(), w.submit(`:tasks (
			(task :name join ANY :provider bob :after (Wait) :do (work :for "1m" :with ($left.with.x $RIGHT "$left" $$left $5)))
			(task :name left :needs ((= skill cut)) :do (work :for "1m" :with (:x $$right)))
			(task :name right :provider bob :do (work :for "1m"))
			(task :name wait ANY :verb achieve :ontology working :do (work :for "2m")))`)
		time.Sleep(time.Second)
		is.Equal(w, w.states(ref), "running: pending running running running")
		is.Failure(w, is.Err(scheduling.AskResult.Call(w.Context(), w.scheduler, scheduling.TaskRef{Ref: ref, Task: "left"})), object.ErrSorry, "running")
		news := w.follow(ref)
		is.Equal(w, []string{news["left"], news["join"], news[""]}, []string{"running ann;done ann;", "running bob;done bob;", "done;"})
		is.Equal(w, time.Since(start).Round(time.Second), 3*time.Minute)
		is.Equal(w, w.result(ref, "join"), `(:by "bob" :with ($right (:by "bob") "$left" $left $5))`)
	})
}

func TestTheLowestBidWinsAndEqualOnesShare(t *testing.T) {
	inWorld(t, scheduling.Config{}, func(w *world) {
		w.hire("dear", worker{cost: 3})
		w.hire("unwilling", worker{cost: 0.1, declines: object.ErrSorry})
		w.hire("cheap", worker{cost: 1})
		w.hire("silent", worker{})
		var tasks string
		for i := range 10 {
			tasks += fmt.Sprintf(`(:name t%d ANY :do (work :for "1s"))`, i)
		}
		w.follow(w.submit(":tasks (" + tasks + ")"))
		is.Equal(w, []int{len(w.noted("cheap starts")), len(w.noted("silent starts")), len(w.noted("starts"))}, []int{5, 5, 10})
	})
}

func TestTasksWaitForABusyProvider(t *testing.T) {
	inWorld(t, scheduling.Config{}, func(w *world) {
		w.hire("ann", worker{room: 1})
		start := time.Now()
		news := w.follow(w.submit(`:tasks ((:name a ANY :attempts 1 :do (work :for "1m")) (:name b ANY :attempts 1 :do (work :for "1m")))`))
		is.Equal(w, []any{news[""], time.Since(start).Round(time.Second)}, []any{"done;", 2 * time.Minute})
		is.Equal(w, strings.Count(news["a"]+news["b"], ";") < 10, true)
	})
}

func TestAFaultyContractIsRefusedByNameBeforeAnythingRuns(t *testing.T) {
	inWorld(t, scheduling.Config{}, func(w *world) {
		w.hire("ann", worker{})
		w.hire("picky", worker{Skill: "rare", cost: 1, declines: object.ErrSorry.Errorf("not on Fridays")})
		for tasks, want := range map[string]object.Error{
			`(:name x ANY :after (a) :do (work)) (:name a ANY :after (ok b) :do (work)) (:name b ANY :do (work :with $a))`: {Code: object.ErrCycle, Comment: "cycle: a waits for b waits for a"},

			`(:name a ANY :after (a) :do (work))`:               {Code: object.ErrCycle, Comment: "a waits for a"},
			`(:name a :needs ((= skill fly)) :do (work))`:       {Code: scheduling.ErrNoProvider, Comment: "nobody can do the task a: no provider meets ((= skill fly))"},
			`(:name a :needs ((= skill rare)) :do (work))`:      {Code: scheduling.ErrNoProvider, Comment: "task a: picky@picky-host: not on Fridays"},
			`(:name a :provider ann :do (play :with $ok))`:      {Code: scheduling.ErrNoProvider, Comment: "task a: ann: it has no operation play"},
			`(:name a :provider anne :do (work))`:               {Code: scheduling.ErrNoProvider, Comment: "task a: unknown receiver: anne"},
			`(:name a :needs ((skill)) :do (work))`:             {Code: scheduling.ErrNoProvider, Comment: "(skill) is not a constraint"},
			`(:name a :do (work))`:                              {Code: object.ErrBadArgument, Comment: "the task a needs a :provider"},
			`(:name a ANY :do (work :with (($typo.x))))`:        {Code: object.ErrBadArgument, Comment: "a waits for typo, but there is no such task"},
			`(:name OK ANY :do (work))`:                         {Code: object.ErrBadArgument, Comment: "two tasks are named OK"},
			`(:name a.b ANY :do (work))`:                        {Code: object.ErrBadArgument, Comment: `"a.b" cannot name a task`},
			`(:name a ANY :verb subscribe :do (work :with $a))`: {Code: object.ErrBadArgument, Comment: "one answer"},
		} {
			is.Failure(w, is.Err(scheduling.Submit.Call(w.Context(), w.scheduler, contract(":tasks ((:name ok ANY :do (work)) "+tasks+")"))), want.Code, want.Comment)
		}
		is.Equal(w, []int{len(w.noted("")), len(is.Must(scheduling.AskContracts.Call(w.Context(), w.scheduler, struct{}{})))}, []int{0, 0})
	})
}

func TestALostProvidersTaskGoesToAnother(t *testing.T) {
	for name, lose := range map[string]func(*world, *object.Executable){
		"it closes":     func(_ *world, exe *object.Executable) { _ = exe.Close() },
		"it is removed": func(_ *world, exe *object.Executable) { exe.Object("first").Remove() },
		"it is cut off": func(w *world, _ *object.Executable) { w.Partition("first-host") },
		"its link ends": func(w *world, _ *object.Executable) { w.Cut("first-host", "host") },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, scheduling.Config{}, func(w *world) {
				first := w.hire("first", worker{cost: 1})
				w.hire("second", worker{cost: 2})
				ref := w.submit(`:tasks ((:name a ANY :do (work :for "5m")))`)
				time.AfterFunc(time.Minute, func() { lose(w, first) })
				is.Mentions(w, w.follow(ref)["a"], "running first;waiting first first@first-host was lost", ";running second;done second;")
			})
		})
	}
}

func TestATaskWaitsForANewProviderAndGivesUpAfterItsAttempts(t *testing.T) {
	inWorld(t, scheduling.Config{}, func(w *world) {
		first := w.hire("first", worker{})
		ref := w.submit(`:tasks ((:name a ANY :do (work :for "5m")) (:name b ANY :after (a) :timeout "1m" :attempts 2 :do (work :tag b :for "5m")))`)
		time.Sleep(time.Second)
		is.OK(w, first.Close())
		time.Sleep(10 * time.Minute)
		is.Equal(w, w.states(ref), "running: waiting pending")
		w.hire("second", worker{cost: 1})
		is.Mentions(w, w.follow(ref)[""], "failed the task b failed: at its last attempt, of 2, second@second-host was lost: timed out")
		time.Sleep(time.Second)
		is.Equal(w, w.noted(" b"), []string{"second starts b", "second drops b", "second starts b", "second drops b"})
	})
}

func TestAContractEndsEarly(t *testing.T) {
	for name, c := range map[string]struct{ first, states, news string }{
		"a task fails":   {`(work :for "1m" :fail jam)`, "failed: failed cancelled cancelled", "failed the task a failed: it went wrong;"},
		"a part is none": {`(work :for "1m")`, "failed: done cancelled failed", `failed the task c failed: there is no $a.lost: (:by "ann") has no :lost;`},
		"time is up":     {`(work :for "2h")`, "failed: cancelled cancelled cancelled", "failed the deadline has passed;"},
		"cancel":         {`(work :for "2h")`, "cancelled: cancelled cancelled cancelled", "cancelled;"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, scheduling.Config{Dir: t.TempDir()}, func(w *world) {
				w.hire("ann", worker{cost: 1})
				ref := w.submit(`:deadline "10m" :tasks ((:name a ANY :do ` + c.first + `) (:name b ANY :do (work :tag b :for "1h")) (:name c ANY :do (work :with $a.lost)))`)
				time.Sleep(time.Second)
				if name == "cancel" {
					is.Equal(w, is.Must(scheduling.Cancel.Call(w.Context(), w.scheduler, ref)).State, scheduling.Canceled)
				}
				is.Equal(w, w.follow(ref)[""], c.news)
				time.Sleep(time.Second)
				is.Equal(w, w.noted(" b"), []string{"ann starts b", "ann drops b"})
				before := is.Must(scheduling.Cancel.Call(w.Context(), w.scheduler, ref))
				w.restartScheduler(time.Second)
				time.Sleep(time.Minute)
				after := is.Must(scheduling.AskStatus.Call(w.Context(), w.scheduler, ref))
				before.Serial = 0
				is.Equal(w, []any{w.states(ref), after, len(w.noted("starts"))}, []any{c.states, before, 2})
			})
		})
	}
}

func TestAnAgentThatIsNotBondCanProvide(t *testing.T) {
	inWorld(t, scheduling.Config{}, func(w *world) {
		agent := w.Dial("elsewhere", w.host.URLs()[0])
		time.Sleep(time.Second)
		for _, l := range inside.Executable(w.host).Links() {
			if l.Peer() == "" {
				is.OK(w, l.Register("parser"))
			}
		}
		ref := w.submit(`:tasks ((:name a :provider parser :do (parse :text "hi")))`)
		is.Mentions(w, agent.Receive().String(), "(describe)") // which it ignores
		task := agent.Receive()
		is.Mentions(w, task.String(), "(request :sender scheduler", `(parse :text "hi")`)
		agent.Send(fmt.Sprintf("(reply :receiver scheduler :in-reply-to %s :content (greeting))", task.Get(kqml.ReplyWith)))
		w.follow(ref)
		more, _ := agent.Drain(time.Minute)
		is.Equal(w, []any{w.result(ref, "a"), len(more)}, []any{"(greeting)", 0})
	})
}

func TestLimits(t *testing.T) {
	inWorld(t, scheduling.Config{Dir: t.TempDir(), Parallel: 2, Contracts: 1, Keep: 2, MaxBytes: 10_000}, func(w *world) {
		w.hire("ann", worker{})
		const three = `:tasks ((:name a ANY :do (work :for "1m")) (:name b ANY :do (work :for "1m")) (:name c ANY :do (work :for "1m")))`
		known := func() (ids []scheduling.Ref) {
			for _, s := range is.Must(scheduling.AskContracts.Call(w.Context(), w.scheduler, struct{}{})) {
				ids = append(ids, s.Ref)
			}
			return ids
		}
		var refs []scheduling.Ref
		for i := range 3 {
			refs = append(refs, w.submit(three))
			is.Failure(w, is.Err(scheduling.Submit.Call(w.Context(), w.scheduler, contract(three))), object.ErrBusy, "the limit is 1")
			time.Sleep(time.Second)
			is.Equal(w, w.states(refs[i]), "running: running running pending")
			w.follow(refs[i])
		}
		w.restartScheduler(time.Second)
		is.Equal(w, known(), refs[1:])

		large := w.submit(`:tasks ((:name a ANY :do (work :with "` + strings.Repeat("x", 4000) + `")) (:name b ANY :do (work :with $a)))`)
		is.Mentions(w, w.follow(large)[""], "the task b failed: the scheduler is full", "10000 bytes")
		is.Equal(w, known(), []scheduling.Ref{large})
	})
}

// Random graphs, on a slow network whose links break, with restarts of the scheduler.
func TestEveryTaskGetsTheResultsBeforeIt(t *testing.T) {
	for seed := range uint64(8) {
		inWorld(t, scheduling.Config{Dir: t.TempDir()}, func(w *world) {
			random, names := rand.New(rand.NewPCG(seed, 0)), []string{"ann", "bob", "cy"}
			for i, name := range names {
				w.hire(name, worker{cost: float64(i % 2)})
			}
			w.SetFaults(objecttest.Faults{MaxDelay: 50 * time.Millisecond})
			tasks, inputs := "", make([][]kqml.Symbol, 40)
			for i := range inputs {
				var uses string
				for _, j := range random.Perm(i)[:min(i, random.IntN(3))] {
					uses, inputs[i] = uses+fmt.Sprintf(" $t%d.by", j), append(inputs[i], kqml.Symbol(fmt.Sprint("t", j)))
				}
				tasks += fmt.Sprintf(`(:name t%d ANY :attempts 20 :do (work :tag t%[1]d :for "%ds" :with (%s)))`, i, 5+random.IntN(20), uses)
			}
			ref, ended := w.submit(":tasks ("+tasks+")"), make(chan map[string]string)
			go func() { ended <- w.follow(ref) }()
			for range 6 {
				time.Sleep(time.Duration(5+random.IntN(10)) * time.Second)
				if random.IntN(2) == 0 {
					w.Cut("host", names[random.IntN(3)]+"-host")
				} else {
					w.restartScheduler(3 * time.Second)
				}
			}
			news := <-ended
			time.Sleep(time.Minute)
			is.Equal(w, news[""], "done;")
			for i, used := range inputs {
				name, want := fmt.Sprint("t", i), []kqml.Value{}
				for _, other := range used {
					want = append(want, kqml.MustParse(w.result(ref, other)).Get("by"))
				}
				is.Equal(w, kqml.MustParse(w.result(ref, kqml.Symbol(name))).Get("with"), kqml.List(want...))
				is.Equal(w, strings.Count(news[name], "done"), 1)
				is.Equal(w, slices.ContainsFunc(w.noted("ends"), func(line string) bool { return strings.HasSuffix(line, " "+name) }), true)
			}
		})
	}
}
