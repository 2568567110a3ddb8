package security_test

import (
	"testing"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/security"
)

var everything = rules{{Identity: "*", Object: "*"}}

func (r *realm) central(trust security.Config) (hub *bond.Server, joins bond.Config) {
	noDemo := func(*bond.Server) error { return nil }
	hub = r.serve("hub", trust, bond.Config{Directory: directory.Config{Central: true}, Setup: noDemo})
	return hub, bond.Config{Directory: directory.Config{URL: hub.URLs()[0]}, Setup: noDemo}
}

func TestASearchSaysWhatRefusedIt(t *testing.T) {
	ctx, r := t.Context(), newRealm(t, security.Config{})
	hub, joins := r.central(security.Config{Allow: everything, Names: map[string][]string{"closed": {"*"}}})
	r.serve("open", security.Config{Allow: everything}, joins)
	web := r.serve("web", security.Config{Allow: everything}, joins)
	is.Must(web.Find(ctx, "resident@open"))
	is.Failure(t, is.Err(web.Find(ctx, "nobody")), object.ErrUnknownReceiver)

	r.serve("closed", security.Config{}, joins)
	for _, name := range []string{"resident@closed", "nobody"} {
		is.Failure(t, is.Err(web.Find(ctx, name)), object.ErrDenied)
		is.Failure(t, is.Err(r.client(r.key("ann"), hub.URLs()[0]).Find(ctx, name)), object.ErrDenied)
	}
}

func TestStoredNamesAreSubjectToTheAccessList(t *testing.T) {
	ctx, r := t.Context(), newRealm(t, security.Config{})
	allow := rules{{Identity: "*", Object: "directory*"}, {Identity: "ops", Object: "*", Subprotocol: "directory-administration"}}
	hub, joins := r.central(security.Config{Allow: allow, Names: map[string][]string{"beta": {"order-*"}}})
	joins.Store.Dir = t.TempDir()
	beta := r.serve("beta", security.Config{Allow: everything}, joins)
	is.Must(beta.Store.Add(ctx, "order-1", checkpoint.Record, nil))
	is.Failure(t, is.Err(beta.Store.Add(ctx, "account", checkpoint.Record, nil)), object.ErrDenied, "[trust.names]")
	is.OK(t, beta.Close())
	is.Eventually(t, "beta has left", func() bool {
		return len(is.Must(directory.Executables.Call(ctx, hub.Local(directory.Name), struct{}{}))) == 1
	})

	release := func(identity, receiver string) (int, error) {
		link := is.Must(r.dial(identity, hub.URLs()[0]))
		return directory.Release.Call(ctx, link.Shadow(receiver), directory.ReleaseArgs{Executable: "beta"})
	}
	is.Failure(t, is.Err(release("ann", "directory")), object.ErrDenied, "ann may not use release")
	is.Failure(t, is.Err(release("ann", "directory.central")), object.ErrDenied, "ann may not use release")
	is.Failure(t, is.Err(hub.Find(ctx, "order-1")), object.ErrUnreachable)
	is.Equal(t, is.Must(release("ops", "directory")), 1)
}
