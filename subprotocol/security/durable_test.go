package security_test

import (
	"context"
	"testing"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/security"
)

type purse struct {
	Coins   int    `kqml:"coins"`
	Refusal string `kqml:"refusal"`
}

var (
	purses   = checkpoint.NewFamily("purse")
	spending = object.NewSubprotocol("spending")
	addCoin  = object.Achieve[struct{}, int](spending, "add")
	passCoin = object.Achieve[passing, struct{}](spending, "pass")
)

type passing struct {
	To       string
	OnBehalf bool
}

func (r *realm) servePurses(allow ...security.Rule) *bond.Server {
	kind := is.Must(object.NewKind("purse",
		object.Handle(addCoin, func(p *purse, _ context.Context, _ struct{}) (int, error) {
			p.Coins++
			return p.Coins, nil
		}),
		object.HandleRequest(passCoin, func(_ *purse, ctx context.Context, args passing, request *object.Request) error {
			if args.OnBehalf {
				ctx = request.OnBehalf(ctx)
			}
			if err := checkpoint.Post(ctx, addCoin, purses.Get(object.Self(ctx).Executable(), args.To), struct{}{}); err != nil {
				return err
			}
			return request.Reply(kqml.NewMessage(kqml.Tell, kqml.List()))
		}),
		object.HandleNotice(checkpoint.Refused, func(p *purse, _ context.Context, refusal checkpoint.Refusal) error {
			p.Refusal = refusal.Comment
			return nil
		})))
	kinds := []checkpoint.Kind{checkpoint.Of[purse]{Kind: kind, Durable: true, Family: purses}}
	return r.serve("alpha", security.Config{Allow: allow}, bond.Config{Store: checkpoint.Config{Dir: r.TempDir(), Kinds: kinds}})
}

func TestAnIdempotencyKeyBelongsToAnIdentity(t *testing.T) {
	r := newRealm(t, security.Config{})
	url := r.servePurses(security.Rule{Identity: "*", Object: "purse/*"}).URLs()[0]
	keyed := object.WithKey(t.Context(), "k")
	var answers []int
	for _, name := range []string{"ann", "bob", "ann", "bob"} {
		answers = append(answers, is.Must(addCoin.Call(keyed, is.Must(r.dial(name, url)).Shadow("purse/x"), struct{}{})))
	}
	is.Equal(t, answers, []int{1, 2, 1, 2})
}

func TestAPostHasTheRightsThatACallWould(t *testing.T) {
	r := newRealm(t, security.Config{})
	ctx := t.Context()
	alpha := r.servePurses(security.Rule{Identity: "ann", Object: "purse/ann"})
	anns := is.Must(r.dial("ann", alpha.URLs()[0])).Shadow("purse/ann")
	is.Must(passCoin.Call(ctx, anns, passing{To: "bob", OnBehalf: true}))
	is.Must(passCoin.Call(ctx, anns, passing{To: "bob"}))

	bobs := purses.Get(alpha.Executable, "bob")
	is.Eventually(t, "both posts have ended", func() bool {
		pending := is.Must(checkpoint.AskPending.Call(ctx, anns, struct{}{}))
		return len(pending.Outboxes)+len(pending.Alarms) == 0
	})
	is.Equal(t, is.Must(object.Get[int](ctx, bobs, "coins")), 1)
	is.Mentions(t, is.Must(object.Get[string](ctx, anns, "refusal")), "ann may not use add")
}
