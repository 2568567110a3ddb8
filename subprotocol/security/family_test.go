package security_test

import (
	"fmt"
	"testing"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/security"
)

var accounts = []checkpoint.Kind{demo.StoredAccount}

func TestOnlyAMemberThatMayTakeTheNamesHostsAFamily(t *testing.T) {
	ctx, r := t.Context(), newRealm(t, security.Config{})
	hub, joins := r.central(security.Config{Allow: everything, Names: map[string][]string{"east": {"account/*"}, "west": {"order-*"}}})
	joins.Store.Kinds = accounts
	west := r.serve("west", security.Config{Allow: everything}, joins)
	is.OK(t, west.Directory.Sync(ctx))
	is.Failure(t, is.Err(west.Find(ctx, "account/ann")), object.ErrUnknownReceiver)

	east := r.serve("east", security.Config{Allow: everything}, joins)
	is.OK(t, east.Directory.Sync(ctx))
	for i := range 8 {
		found := is.Must(directory.Find.Call(ctx, hub.Local(directory.Name), directory.Query{Name: fmt.Sprint("account/", i)}))
		is.Equal(t, found.Executable, "east")
	}
}

func TestMakingABlankObjectTakesARightToItsName(t *testing.T) {
	for name, central := range map[string]bool{"central": true, "alone": false} {
		t.Run(name, func(t *testing.T) {
			ctx, r := t.Context(), newRealm(t, security.Config{})
			allow := rules{{Identity: "*", Object: "directory*", Subprotocol: "directory"}, {Identity: "ann", Object: "account/ann"}}
			config := bond.Config{Directory: directory.Config{Central: central}, Store: checkpoint.Config{Dir: t.TempDir(), Kinds: accounts}}
			hub := r.serve("hub", security.Config{Allow: allow}, config)
			is.OK(t, hub.Directory.Sync(ctx))
			ann, bob := is.Must(r.dial("ann", hub.URLs()[0])), is.Must(r.dial("bob", hub.URLs()[0]))
			for _, receiver := range []string{directory.Name, "directory.central"} {
				for _, name := range []string{"account/ann", "account/ann@hub"} {
					is.Failure(t, is.Err(directory.Find.Call(ctx, bob.Shadow(receiver), directory.Query{Name: name})), object.ErrSorry)
				}
			}
			is.Failure(t, is.Err(object.Get[int64](ctx, bob.Shadow("account/ann"), "balance")), object.ErrDenied)

			query := directory.Query{Name: "account/ann"}
			is.Must(directory.Find.Call(ctx, ann.Shadow(directory.Name), query))
			is.Must(demo.Deposit.Call(ctx, ann.Shadow("account/ann"), demo.DepositArgs{Amount: 1}))
			is.Must(directory.Find.Call(ctx, bob.Shadow(directory.Name), query))
		})
	}
}
