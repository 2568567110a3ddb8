package security_test

import (
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/security"
)

// Each test here tries a way around a plain challenge and response.

var annCounts = security.Config{Allow: rules{{Identity: "ann", Object: "counter"}}}

const addOne = "(achieve :receiver counter :reply-with q :content (add :n 1))"

// proveAsAnn returns the step that a dialler with ann's key owes alpha.
func (r *realm) proveAsAnn(challenge, binding keys.Bytes) step {
	p := keys.Proof{Prover: "ann", Verifier: "alpha", Dialled: true, Challenge: challenge, Binding: binding}
	return step{Signature: p.Statement().Sign(r.secret("ann").Private())}
}

func TestAProverIsNoSigningOracle(t *testing.T) {
	r := newRealm(t, security.Config{})
	url := r.serve("alpha", annCounts, bond.Config{}).URLs()[0]
	takeOver := keys.Publication{Name: "alpha", Key: r.secret("mallory").Public()}
	r.wire(url).denied(step{Challenge: keys.Bytes(takeOver.Succession())}.String(), "32 bytes")

	chosen := keys.Random()
	signature := stepIn(r.wire(url).allowed(step{Challenge: chosen}.String())).Signature
	is.Equal(t, len(signature), 64)
	is.Equal(t, keys.Statement(chosen).SignedBy(r.secret("alpha").Public(), signature), false)
	takeOver.Signature, takeOver.OldSignature = takeOver.Statement().Sign(r.secret("mallory").Private()), signature
	r.wireAs(security.Anonymous, r.server.URLs()[0]).denied(toAuthority("achieve", "publish", takeOver), "needs the old key")
}

func TestARelayedProofIsRefused(t *testing.T) {
	r := newRealm(t, security.Config{})
	url := r.serve("alpha", annCounts, bond.Config{}).URLs()[0]

	// An impostor passes ann's challenge to alpha, and returns its answer.
	toAlpha := r.wire(url)
	fake := r.impostor(func(toAnn *wire) { toAnn.ask(toAlpha.ask(toAnn.next().String()).String()) })
	is.Failure(t, is.Err(r.dial("ann", fake)), object.ErrDenied, "does not prove that alpha")

	// It has got ann to sign alpha's challenge, but on its own connection with her.
	w := r.wire(url)
	challenge := stepIn(w.allowed(step{Name: "ann", Challenge: keys.Random()}.String())).Challenge
	w.denied(r.proveAsAnn(challenge, toAlpha.Binding).String(), "does not prove that ann")
}

func TestAReflectedProofIsRefused(t *testing.T) {
	r := newRealm(t, security.Config{})
	url := r.serve("alpha", annCounts, bond.Config{}).URLs()[0]
	w := r.wire(url)
	theirs := stepIn(w.allowed(step{Name: "alpha", Challenge: keys.Random()}.String()))
	// Even alpha's signature on this challenge and connection is that of a listener.
	p := keys.Proof{Prover: "alpha", Verifier: "alpha", Challenge: theirs.Challenge, Binding: w.Binding}
	w.denied(step{Signature: p.Statement().Sign(r.secret("alpha").Private())}.String(), "does not prove")
}

func TestAForgedVerdictIsRefused(t *testing.T) {
	r := newRealm(t, security.Config{})
	url := r.serve("alpha", annCounts, bond.Config{}).URLs()[0]
	authority, mallory := r.secret("authority").Private(), r.secret("mallory").Private()
	for name, c := range map[string]struct {
		greetsWith, signsWith []byte
		otherQuestion         bool
		says                  string
	}{
		"posing as the authority":     {mallory, mallory, false, "does not prove that authority"},
		"signed by another":           {authority, mallory, false, "not signed by the authority"},
		"a verdict on something else": {authority, authority, true, "not signed by the authority"},
		"genuine":                     {authority, authority, false, ""},
	} {
		t.Run(name, func(t *testing.T) {
			file := r.secret("ann")
			file.Authority = r.impostor(func(w *wire) {
				p := keys.Proof{Prover: "authority", Challenge: stepIn(w.next()).Challenge, Binding: w.Binding}
				w.ask(step{Name: "authority", Challenge: keys.Random(), Signature: p.Statement().Sign(c.greetsWith)}.String())
				kqml.Unmarshal(w.ask(step{}.String()).Content(), &p) //nolint:errcheck // This fails if the dialler has gone.
				if c.otherQuestion {
					p.Challenge = keys.Random()
				}
				v := keys.Verdict{Key: keys.Random(), GoodMS: 60_000}
				v.Signature = v.On(p.Statement()).Sign(c.signsWith)
				w.ask("(tell :in-reply-to q :content " + text(v) + ")")
			})
			path := filepath.Join(t.TempDir(), "ann.key")
			is.OK(t, file.Save(path, false))
			if _, err := r.client(is.Must(security.LoadKey(path))).Dial(t.Context(), url); c.says == "" {
				is.OK(t, err)
			} else {
				is.Failure(t, err, nil, c.says)
			}
		})
	}
}

func TestAReplayedProofIsRefused(t *testing.T) {
	r := newRealm(t, security.Config{})
	url := r.serve("alpha", annCounts, bond.Config{}).URLs()[0]
	hello, first := step{Name: "ann", Challenge: keys.Random()}.String(), r.wire(url)
	challenge := stepIn(first.allowed(hello)).Challenge
	proof := r.proveAsAnn(challenge, first.Binding).String()
	first.allowed(proof)
	first.allowed(addOne)

	second := r.wire(url)
	if string(stepIn(second.allowed(hello)).Challenge) == string(challenge) {
		t.Error("a challenge was used twice")
	}
	second.denied(proof, "does not prove")
	is.Equal(t, second.ask(addOne).IsZero(), true)
}

func TestTrustBelongsToTheLinkAndNotToASender(t *testing.T) {
	r := newRealm(t, security.Config{})
	url := r.serve("alpha", security.Config{Allow: rules{{Identity: "ann", Object: "counter"}, {Identity: "*", Object: "echo"}}}, bond.Config{}).URLs()[0]
	r.wireAs("ann", url).allowed(addOne)
	w := r.wireAs("mallory", url)
	w.denied(addOne, "mallory may not use add of counter")
	w.allowed("(ask-one :sender mallory :receiver echo :reply-with q :content (echo :value 1))")
	for _, claim := range []string{":sender ann", ":sender ANN@alpha", `:sender "ann"`, ":sender counter", ":on-behalf-of ann", ":sender mallory :SENDER ann"} {
		w.denied("(ask-one " + claim + " :receiver echo :reply-with q :content (echo :value 1))")
	}
	r.wireAs("mallory", url).denied("(register :name ann :bond-version 1)", "cannot be named ann")
	peer := r.wireAs("mallory", url)
	peer.allowed("(register :name mallory :bond-version 1)")
	peer.allowed("(ask-one :sender x@mallory :receiver echo :reply-with q :content (echo :value 1))")
	peer.denied("(ask-one :sender ann :receiver echo :reply-with q :content (echo :value 1))", "not listed as a relay")
}

func simulated(t *testing.T, test func(*realm, *objecttest.Network)) {
	synctest.Test(t, func(t *testing.T) {
		n := objecttest.NewNetwork(t, 1)
		test(newRealmOn(t, security.Config{Allow: rules{{Identity: "ann", Object: "authority"}}, Names: map[string][]string{"ann": {"scout"}}}, n.Host), n)
	})
}

func TestAuthenticationFailsClosed(t *testing.T) {
	simulated(t, func(r *realm, n *objecttest.Network) {
		url := r.serve("alpha", annCounts, bond.Config{}).URLs()[0]
		late := r.wire(url)
		challenge := stepIn(late.allowed(step{Name: "ann", Challenge: keys.Random()}.String())).Challenge
		time.Sleep(11 * time.Second)
		is.Equal(r, late.ask(r.proveAsAnn(challenge, late.Binding).String()).IsZero(), true)

		open, w := is.Must(r.dial("ann", url)), r.wire(url)
		n.Partition("authority")
		challenge = stepIn(w.allowed(step{Name: "ann", Challenge: keys.Random()}.String())).Challenge
		is.Failure(r, object.ErrorOf(w.ask(r.proveAsAnn(challenge, w.Binding).String())), object.ErrUnreachable, "cannot ask the authority")
		time.Sleep(4 * time.Minute)
		is.OK(r, add(r.Context(), open.Shadow("counter")))
		time.Sleep(2 * time.Minute)
		is.Failure(r, add(r.Context(), open.Shadow("counter")), object.ErrUnreachable)
	})
}

func TestTrustIsMutualWhereAskedFor(t *testing.T) {
	r := newRealm(t, security.Config{Mutual: true})
	open := security.Config{Allow: rules{{Identity: "anonymous", Object: "counter"}, {Identity: "ann", Object: "counter"}}}
	lenient := r.serve("alpha", open, bond.Config{Config: object.Config{Listen: []string{"wss://127.0.0.1:0/bond"}}}).URLs()
	for _, url := range lenient {
		l := is.Must(r.dial(security.Anonymous, url)) // a verifier needs no key
		is.Equal(t, l.Principal().Name(), "alpha")
		is.OK(t, add(t.Context(), l.Shadow("counter")))
	}
	is.Failure(t, is.Err(r.dial("ann", "tls://beta@"+lenient[0][len("tls://"):])), object.ErrDenied, "alpha, not beta")

	open.Mutual = true
	strict := r.serve("beta", open, bond.Config{}).URLs()[0]
	is.Failure(t, is.Err(r.dial(security.Anonymous, strict)), object.ErrDenied, "only clients that prove")
	is.OK(t, add(t.Context(), is.Must(r.dial("ann", strict)).Shadow("counter")))

	keyless := r.serve(security.Anonymous, open, bond.Config{}).URLs()[0]
	is.Failure(t, is.Err(r.dial("ann", keyless)), object.ErrDenied, "did not prove")
	careless := r.start(object.Config{Guard: is.Must(security.New(security.Config{Key: r.key("ann"), DialAnonymous: true}))})
	is.OK(t, add(t.Context(), is.Must(careless.Dial(t.Context(), keyless)).Shadow("counter")))

	stranger := newRealm(t, security.Config{}).secret("ann")
	w := r.wire(strict)
	p := keys.Proof{Prover: "ann", Verifier: "beta", Dialled: true, Binding: w.Binding}
	p.Challenge = stepIn(w.allowed(step{Name: "ann", Challenge: keys.Random()}.String())).Challenge
	w.denied(step{Signature: p.Statement().Sign(stranger.Private())}.String(), "does not prove")
}

func TestNobodyCanClaimOrOverwriteAName(t *testing.T) {
	ctx, r := t.Context(), newRealm(t, security.Config{
		Allow: rules{{Identity: "ann", Object: "authority"}, {Identity: "bob", Object: "authority"}, {Identity: "anonymous", Object: "authority"}},
		Names: map[string][]string{"ann": {"scout*", "alpha"}, "bob": {"scout*"}, "anonymous": {"*"}, "mallory": {"*"}},
	})
	ann, bob, nobody := r.trust(r.key("ann")), r.trust(r.key("bob")), r.trust(r.Public())
	r.key("alpha")
	is.Failure(t, is.Err(nobody.Invite(ctx, "scout")), object.ErrDenied, "proved its key")
	is.Failure(t, is.Err(r.trust(r.key("mallory")).Invite(ctx, "scout")), object.ErrDenied, "may not use invite")
	is.Failure(t, is.Err(ann.Invite(ctx, "admin")), object.ErrDenied, "may not take the name")
	is.Failure(t, is.Err(ann.Invite(ctx, "alpha")), object.ErrDenied, "did not start")
	is.Failure(t, is.Err(nobody.Join(ctx, "scout", "GUESSED")), object.ErrDenied, "unknown")
	is.Failure(t, is.Err(nobody.Join(ctx, "alpha", is.Must(ann.Invite(ctx, "scout")))), object.ErrDenied, "another name")

	token, rival := is.Must(ann.Invite(ctx, "scout")), is.Must(bob.Invite(ctx, "scout"))
	othersKey := keys.Publication{Name: "scout", Token: token, Key: r.secret("alpha").Public()}
	othersKey.Signature = othersKey.Statement().Sign(r.secret("mallory").Private())
	r.wireAs("mallory", r.server.URLs()[0]).denied(toAuthority("achieve", "publish", othersKey), "has not signed")

	first := is.Must(nobody.Join(ctx, "scout", token))
	is.Failure(t, is.Err(nobody.Join(ctx, "scout", token)), object.ErrDenied, "spent")
	is.Failure(t, is.Err(nobody.Join(ctx, "scout", rival)), object.ErrDenied, "bob did not start")

	second := is.Must(r.trust(first).Renew(ctx))
	is.Failure(t, is.Err(r.trust(first).Renew(ctx)), object.ErrDenied, "needs the old key")
	is.Must(r.client(second).Dial(ctx, r.server.URLs()[0]))
	is.Must(nobody.Join(ctx, "scout", is.Must(ann.Invite(ctx, "scout"))))
	is.Failure(t, is.Err(r.client(second).Dial(ctx, r.server.URLs()[0])), object.ErrDenied)

	token = is.Must(ann.Invite(ctx, "scout2"))
	is.OK(t, r.Revoke("ann"))
	is.Failure(t, is.Err(nobody.Join(ctx, "scout2", token)), object.ErrDenied, "revoked")
}

func TestATokenExpires(t *testing.T) {
	simulated(t, func(r *realm, _ *objecttest.Network) {
		ann := r.trust(r.key("ann"))
		token := is.Must(ann.Invite(r.Context(), "scout"))
		time.Sleep(2 * time.Minute)
		is.Failure(r, is.Err(ann.Join(r.Context(), "scout", token)), object.ErrDenied, "expired")
	})
}

func TestKeysExpireAndCanBeRevoked(t *testing.T) {
	simulated(t, func(r *realm, _ *objecttest.Network) {
		ctx, url := r.Context(), r.serve("alpha", security.Config{Allow: rules{{Identity: "*", Object: "counter"}}}, bond.Config{}).URLs()[0]
		r.keys["brief"] = is.Must(r.Issue("brief", 100*time.Second))
		links := map[string]*object.Link{}
		for _, name := range []string{"ann", "bob", "brief"} {
			links[name] = is.Must(r.dial(name, url))
		}
		open := func(name string) bool { return add(ctx, links[name].Shadow("counter")) == nil }
		is.OK(r, r.Revoke("ann"))
		is.Failure(r, is.Err(r.dial("ann", url)), object.ErrDenied, "revoked")
		time.Sleep(31 * time.Second)
		is.Equal(r, []bool{open("ann"), open("bob"), open("brief")}, []bool{false, true, true})
		time.Sleep(70 * time.Second)
		is.Equal(r, []bool{open("bob"), open("brief")}, []bool{true, false})
		is.Failure(r, is.Err(r.dial("brief", url)), object.ErrDenied, "expired")

		is.Failure(r, is.Err(r.Issue("bob", time.Hour)), object.ErrNameTaken, "revoke that first")
		is.Must(r.client(is.Must(r.Issue("ann", time.Hour))).Dial(ctx, url))
		is.Failure(r, is.Err(r.dial("ann", url)), object.ErrDenied)
	})
}
