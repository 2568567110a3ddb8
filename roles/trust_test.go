package roles_test

import (
	"context"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/roles"
	"github.com/bondkqml/bond/subprotocol/security"
)

// The rules are those that docs/trust.md gives.
func TestUnderTrust(t *testing.T) {
	authority := is.Must(security.CreateAuthority(filepath.Join(t.TempDir(), "authority"), "tls://127.0.0.1:0"))
	serve := func(name string, config bond.Config) *bond.Server {
		config.Trust.Key, config.Trust.Mutual = is.Must(authority.Issue(name, time.Hour)), true
		config.Listen, config.Logger = []string{"tls://127.0.0.1:0"}, slog.New(slog.DiscardHandler)
		s := is.Must(bond.Start(config))
		t.Cleanup(func() { _ = s.Close() })
		return s
	}
	trust := &security.Config{Authority: authority}
	for _, name := range []string{"a", "b"} {
		for _, operation := range []string{"place", "watch", "unwatch"} {
			trust.Allow = append(trust.Allow, security.Rule{Identity: name, Object: "locations", Subprotocol: "locations", Operation: operation})
		}
	}
	hub := serve("hub", bond.Config{Trust: trust, Locations: &roles.ServerConfig{}})
	is.OK(t, authority.SetURL(hub.URLs()[0]))
	join := func(name, partner string) *roles.Node {
		s := serve(name, bond.Config{Trust: &security.Config{Allow: []security.Rule{
			{Identity: "hub", Object: "roles", Subprotocol: "zones"}, {Identity: partner, Object: "roles", Subprotocol: "roles"},
		}}})
		return is.Must(roles.Host(s.Executable, roles.Config{Resolver: roles.Server(hub.URLs()[0]), Timeout: time.Minute}))
	}
	a, b := join("a", "b"), join("b", "a")
	is.OK(t, counting.Serve(b, func(_ context.Context, n int) (int, error) { return n + 1, nil }))
	is.Equal(t, until(t, is.Must(counting.Start(t.Context(), a, roles.Zone{}.Others(), 1)), roles.Said).Message, 2)

	is.Failure(t, a.Forget(t.Context(), "b"), object.ErrDenied)
	_, err := a.Executable().Peer("hub").Shadow("locations").Ask(t.Context(), kqml.MustParseMessage("(tell :content (place :node b :gone true))"))
	is.Failure(t, err, object.ErrDenied, "a may not take the name b")
}
