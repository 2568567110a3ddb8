package security_test

import (
	"testing"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/subprotocol/security"
)

func TestDispatchersTellPeersPublishersAndSubscribersApart(t *testing.T) {
	ctx, r := t.Context(), newRealm(t, security.Config{})
	allow := rules{{Identity: "hub-*", Object: "dispatcher.peers"}, {Identity: "ann", Object: "dispatcher"}}
	for _, operation := range []string{"move-in", "move-out", "acknowledge", "end", "subscribe"} {
		allow = append(allow, security.Rule{Identity: "bob", Object: "dispatcher", Subprotocol: "pubsub", Operation: operation})
	}
	a := r.serve("hub-a", security.Config{Allow: allow}, bond.Config{Dispatcher: &pubsub.Config{}}).URLs()[0]
	b := r.serve("hub-b", security.Config{Allow: allow}, bond.Config{Dispatcher: &pubsub.Config{Neighbors: []string{a}}}).URLs()[0]
	connect := func(name, url string) (*pubsub.Client, error) {
		return pubsub.Connect(ctx, r.serve(name, security.Config{}, bond.Config{}).Executable, url)
	}
	ann, bob := is.Must(connect("ann", a)), is.Must(connect("bob", b))
	is.Failure(t, is.Err(connect("eve", a)), object.ErrDenied)

	is.OK(t, bob.Subscribe(ctx, "(news . *)"))
	is.Failure(t, bob.Publish(ctx, kqml.MustParse("(news :from bob)")), object.ErrDenied, "publish")
	r.wireAs("bob", a).denied(question("tell", "dispatcher", "(news :from bob)"))
	r.wireAs("bob", a).denied(question("tell", "dispatcher", "(subscribe :from bob)"))
	r.wireAs("ann", a).denied(question("achieve", "dispatcher.peers", "(exchange :from ann)"))
	is.OK(t, ann.Publish(ctx, kqml.MustParse("(news :from ann)")))
	is.OK(t, bob.MoveIn(ctx, a))
	is.Equal(t, is.Must(bob.Next(ctx)).String(), "(news :from ann)")
	is.OK(t, bob.Close(ctx))
}
