package security_test

import (
	"context"
	"crypto/ecdh"
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/subprotocol/security"
)

// In a payment scene, ann publishes agvents to sue, and eve sees them as events.
type paymentScene struct {
	*realm
	url      string
	ann, sue *agvent.Client
	eve      *pubsub.Client
	server   *pubsub.Client // within the server, so it may hand on anything
}

const (
	payments  = "(pay . *)"
	feeScript = `
def on_server(agvent, server):
    agvent.beliefs["fee"] = 1
    for s in server.matching(): agvent.clone(s)
def on_subscriber(agvent, subscriber):
    subscriber.deliver("paid", fee = agvent.beliefs["fee"])
`
)

func inPaymentScene(t *testing.T, sue agvent.Config, test func(*paymentScene)) {
	simulated(t, func(r *realm, _ *objecttest.Network) {
		allow := rules{{Identity: "*", Object: "dispatcher"}, {Identity: "*", Object: "agvents"}}
		hub := r.serve("hub", security.Config{Allow: allow}, bond.Config{Dispatcher: &pubsub.Config{}})
		ctx := r.Context()
		s := &paymentScene{realm: r, url: hub.URLs()[0]}
		s.ann = is.Must(agvent.Connect(ctx, r.client(r.key("ann")), s.url, agvent.Config{}))
		s.sue = is.Must(agvent.Connect(ctx, r.client(r.key("sue")), s.url, sue))
		s.eve = is.Must(pubsub.Connect(ctx, r.client(r.key("eve")), s.url))
		s.server = is.Must(pubsub.Connect(ctx, hub.Executable, ""))
		is.OK(r, s.ann.Advertise(ctx, agvent.Type{Name: "pay", Attributes: []string{"n"}}))
		is.OK(r, s.sue.Subscribe(ctx, payments))
		is.OK(r, s.eve.Subscribe(ctx, payments))
		test(s)
	})
}

func payment(script string) agvent.Agvent {
	return agvent.Agvent{
		Content:  kqml.MustParse("(pay :n 5)"),
		Beliefs:  kqml.MustParse("(:fee 1)"),
		Behavior: is.Must(agvent.Compile("pay.star", script)),
	}
}

// arrivals returns all that a client takes in the next second.
func arrivals(t *testing.T, c *agvent.Client) (all []string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	for {
		a, err := c.Next(ctx)
		gap, isGap := errors.AsType[*pubsub.Gap](err)
		switch {
		case isGap && gap.Unknown: // A dispatcher says so when its data is a copy, as a fixture is.
		case isGap:
			all = append(all, "gap")
		case err != nil:
			return all
		default:
			all = append(all, a.String()+" by "+a.Signer)
		}
	}
}

func TestOnlyAServerHandsOnAnAgventAndASubscriberTakesItOnce(t *testing.T) {
	for script, want := range map[string]string{"": "(pay :n 5) by ann", feeScript: "(paid :fee 1) by ann"} {
		inPaymentScene(t, agvent.Config{MaxAge: 10 * time.Minute}, func(s *paymentScene) {
			ctx := s.Context()
			is.OK(s, s.ann.Send(ctx, payment(script)))
			seen := is.Must(s.sue.Client.Next(ctx)).String()
			s.sue.Unread()
			is.Equal(s, arrivals(s.T, s.sue), []string{want})
			changed := strings.Replace(seen, ":fee 1", ":fee 1000", 1)
			stripped := regexp.MustCompile(` :(path \([^)]*\)|(clone|dialogue|behavior) "[^"]*")`).ReplaceAllString(changed, "")
			second := strings.Replace(seen, ":bond-agvent", ":bond-agvent () :BOND-AGVENT", 1)
			wire := s.wireAs("eve", s.url)
			for _, replay := range []string{seen, changed, stripped, second} {
				is.Failure(s, s.eve.Publish(ctx, kqml.MustParse(replay)), object.ErrDenied, "only a server")
				wire.denied(question("tell", "dispatcher", replay), "only a server")
				wire.denied(question("achieve", "dispatcher", "(publish :events ("+replay+"))"), "only a server")
			}

			is.OK(s, s.server.Publish(ctx, kqml.MustParse(seen)))
			is.OK(s, s.server.Publish(ctx, kqml.MustParse(changed)))
			is.OK(s, s.server.Publish(ctx, is.Must(s.eve.Next(ctx)).Content))
			is.Equal(s, arrivals(s.T, s.sue), nil)

			time.Sleep(15 * time.Minute)
			is.OK(s, s.server.Publish(ctx, kqml.MustParse(seen)))
			is.OK(s, s.ann.Send(ctx, payment(script)))
			is.Equal(s, arrivals(s.T, s.sue), []string{"gap", want})
		})
	}
}

func TestASignedAgventMayReturnOnPurpose(t *testing.T) {
	const script = `
def on_server(agvent, server):
    for s in server.matching() * 2: agvent.clone(s)
def on_subscriber(agvent, subscriber):
    subscriber.deliver("visit", hops = len(agvent.path))
    if len(agvent.path) == 2: agvent.clone({"server": subscriber.server, "client": subscriber.client})
`
	inPaymentScene(t, agvent.Config{}, func(s *paymentScene) {
		is.OK(s, s.ann.Send(s.Context(), payment(script)))
		first, again := "(visit :hops 2) by ann", "(visit :hops 4) by ann"
		is.Equal(s, arrivals(s.T, s.sue), []string{first, first, again, again})
		is.OK(s, s.ann.Flush(s.Context()))
	})
}

func TestASubscriberCannotCloneWhatDoesNotCloneItself(t *testing.T) {
	inPaymentScene(t, agvent.Config{}, func(s *paymentScene) {
		ctx := s.Context()
		mal := is.Must(agvent.Connect(ctx, s.client(s.key("mal")), s.url, agvent.Config{}))
		is.OK(s, mal.Subscribe(ctx, payments))
		is.OK(s, s.ann.Send(ctx, payment(feeScript)))
		visit := is.Must(mal.Client.Next(ctx)).Content.Get("bond-agvent").Get("visit").String()
		clone := `(:server "hub" :client "` + s.sue.Ticket().Client + `" :beliefs (:fee 1000))`
		s.wireAs("mal", s.url).allowed(question("achieve", "agvents", "(resume :visit "+visit+" :clones ("+clone+"))"))
		is.Equal(s, arrivals(s.T, s.sue), []string{"(paid :fee 1) by ann"})
		is.Failure(s, s.ann.Flush(ctx), object.ErrDenied, "makes no clones")
	})
}

func TestASignedAgventCanBeSealedAndUnread(t *testing.T) {
	key := is.Must(ecdh.X25519().GenerateKey(nil))
	inPaymentScene(t, agvent.Config{Key: key}, func(s *paymentScene) {
		a := payment("")
		a.Sealed = "pin"
		a.For = []*ecdh.PublicKey{key.PublicKey()}
		is.Must(s.ann.Publish(s.Context(), a))
		ctx, cancel := context.WithTimeout(s.Context(), time.Second)
		defer cancel()
		for range 2 {
			is.Equal(s, is.Must(s.sue.Next(ctx)).Sealed.Text(), "pin")
			is.Equal(s, s.sue.Unread(), true)
		}
		is.OK(s, s.server.Publish(ctx, is.Must(s.eve.Next(ctx)).Content))
		is.Equal(s, arrivals(s.T, s.sue), []string{"(pay :n 5) by ann"})
	})
}
