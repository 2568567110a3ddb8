package scheduling_test

import (
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/scheduling"
)

const (
	traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	tracedBy    = " is traced by " + traceparent + " shop=1"
)

func (w *world) submitTraced(tasks string) scheduling.Ref {
	return is.Must(scheduling.Submit.Call(object.WithTrace(w.Context(), traceparent, "shop=1"), w.scheduler, contract(tasks)))
}

func TestEveryAttemptAtATaskCarriesItsContractsTrace(t *testing.T) {
	inWorld(t, scheduling.Config{Dir: t.TempDir()}, func(w *world) {
		ann := w.hire("ann", worker{})
		ref := w.submitTraced(chain)
		untraced := w.submit(`:tasks ((:name c ANY :do (work :tag c)))`)
		w.hire("bob", worker{})
		is.OK(w, ann.Close())
		time.Sleep(time.Minute)
		w.restartScheduler(time.Minute)
		is.Equal(w, w.follow(ref)[""], "done;")
		is.Equal(w, w.follow(untraced)[""], "done;")
		is.Equal(w, w.noted("traced"), []string{"a" + tracedBy, "b" + tracedBy, "b" + tracedBy, "b" + tracedBy})
	})
}

// The fixture has chain, submitted with a trace. Its first task is done. Never rewrite it.
func TestFormat3Opens(t *testing.T) {
	inWorld(t, scheduling.Config{Dir: is.CopyOf(t, "testdata/format-3")}, func(w *world) {
		w.hire("bob", worker{})
		all := is.Must(scheduling.AskContracts.Call(w.Context(), w.scheduler, struct{}{}))
		is.Equal(w, w.follow(all[0].Ref)[""], "done;")
		is.Equal(w, w.noted("traced"), []string{"b" + tracedBy})
	})
}
