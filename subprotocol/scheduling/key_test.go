package scheduling_test

import (
	"context"
	"testing"
	"time"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/scheduling"
)

// hireSteady adds a worker that finishes each job even if its asker has gone. The first few fail as closed.
func (w *world) hireSteady(failures int) {
	exe := w.start("steady-host", directory.Config{URL: w.hub.URLs()[0]})
	kind := is.Must(object.NewKind("steady", object.HandleLater(work, func(_ *worker, _ context.Context, j job, reply object.Reply[product]) error {
		w.note("steady starts %s", j.Tag)
		fails := len(w.noted("steady starts")) <= failures
		time.AfterFunc(j.For, func() {
			if fails {
				reply.Fail(object.ErrClosed.Errorf("it was ended from outside"))
			} else {
				_ = reply.Send(product{By: "steady"})
			}
		})
		return nil
	})))
	is.Must(exe.Add("steady", kind, &worker{}))
	time.Sleep(time.Second)
}

func TestAProviderThatHasATaskDoesNotDoItAgain(t *testing.T) {
	for name, c := range map[string]struct {
		failures int
		down     time.Duration
	}{
		"it is still working":            {0, time.Second},
		"it has finished meanwhile":      {0, 10 * time.Minute},
		"it is at work on a second try":  {1, time.Second},
		"it has finished on a third try": {2, 10 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, scheduling.Config{Dir: t.TempDir()}, func(w *world) {
				w.hireSteady(c.failures)
				ref := w.submit(`:tasks ((:name a ANY :do (work :tag a :for "5m")))`)
				time.Sleep(time.Minute + time.Duration(c.failures)*5*time.Minute)
				w.restartScheduler(c.down)
				is.Equal(w, w.follow(ref)[""], "done;")
				is.Equal(w, len(w.noted("starts a")), c.failures+1)
			})
		})
	}
}

func TestARetryAfterATimeoutWaitsForTheFirstAnswer(t *testing.T) {
	inWorld(t, scheduling.Config{}, func(w *world) {
		w.hireSteady(0)
		is.Equal(w, w.follow(w.submit(`:tasks ((:name a ANY :timeout "3m" :do (work :tag a :for "5m")))`))[""], "done;")
		is.Equal(w, len(w.noted("starts a")), 1)
	})
}

func TestEqualTasksAndContractsHaveTheirOwnKeys(t *testing.T) {
	inWorld(t, scheduling.Config{}, func(w *world) {
		w.hireSteady(0)
		for range 2 {
			is.Equal(w, w.follow(w.submit(`:tasks ((:name a ANY :do (work :tag x)) (:name b ANY :do (work :tag x)))`))[""], "done;")
		}
		is.Equal(w, len(w.noted("starts x")), 4)
	})
}

func TestATaskThatWasDroppedAtARestartCostsNoAttempt(t *testing.T) {
	inWorld(t, scheduling.Config{Dir: t.TempDir()}, func(w *world) {
		w.hire("ann", worker{cost: 1})
		ref := w.submit(`:tasks ((:name a ANY :attempts 1 :do (work :tag a :for "5m")))`)
		for range 2 {
			time.Sleep(time.Minute)
			w.restartScheduler(time.Second)
		}
		is.Equal(w, w.follow(ref)[""], "done;")
		is.Equal(w, []int{len(w.noted("drops a")), len(w.noted("ends a"))}, []int{2, 1})
	})
}
