package gateway_test

import (
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/security"
)

func trustingSite(t *testing.T) (*site, *security.Authority) {
	authority := is.Must(security.CreateAuthority(t.TempDir(), "tls://127.0.0.1:1"))
	config := bond.Config{Trust: &security.Config{Authority: authority, Recheck: time.Millisecond, Allow: []security.Rule{
		{Identity: "ann", Object: "bell"},
		{Identities: []string{"ann", "bob"}, Object: "account/x*", Operation: "deposit"},
		{Identity: "anonymous", Object: "counter", Operation: "get"},
	}}}
	config.Gateway.Expose = []string{"counter", "bell", "account/*"}
	return startSite(t, config), authority
}

func TestATokenHasTheRightsOfItsIdentity(t *testing.T) {
	s, authority := trustingSite(t)
	is.Equal(t, s.do("GET /objects/counter"), `200 {"value":0}`)
	s.fails(`POST /objects/counter/add {"n":1}`, "401", object.ErrDenied)
	s.fails("GET /objects/bell", "401", object.ErrDenied)
	is.Equal(t, strings.Contains(s.do("GET /openapi.json"), "bell"), false)

	s.token = is.Must(authority.IssueToken("ann", time.Hour))
	is.Equal(t, s.do("POST /objects/bell/who-asks"), `200 "ann"`)
	is.Equal(t, s.do(`POST /objects/account/x/deposit {"amount":1}`, "Idempotency-Key", "k"), "200 1")
	s.fails("GET /objects/account/x", "403", object.ErrDenied)
	is.Mentions(t, s.do("GET /objects/account/x", "Accept", "text/event-stream"), "403")
	s.fails("GET /objects/counter", "403", object.ErrDenied)

	s.token = is.Must(authority.IssueToken("bob", time.Hour))
	is.Equal(t, s.do(`POST /objects/account/x/deposit {"amount":1}`, "Idempotency-Key", "k"), "200 2")
}

func TestOnlyAGoodTokenIsTaken(t *testing.T) {
	s, authority := trustingSite(t)
	good := is.Must(authority.IssueToken("ann", time.Hour))
	foreign := is.Must(is.Must(security.CreateAuthority(t.TempDir(), "tls://127.0.0.1:1")).IssueToken("ann", time.Hour))
	altered := good[:10] + map[bool]string{true: "B", false: "A"}[good[10] == 'A'] + good[11:]
	for _, s.token = range []string{"ann", foreign, altered, good[:len(good)-4], is.Must(authority.IssueToken("bob", -time.Hour))} {
		s.fails("GET /objects/counter", "401", object.ErrDenied)
		s.fails("POST /mcp {}", "401", object.ErrDenied)
	}

	s.token = good
	changes := s.events("GET /objects/bell")
	is.Mentions(t, changes(), "tone")
	is.OK(t, authority.Revoke("ann"))
	is.Eventually(t, "the token is refused", func() bool { return strings.Contains(s.do("GET /objects/bell"), "revoked") })
	is.Equal(t, changes(), "")
}

func TestAnAssistantSeesAndUsesOnlyWhatItsTokenMay(t *testing.T) {
	inEachRevision(t, func(t *testing.T, revision string) {
		s, authority := trustingSite(t)
		s.token = is.Must(authority.IssueToken("bob", time.Hour))
		a := s.assistant(revision)
		is.Equal(t, a.toolNames(), "account_deposit")
		is.Equal(t, a.call("account_deposit", `{"object":"x","amount":1}`), `{"result":1}`)
		is.Mentions(t, a.call("account_get", `{"object":"x"}`), "error [denied]")
		is.Mentions(t, a.call("bell_who-asks", `{}`), "error [denied]")
		is.Equal(t, len(is.Must(a.ListResources(t.Context(), nil)).Resources), 0)
		is.Failure(t, is.Err(a.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "bond://objects/account/x"})), nil, "denied")
	})
}
