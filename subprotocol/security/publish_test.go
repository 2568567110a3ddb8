package security_test

import (
	"context"
	"testing"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/security"
)

var announcePass = object.Achieve[passing, struct{}](object.NewSubprotocol("announcing"), "announce")

func TestAnEventOnACallersBehalfNeedsTheRightToPublish(t *testing.T) {
	ctx := t.Context()
	r := newRealm(t, security.Config{})
	kind := is.Must(object.NewKind("purse",
		object.HandleRequest(announcePass, func(_ *purse, ctx context.Context, args passing, request *object.Request) error {
			if err := checkpoint.Publish(request.OnBehalf(ctx), kqml.MustParse("(passed :to "+args.To+")")); err != nil {
				return err
			}
			return request.Reply(kqml.NewMessage(kqml.Tell, kqml.List()))
		}),
		object.HandleNotice(checkpoint.Refused, func(p *purse, _ context.Context, refusal checkpoint.Refusal) error {
			p.Refusal = refusal.Comment
			return nil
		})))
	allow := rules{{Identity: "*", Object: "purse/*"}, grant("ann", security.Publisher), grant("sub", security.Subscriber)}
	kinds := []checkpoint.Kind{checkpoint.Of[purse]{Kind: kind, Durable: true, Family: purses}}
	alpha := r.serve("alpha", security.Config{Allow: allow}, bond.Config{
		Store:      checkpoint.Config{Dir: r.TempDir(), Kinds: kinds},
		Dispatcher: &pubsub.Config{},
	})
	url := alpha.URLs()[0]
	sub := is.Must(pubsub.Connect(ctx, r.serve("sub", security.Config{}, bond.Config{}).Executable, url))
	is.OK(t, sub.Subscribe(ctx, "(passed . *)"))

	for _, name := range []string{"bob", "ann"} {
		is.Must(announcePass.Call(ctx, is.Must(r.dial(name, url)).Shadow("purse/x"), passing{To: name}))
	}
	is.Equal(t, is.Must(sub.Next(ctx)).String(), "(passed :to ann)")
	refusal := func() string { return is.Must(object.Get[string](ctx, purses.Get(alpha.Executable, "x"), "refusal")) }
	is.Eventually(t, "the purse is told", func() bool { return refusal() != "" })
	is.Mentions(t, refusal(), "bob may not use publish")
}
