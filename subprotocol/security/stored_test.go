package security_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/scheduling"
	"github.com/bondkqml/bond/subprotocol/security"
)

// testdata/work-1 and work-2 have signed agvents and owned contracts in those versions of their
// formats, with an authority that was made at the simulated clock's start and for no other use.
// At the server hub, two equal clones of one agvent and then one without a behaviour wait for
// the client with that ticket. ann and bob each have a contract whose first task is not done.
// They must open in every release. Never rewrite them.
func TestWorkStoredUnderTrustGoesOn(t *testing.T) {
	for _, fixture := range []string{"testdata/work-1", "testdata/work-2"} {
		dir := is.CopyOf(t, fixture)
		for _, secret := range []string{"authority/authority.key", "ann.key"} {
			is.OK(t, os.Chmod(filepath.Join(dir, secret), 0o600)) // Git does not keep that.
		}
		var sue agvent.Config
		is.OK(t, kqml.Unmarshal(kqml.MustParse(string(is.Must(os.ReadFile(filepath.Join(dir, "ticket"))))), &sue.Ticket))
		synctest.Test(t, func(t *testing.T) {
			r := &realm{
				T:         t,
				Authority: is.Must(security.OpenAuthority(filepath.Join(dir, "authority"))),
				network:   objecttest.NewNetwork(t, 1).Host,
				keys:      map[string]*security.Key{"ann": is.Must(security.LoadKey(filepath.Join(dir, "ann.key")))},
			}
			r.serve("authority", security.Config{Authority: r.Authority}, bond.Config{})
			is.OK(t, os.MkdirAll(filepath.Join(dir, "authority", "revoked"), 0o700)) // Git keeps no empty folder.
			is.OK(t, r.Revoke("bob"))
			is.OK(t, r.Revoke("hub")) // This makes way for a key that the test has.
			allow := slices.Concat(submitters, rules{{Identity: "*", Object: "dispatcher"}, {Identity: "*", Object: "agvents"}})
			hub := r.serve("hub", security.Config{Allow: allow}, bond.Config{
				Dispatcher: &pubsub.Config{},
				Scheduler:  &scheduling.Config{},
				Store:      checkpoint.Config{Dir: filepath.Join(dir, "data")},
			})

			subscriber := is.Must(agvent.Connect(t.Context(), r.client(r.key("ann")), hub.URLs()[0], sue))
			is.Equal(t, arrivals(t, subscriber), []string{"(paid) by ann", "(paid) by ann", "(pay :n 5) by ann"})

			ann := is.Must(r.dial("ann", hub.URLs()[0])).Shadow(scheduling.Name)
			own := is.Must(scheduling.AskContracts.Call(t.Context(), ann, struct{}{}))
			all := is.Must(scheduling.AskContracts.Call(t.Context(), hub.Local(scheduling.Name), struct{}{}))
			is.Equal(t, []int{len(own), len(all)}, []int{1, 2})
			is.Equal(t, outcome(t, ann, own[0].Ref), "done ")
			is.Mentions(t, outcome(t, hub.Local(scheduling.Name), all[1].Ref), "the key of bob has been revoked")
			is.Equal(t, is.Must(object.Get[int](t.Context(), hub.Local("counter"), "value")), 1)
		})
	}
}
