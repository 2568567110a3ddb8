package cluster_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/subprotocol/security"
)

func TestAClientCannotHandOnAnAgvent(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	authority := is.Must(security.CreateAuthority(filepath.Join(t.TempDir(), "authority"), "tls://127.0.0.1:0")) // Nobody asks it.
	alpha := w.member("alpha", func(c *bond.Config) {
		c.Listen = []string{"tcp://eve@127.0.0.1:0"}
		c.Trust = &security.Config{Key: is.Must(authority.Issue("alpha", time.Hour)), Allow: []security.Rule{{Identity: "eve", Object: "dispatcher"}}}
	})
	signature := is.Must(kqml.Marshal(is.Must(alpha.Trust.Sign([]byte("text"))))).String()
	subscriber := clientAt(t, alpha, "*")
	eve := w.agent(alpha, "")
	for _, envelope := range []string{"(:id x :signature " + signature + ")", `(:path ("a" "b") :dialogue j)`} {
		event := "(pay :n 5 :bond-agvent " + envelope + ")"
		eve.Send("(tell :receiver dispatcher :reply-with q :content " + event + ")")
		is.Mentions(t, eve.Receive().String(), "deny", "only a server")
		eve.Send("(achieve :receiver dispatcher :reply-with q :content (publish :events (" + event + ")))")
		is.Mentions(t, eve.Receive().String(), "deny", "only a server")
	}
	eve.Send("(tell :receiver dispatcher :content (pay :n 6))")
	is.Equal(t, is.Must(subscriber.Next(ctx)).String(), "(pay :n 6)")
}
