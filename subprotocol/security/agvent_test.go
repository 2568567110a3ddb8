package security_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/subprotocol/security"
)

func TestAgventsAreSigned(t *testing.T) {
	ctx, r := t.Context(), newRealm(t, security.Config{})
	allow := rules{{Identity: "hub-*", Object: "dispatcher.peers"}, {Identity: "hub-*", Object: "agvents.peers"}}
	for _, identity := range []string{"ann", "bob", "eve", security.Anonymous} {
		allow = append(allow, security.Rule{Identity: identity, Object: "dispatcher"}, security.Rule{Identity: identity, Object: "agvents"})
	}
	a := r.serve("hub-a", security.Config{Allow: allow}, bond.Config{Dispatcher: &pubsub.Config{}}).URLs()[0]
	b := r.serve("hub-b", security.Config{Allow: allow}, bond.Config{Dispatcher: &pubsub.Config{Neighbors: []string{a}}}).URLs()[0]
	publisher := func(name string) *agvent.Client {
		c := is.Must(agvent.Connect(ctx, r.client(r.key(name)), a, agvent.Config{}))
		is.OK(t, c.Advertise(ctx, agvent.Type{Name: "news", Attributes: []string{"n"}}))
		return c
	}
	ann, eve, home := publisher("ann"), publisher("eve"), r.serve("bob", security.Config{}, bond.Config{})
	bob := is.Must(agvent.Connect(ctx, home.Executable, b, agvent.Config{Object: home.Local("counter"), Open: []string{"add"}, Publishers: []string{"ann"}}))
	is.OK(t, bob.Subscribe(ctx, "(news . *)"))
	is.OK(t, eve.Subscribe(ctx, "(news . *)"))
	arrivals := make(chan string, 10)
	home.Go(func(ctx context.Context) {
		for a, err := bob.Next(ctx); err == nil; a, err = bob.Next(ctx) {
			arrivals <- a.String() + " by " + a.Signer
		}
	})

	news := agvent.Agvent{Content: kqml.MustParse("(news :n 1)")}
	is.Must(ann.Publish(ctx, news))
	is.Equal(t, <-arrivals, "(news :n 1) by ann")
	is.Failure(t, is.Err(publisher(security.Anonymous).Publish(ctx, news)), object.ErrDenied, "cannot sign")

	// What is changed, or has no signature, is passed over. A plain event comes as one.
	copied := is.Must(eve.Client.Next(ctx)).String()
	is.OK(t, eve.Unsubscribe(ctx, "(news . *)"))
	for _, forged := range []string{strings.Replace(copied, ":n 1", ":n 2", 1), strings.Replace(copied, ":id", ":goals (:x 1) :id", 1), "(news :n 2 :bond-agvent (:id x))", "(news :n 3)"} {
		is.OK(t, ann.Client.Publish(ctx, kqml.MustParse(forged))) // The dispatcher would not take them from eve.
	}
	is.Equal(t, <-arrivals, "(news :n 3) by ")

	news.Behavior = is.Must(agvent.Compile("add.star", "def on_subscriber(a, s): s.deliver('total', n = s.achieve('add', n = 5))"))
	is.Failure(t, is.Err(eve.Publish(ctx, news)), object.ErrDenied, "has not opened add")
	is.Must(ann.Publish(ctx, news))
	is.Equal(t, <-arrivals, "(total :n 5) by ann")

	wire := r.wireAs("eve", a)
	wire.allowed(question("achieve", "agvents", "(advertise :type news :attributes (n))"))
	hash := wire.allowed(question("achieve", "agvents", `(learn :source "def on_server(a, s): pass")`)).Content().Get("hash").String()
	wire.denied(question("achieve", "agvents", "(launch :content (news :n 1) :behavior "+hash+")"), "signature is missing")
	wire.denied(question("tell", "agvents.peers", "(abort :journey j)"))
}

func TestASignatureIsAsGoodAsItsKey(t *testing.T) {
	ctx, r, text := t.Context(), newRealm(t, security.Config{}), []byte("text")
	signature := is.Must(r.trust(r.key("ann")).Sign(text))
	verifier := is.Must(security.New(security.Config{Key: r.Public(), Recheck: time.Millisecond}))
	is.Equal(t, is.Must(verifier.Verify(ctx, text, signature)), "ann")
	is.Failure(t, is.Err(verifier.Verify(ctx, []byte("other"), signature)), object.ErrDenied)

	elsewhere := newRealm(t, security.Config{})
	is.Failure(t, is.Err(verifier.Verify(ctx, text, is.Must(elsewhere.trust(elsewhere.key("ann")).Sign(text)))), object.ErrDenied)
	is.Failure(t, is.Err(verifier.Verify(ctx, text, is.Must(elsewhere.server.Trust.Sign(text)))), object.ErrDenied)

	is.OK(t, r.Revoke("ann"))
	is.Eventually(t, "the revocation to count", func() bool { return is.Err(verifier.Verify(ctx, text, signature)) != nil })
}
