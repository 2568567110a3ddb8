package cluster_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

func TestAForwardToAnAgentNeedsTheLease(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.lease = shortLease
	alpha := w.member("alpha", listening, withCounter("counter"))
	bob := w.agent(alpha, "bob")
	toBob := is.Must(alpha.Find(ctx, "bob"))
	front := is.Must(alpha.Add("front", is.Must(object.NewKind("front", object.Unlisted(),
		object.Default(func(_ any, _ context.Context, r *object.Request) error { return r.Forward(toBob, kqml.Message{}) }))), nil))

	w.cables["alpha"].Pull()
	is.Eventually(t, "the lease has lapsed", func() bool {
		return errors.Is(is.Err(plus(alpha.Local("counter"), 0)), object.ErrUnreachable)
	})
	is.Failure(t, is.Err(front.Shadow().Ask(ctx, kqml.MustParseMessage("(achieve :content (lapsed))"))), object.ErrUnreachable, "lease")

	w.cables["alpha"].Plug()
	is.Eventually(t, "alpha is back", func() bool { return is.Err(plus(alpha.Local("counter"), 0)) == nil })
	is.OK(t, front.Shadow().Send(ctx, kqml.MustParseMessage("(tell :content (renewed))")))
	is.Equal(t, bob.Receive().Content().String(), "(renewed)")
}

func TestAnObjectThatIsNotDurableIsSavedSoonAfterItChanges(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.lease = shortLease
	plain := func(c *bond.Config) { c.Store.Kinds = []checkpoint.Kind{checkpoint.Of[counter]{Kind: counterKind}} }
	alpha, beta := w.member("alpha", storing, plain), w.member("beta", storing, plain)
	o := is.Must(alpha.Store.Add(ctx, "counter", "counter", nil))
	for range 10 {
		is.Must(plus(o.Shadow(), 1))
	}

	// A handler that takes long must not hold up the saving of what came before it.
	held := make(chan struct{})
	release := sync.OnceFunc(func() { close(held) })
	defer release()
	alpha.Go(func(context.Context) { _ = o.Do(ctx, func(context.Context) error { <-held; return nil }) })
	objects := is.Must(is.Must(jetstream.New(w.plain())).KeyValue(ctx, "bond_default_objects"))
	is.Eventually(t, "it is saved", func() bool {
		return strings.Contains(string(is.Must(objects.Get(ctx, "counter")).Value()), ":value 10")
	})

	w.cables["alpha"].Pull()
	is.Eventually(t, "it is taken over", func() bool { return beta.Object("counter") != nil })
	is.Equal(t, is.Must(plusAt(beta, "counter", 0)), sum{10, "beta"})

	// The cable may have been pulled before alpha heard that its write was done, so it must learn of the take-over.
	release()
	w.cables["alpha"].Plug()
	is.Eventually(t, "alpha has let go", func() bool { return alpha.Object("counter") == nil })
}
