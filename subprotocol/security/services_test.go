package security_test

import (
	"context"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/database"
	"github.com/bondkqml/bond/subprotocol/scheduling"
	"github.com/bondkqml/bond/subprotocol/security"
)

func TestADatabasesVerbsAreItsOperations(t *testing.T) {
	r := newRealm(t, security.Config{})
	allow := rules{{Identity: "ann", Object: "db", Subprotocol: "database", Operation: "ask-*"}}
	ann := r.wireAs("ann", r.serve("alpha", security.Config{Allow: allow}, bond.Config{Databases: []database.Config{{Name: "db"}}}).URLs()[0])
	ann.allowed(question("ask-all", "db", "(note)"))
	ann.allowed(question("request", "db", "(ask-if (note))"))
	ann.allowed(question("ask-one", "db", "(describe database)"))
	ann.denied(question("insert", "db", "(ask-all :id 1)"), "insert")
	ann.denied(question("request", "db", "(delete-all (note))"), "delete-all")
	ann.denied(question("achieve", "db", "(update :where (note) :set (:a 1))"), "update")
	ann.denied(question("ask-one", "counter", "(describe)"))
	ann.denied(question("ask-one", "resident", "(describe)"))
}

func TestATaskHasItsSubmittersRightsEvenAfterARestart(t *testing.T) {
	ctx, r := t.Context(), newRealm(t, security.Config{})
	far := r.serve("far", security.Config{Relays: []string{"alpha"}, Allow: rules{
		{Identity: "alpha", Object: "echo", Subprotocol: "bidding"}, {Identity: "alpha", Object: "counter"}, {Identity: "ann", Object: "echo"},
	}}, bond.Config{})
	allow := rules{{Identity: "ann", Object: "scheduler"}, {Identity: "ann", Object: "sleeper"}, {Identity: "ann", Object: "echo@far"}, {Identity: "ann", Object: "counter@far"}}
	config := bond.Config{Scheduler: &scheduling.Config{}, Store: checkpoint.Config{Dir: t.TempDir()}, Config: object.Config{Connect: far.URLs()}}
	config.Limits.Drain = time.Millisecond
	config.Setup = func(s *bond.Server) error { // until the restart, a sleeper that never answers
		never := func(*struct{}, context.Context, demo.SleepArgs, object.Reply[kqml.Symbol]) error { return nil }
		is.OK(t, demo.Host(s.Executable))
		s.Object("sleeper").Remove()
		return is.Err(s.Add("sleeper", is.Must(object.NewKind("sleeper", object.HandleLater(demo.Sleep, never))), nil))
	}
	alpha := r.serve("alpha", security.Config{Allow: allow}, config)
	scheduler := is.Must(r.dial("ann", alpha.URLs()[0])).Shadow(scheduling.Name)
	submitAll := func(first ...scheduling.Task) map[string]scheduling.Ref {
		refs := map[string]scheduling.Ref{}
		for provider, do := range map[string]string{"counter": "(add :n 1)", "counter@far": "(add :n 1)", "echo@far": "(echo :value 1)"} {
			task := scheduling.Task{Name: "last", Provider: kqml.Symbol(provider), Do: kqml.MustParse(do)}
			for _, other := range first {
				task.After = append(task.After, other.Name)
			}
			refs[provider] = is.Must(scheduling.Submit.Call(ctx, scheduler, scheduling.Contract{Name: "c", Tasks: append([]scheduling.Task{task}, first...)}))
		}
		return refs
	}
	check := func(refs map[string]scheduling.Ref) {
		t.Helper()
		for provider, want := range map[string]string{"counter": "ann may not use add", "counter@far": "ann may not use add", "echo@far": "done"} {
			var last scheduling.Progress
			for p, err := range scheduling.Follow(ctx, alpha.Local(scheduling.Name), refs[provider]) {
				last = is.Must(p, err)
			}
			is.Mentions(t, string(last.State)+last.Reason, want)
		}
	}
	check(submitAll())

	held := submitAll(scheduling.Task{Name: "first", Provider: "sleeper", Do: kqml.MustParse("(sleep :ms 1)")})
	is.OK(t, alpha.Close())
	config.Setup = nil
	alpha = r.serve("alpha", security.Config{Allow: allow}, config)
	check(held)
}
