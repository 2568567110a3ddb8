package security_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"
	"testing"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/security"
)

func question(verb, receiver, content string) string {
	return fmt.Sprintf("(%s :receiver %s :reply-with q :content %s)", verb, receiver, content)
}

func TestTheDefaultIsToDeny(t *testing.T) {
	r := newRealm(t, security.Config{})
	allowAll := security.Config{Allow: rules{{Identity: "admin", Object: "*"}, {Identity: "*", Object: "echo"}}, Names: map[string][]string{"admin": {"*"}}}
	url := r.serve("alpha", allowAll, bond.Config{Creatable: []string{"record"}}).URLs()[0]
	for _, message := range []string{
		addOne,
		question("achieve", "counter", "(set value 1)"),
		question("request", "COUNTER@alpha", "(get value)"),
		question("subscribe", "counter", "(ask-one :content (get value))"),
		question("ask-one", "resident", "(status)"),
		question("ask-one", "resident", "(find :name counter)"),
		question("subscribe", "resident", "(trace)"),
		question("achieve", "resident", "(create :kind record :name r)"),
		question("ask-one", "directory", "(list)"),
		question("request", "facilitator", "(get-status)"),
		question("ask-one", "alpha", "(get subprotocols)"),
		"(recommend-all :reply-with q :content (ask-one :content (x)))",
	} {
		if m := r.wireAs("admin", url).ask(message); m.IsZero() || m.Is(kqml.Deny) {
			t.Errorf("admin's %s was answered with %v", message, m)
		}
		r.wireAs("ann", url).denied(message)
		r.wireAs(security.Anonymous, url).denied(message)
	}
	r.wireAs("ann", url).denied(question("ask-one", "nothing", "(get)")) // no hint of what exists
	r.wireAs(security.Anonymous, url).denied(question("ask-one", "echo", "(echo :value 1)"))
}

func TestARuleIsExact(t *testing.T) {
	r, heard := newRealm(t, security.Config{}), 0
	inbox := is.Must(object.NewKind("inbox", object.Default(func(_ any, ctx context.Context, m *object.Request) error {
		heard++
		return m.Reply(kqml.NewMessage(kqml.Tell, kqml.Word(object.PrincipalOf(ctx).Name())))
	})))
	alpha := r.serve("alpha", security.Config{Allow: rules{
		{Identity: "ann", Object: "count*", Subprotocol: "property-access", Operation: "get"},
		{Identity: "ann", Object: "inbox", Subprotocol: "counting"},
		{Identity: "ann", Object: "resident", Subprotocol: "monitoring", Operation: "status"},
		{Identity: "bob", Object: "*", Subprotocol: "counting"},
		{Identity: "bob", Object: "inbox", Operation: "hello"},
	}}, bond.Config{})
	is.Must(alpha.Add("inbox", inbox, nil))
	ann, bob := r.wireAs("ann", alpha.URLs()[0]), r.wireAs("bob", alpha.URLs()[0])
	ann.allowed(question("ask-one", "counter", "(get value)"))
	ann.allowed(question("ask-one", "resident", "(find :name counter)"))
	ann.allowed(question("ask-one", "resident", "(status)"))
	ann.denied(question("subscribe", "resident", "(trace)"), "trace (monitoring)")
	ann.denied(question("request", "counter", "(SET value 5)"), "(property-access) of counter")
	ann.denied(addOne, "add (counting) of counter")
	ann.denied(question("ask-one", "counter", "(nonsense)"))
	ann.denied("(ask-one :receiver inbox :reply-with q :ontology counting :content (hello))")
	ann.send("(tell :receiver inbox :in-reply-to nothing :content (hello))")
	ann.allowed(question("subscribe", "counter", "(ask-one :content (get value))"))

	bob.allowed(addOne)
	is.Equal(t, ann.next().Content().String(), "(value 1)")
	bob.denied(question("subscribe", "counter", "(ask-one :content (get value))"))
	is.Equal(t, bob.allowed(question("ask-one", "inbox", "(hello)")).Content().String(), "bob")
	<-inside.Object(alpha.Object("inbox")).Idle()
	is.Equal(t, heard, 1)
}

func TestARelayLendsNobodyItsRights(t *testing.T) {
	ctx, r := t.Context(), newRealm(t, security.Config{})
	atEnd := rules{{Identity: "ann", Object: "counter"}, {Identity: "hub", Object: "*"}, {Identity: "carl", Object: "counter"}}
	beta := r.serve("beta", security.Config{Allow: atEnd, Relays: []string{"hub"}}, bond.Config{})
	gamma := r.serve("gamma", security.Config{Allow: atEnd}, bond.Config{})
	hub := r.serve("hub", security.Config{Allow: rules{
		{Identity: "ann", Object: "counter@*"}, {Identity: "bob", Object: "counter@*"}, {Identity: "*", Object: "facilitator"},
	}}, bond.Config{})
	is.Must(hub.Dial(ctx, beta.URLs()[0]))
	is.Must(hub.Dial(ctx, gamma.URLs()[0]))
	via := func(name, receiver string) error {
		return add(ctx, is.Must(r.dial(name, hub.URLs()[0])).Shadow(receiver))
	}

	is.OK(t, via("ann", "counter@beta"))
	is.Failure(t, via("bob", "counter@beta"), object.ErrDenied, "bob may not use add of counter")
	is.Failure(t, via("carl", "counter@beta"), object.ErrDenied, "of counter@beta")
	is.Failure(t, via("ann", "counter@gamma"), object.ErrDenied, "hub may not speak for ann")
	bob := r.wireAs("bob", hub.URLs()[0])
	bob.denied("(achieve :receiver counter@beta :on-behalf-of ann :reply-with q :content (add :n 1))")
	for _, claim := range []string{"", ":on-behalf-of ann", ":sender ann"} {
		for _, to := range []string{"counter", "counter@beta"} {
			bob.send("(forward :to " + to + " :reply-with q :content (achieve " + claim + " :reply-with q :content (add :n 1)))")
			is.Equal(t, bob.next().Content().At(0).String(), kqml.Deny)
		}
	}
	bob.send("(forward :to counter :content (achieve :content (add :n 1)))")
	is.Failure(t, object.ErrorOf(bob.next()), object.ErrDenied, "bob may not use add")
	bob.denied("(forward :to counter :from ann :content (achieve :content (add :n 1)))", "may not speak for ann")
	bob.send("(forward :to counter :reply-with q :content (subscribe :content (ask-one :content (get value))))")
	is.Equal(t, bob.next().Content().At(0).String(), kqml.Deny)
	is.Equal(t, is.Must(object.Get[int](ctx, hub.Local("counter"), "value")), 0)
	brokered := r.wireAs("ann", hub.URLs()[0]).ask("(forward :to counter@beta :reply-with q :content (ask-one :content (get value)))")
	is.Equal(t, brokered.Content().Get(kqml.Content).String(), "(value 1)")

	watch := is.Must(object.Watch[int](ctx, is.Must(r.dial("ann", hub.URLs()[0])).Shadow("counter@beta"), "value"))
	is.Equal(t, is.Must(watch.Next(ctx)), 1)
	is.OK(t, add(ctx, beta.Local("counter")))
	is.Equal(t, is.Must(watch.Next(ctx)), 2)
}

func TestAPlainListenerHasAFixedLimitedIdentity(t *testing.T) {
	r := newRealm(t, security.Config{})
	alpha := r.serve("alpha", security.Config{
		Mutual: true,
		Allow: rules{
			{Identity: "legacy", Object: "facilitator"}, {Identity: "legacy", Object: "counter", Operation: "get"},
			{Identity: "ann", Object: "parser"}, {Identity: "ann", Object: "facilitator"}, {Identity: "*", Object: "echo"},
		},
		Names: map[string][]string{"legacy": {"parser"}},
	}, bond.Config{Config: object.Config{Listen: []string{"tcp://legacy@127.0.0.1:0"}}})
	parser, ann := r.wire(alpha.URLs()[1]), r.wireAs("ann", alpha.URLs()[0])
	parser.denied("(register :name ann)", "may not take the name ann")
	parser.denied("(register :name parser :group admins)", "may not take the name admins")
	parser.send("(subscribe :content (request &key :content (parse . *)))")
	parser.allowed("(ask-one :sender parser :receiver counter :reply-with q :content (get value))")
	parser.denied(addOne)
	parser.denied(question("ask-one", "echo", "(echo :value 1)"))
	r.wire(alpha.URLs()[1]).denied("(ask-one :sender parser :receiver counter :reply-with q :content (get value))")

	for _, message := range []string{"(request :receiver parser :sender ann :reply-with q :content (parse x))", "(request :sender ann :reply-with q :content (parse x))"} {
		ann.send(message)
		is.Equal(t, parser.next().Content().String(), "(parse x)")
		parser.send("(reply :receiver ann :in-reply-to other :content unasked)")
		parser.send("(reply :receiver ann :in-reply-to q :content parsed)")
		is.Equal(t, ann.next().Content().String(), "parsed")
	}
	r.wireAs("bob", alpha.URLs()[0]).denied("(request :receiver parser :reply-with q :content (parse x))")
}

func TestNamesCannotBeTakenThroughTheDirectory(t *testing.T) {
	ctx, r := t.Context(), newRealm(t, security.Config{})
	member := rules{{Identity: "*", Object: "directory*"}, {Identity: "*", Object: "resident", Subprotocol: "local-directory"}, {Identity: "*", Object: "counter"}}
	hub := r.serve("hub", security.Config{Allow: member, Names: map[string][]string{"beta": {"counter"}}},
		bond.Config{Directory: directory.Config{Central: true}, Setup: func(*bond.Server) error { return nil }})
	joins := bond.Config{Directory: directory.Config{URL: hub.URLs()[0]}}
	r.serve("mallory", security.Config{Allow: member}, joins)
	ann := r.client(r.key("ann"))
	is.Must(directory.Host(ann, joins.Directory))
	is.Failure(t, is.Err(ann.Find(ctx, "counter")), object.ErrUnknownReceiver)
	is.Failure(t, is.Err(hub.Find(ctx, "counter")), object.ErrUnknownReceiver)

	beta := r.serve("beta", security.Config{Allow: member}, joins)
	is.OK(t, add(ctx, is.Must(ann.Find(ctx, "counter"))))
	is.Equal(t, is.Must(object.Get[int](ctx, beta.Local("counter"), "value")), 1)
}

func TestListenersBeyondLoopbackNeedTLSAndTrust(t *testing.T) {
	trust := newRealm(t, security.Config{}).server.Trust
	for url, guard := range map[string]object.Guard{
		"tcp://0.0.0.0:0": trust, "ws://legacy@0.0.0.0:0": trust, "tls://0.0.0.0:0": nil, "tcp://legacy@127.0.0.1:0": nil,
	} {
		is.Failure(t, is.Err(object.Start(object.Config{Listen: []string{url}, Guard: guard})), nil, url)
	}
}

func TestTLSWithoutTrustChecksCertificates(t *testing.T) {
	r := newRealm(t, security.Config{})
	for _, url := range r.start(object.Config{Listen: []string{"tls://127.0.0.1:0", "wss://127.0.0.1:0"}}).URLs() {
		is.Failure(t, is.Err(r.start(object.Config{}).Dial(t.Context(), url)), object.ErrUnreachable, "certificate")
		is.Failure(t, is.Err(r.dial("ann", url)), object.ErrDenied, "did not prove")
		l := is.Must(r.start(object.Config{TLS: &tls.Config{InsecureSkipVerify: true}}).Dial(t.Context(), url))
		is.Must(object.AskStatus.Call(t.Context(), l.Shadow("resident"), struct{}{}))
		if address, ok := strings.CutPrefix(url, "tls://"); ok {
			is.Failure(t, is.Err(r.start(object.Config{}).Dial(t.Context(), address)), object.ErrUnreachable, "use tls://")
		}
	}
}
