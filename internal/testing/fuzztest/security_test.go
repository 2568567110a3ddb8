package fuzztest_test

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/keys"
	. "github.com/bondkqml/bond/internal/testing/fuzztest"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/security"
)

// The authority, the handshake and the start of a trusted agent. The world cannot see into TLS,
// so these go by plain links, or are spoilt before they are sent.
func FuzzSecurity(f *testing.F) {
	Scene{Act: func(w *World) {
		dir := w.TempDir()
		authority := is.Must(security.CreateAuthority(filepath.Join(dir, "authority"), "tls://alpha:6201"))
		issue := func(name string) *security.Key { return is.Must(authority.Issue(name, time.Hour)) }
		alpha := serve(w, "alpha", bond.Config{
			Config: object.Config{Listen: []string{"tls://alpha:6201"}}, Setup: func(s *bond.Server) error { return is.Err(s.Store.Add(w.Soon(), "counter", "counter", nil)) },
			Trust: &security.Config{
				Key: issue("alpha"), Authority: authority, Names: map[string][]string{"ann": {"scout"}},
				Allow: []security.Rule{{Identity: "ann", Object: "*"}, {Identity: "anonymous", Object: "counter", Operation: "get"}},
			},
		})
		key := issue("ann")
		ann := is.Must(security.New(security.Config{Key: key, Network: w.Host("ann")}))
		shakeHands(w, alpha.Trust, ann)

		is.OK(w, key.Save(filepath.Join(dir, "ann.key")))
		old, fresh := is.Must(keys.Load(filepath.Join(dir, "ann.key"))), keys.File{Seed: keys.Random()}
		proof := keys.Proof{Prover: "ann", Verifier: "alpha", Dialled: true, Challenge: keys.Random(), Binding: keys.Random()}
		proof.Signature = proof.Statement().Sign(old.Private())
		joining := keys.Publication{Name: "bob", Key: fresh.Public(), Token: is.Must(authority.Invite("bob", time.Hour))}
		joining.Signature = joining.Statement().Sign(fresh.Private())
		renewal := keys.Publication{Name: "ann", Key: fresh.Public()}
		renewal.Signature, renewal.OldSignature = renewal.Statement().Sign(fresh.Private()), renewal.Succession().Sign(old.Private())

		config := w.Config("ann")
		config.Guard = ann
		link := Need(w.Keep(Need(object.Start(config))).Dial(w.Soon(), "tls://alpha:6201"))
		ask := func(receiver, content string) {
			for _, v := range w.Variants(kqml.NewMessage(kqml.Achieve, kqml.MustParse(content))) {
				if m, err := v.Message(); err == nil {
					w.Try(link.Shadow(receiver).Ask(w.Soon(), m))
				}
			}
		}
		ask("authority", "(invite :name scout)")
		ask("resident", fmt.Sprintf("(start-trusted :kind ticker :name scout :state (:ticks 1) :token %q)", Need(ann.Invite(w.Soon(), "scout"))))

		fields := func(v any) string { return is.Must(kqml.Marshal(v)).String()[1:] }
		w.Play("alpha", fmt.Sprintf(script("security"),
			fields(proof), fields(keys.Inquiry{Name: "ann", Key: old.Public(), Nonce: keys.Random()}), fields(joining), fields(renewal)))
	}}.Fuzz(f)
}

// shakeHands has two guards meet over a plain connection. Whatever is spoilt, neither may take
// the other for somebody else.
func shakeHands(w *World, listener, dialler *security.Trust) {
	l := is.Must(w.Host("alpha").Listen("alpha:1"))
	defer l.Close()
	binding, done := keys.Random(), make(chan struct{})
	admit := func(own, other *security.Trust, conn net.Conn) {
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		p, err := own.Admit(ctx, object.Channel{Conn: conn, Dialed: own == dialler, TLS: true, Binding: binding, Close: func(error) {}})
		w.OK(err)
		if err == nil && p.Proven() && p.Name() != other.Name() {
			w.Errorf("%s took %s for %s", own.Name(), other.Name(), p.Name())
		}
	}
	go func() {
		defer close(done)
		admit(listener, dialler, is.Must(l.Accept()))
	}()
	admit(dialler, listener, is.Must(w.Host("ann").Dial(w.Soon(), "alpha:1")))
	<-done
}
