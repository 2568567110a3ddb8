package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

func TestAnOwnerStopsServingBeforeAnotherBegins(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.lease = shortLease
	alpha := w.member("alpha", listening, withCounter("counter"))
	beta := w.member("beta", withCounter("counter"))
	agent, asker := w.agent(alpha, "ann"), w.agent(alpha, "asker")
	atAlpha, atBeta := is.Must(alpha.Find(ctx, "counter")), is.Must(beta.Find(ctx, "counter"))
	is.Equal(t, is.Must(plus(atBeta, 0)).At, "alpha") // although beta has one too
	is.Equal(t, is.Must(plus(beta.Local("counter"), 0)).At, "beta")

	w.cables["alpha"].Pull()
	is.Eventually(t, "beta owns the name", func() bool { s, _ := plus(atBeta, 0); return s.At == "beta" })
	is.Failure(t, is.Err(plus(atAlpha, 0)), object.ErrUnreachable, "lease")
	for _, name := range []string{"counter", "ann"} {
		asker.Send("(ask-one :receiver " + name + " :reply-with q :content (get value))")
		is.Mentions(t, asker.Receive().String(), ":code unreachable", "lease")
	}

	w.cables["alpha"].Plug()
	is.Eventually(t, "alpha is back", func() bool {
		s, err := plus(atAlpha, 0)
		is.Equal(t, s.At != "alpha", true)
		return err == nil && alpha.Directory.Sync(ctx) == nil // It reaches beta before it serves again.
	})
	asker.Send("(achieve :receiver counter :reply-with q :content (add :n 0))")
	is.Mentions(t, asker.Receive().String(), `:at "beta"`)
	is.OK(t, is.Must(beta.Find(ctx, "ann")).Send(ctx, kqml.MustParseMessage("(tell :content (welcome back))")))
	is.Mentions(t, agent.Receive().String(), "(welcome back)")
}

func TestAQueuedMessageIsNotServedUnderANameThatHasBeenLost(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.lease = shortLease
	alpha := w.member("alpha", listening, withCounter("counter"))
	is.Must(alpha.Add("other", counterKind, &counter{}))
	beta := w.member("beta", withCounter("counter"))
	asker, busy := w.agent(alpha, "asker"), alpha.Object("counter")
	begun, held := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(held) })
	var holding sync.WaitGroup
	defer holding.Wait()
	defer release()
	holding.Go(func() { is.OK(t, busy.Do(ctx, func(context.Context) error { close(begun); <-held; return nil })) })
	<-begun

	start := func(to *object.Shadow) *object.Slot[sum] { return is.Must(add.Start(ctx, to, struct{ N int }{1})) }
	byName, pinned := start(is.Must(alpha.Find(ctx, "counter"))), start(alpha.Local("counter"))
	asker.Send("(achieve :receiver counter :reply-with q :content (add :n 1))")
	asker.Send("(achieve :receiver counter@alpha :reply-with q :content (add :n 1))")
	w.settle(alpha, asker)

	w.cables["alpha"].Pull()
	is.Eventually(t, "beta owns the name", func() bool { return beta.Directory.Claim(ctx, "counter") == nil })
	w.cables["alpha"].Plug()
	is.Eventually(t, "alpha is back", func() bool { return is.Err(plus(alpha.Local("other"), 0)) == nil })
	release()
	is.Failure(t, is.Err(byName.Next(ctx)), object.ErrUnknownReceiver, "another executable")
	is.Equal(t, is.Must(pinned.Next(ctx)), sum{1, "alpha"})
	is.Mentions(t, asker.Receive().String(), ":code unknown-receiver", "another executable")
	is.Mentions(t, asker.Receive().String(), ":value 2", `:at "alpha"`)
}

func TestOfManyWhoClaimAtOnceOneWins(t *testing.T) {
	t.Parallel()
	const members, names = 4, 50
	w := newWorld(t, 1)
	var all []*bond.Server
	for i := range members {
		all = append(all, w.member(fmt.Sprint("m", i)))
	}
	for n := range names {
		for _, s := range all {
			is.Must(s.Add(fmt.Sprint("c", n), counterKind, &counter{}))
		}
	}
	for n := range names {
		name, owners := fmt.Sprint("c", n), 0
		for _, s := range all {
			if err := s.Directory.Claim(ctx, name); err == nil {
				owners++
			} else {
				is.Failure(t, err, object.ErrNameTaken)
			}
		}
		is.Equal(t, owners, 1)
		for i, s := range all {
			is.Equal(t, is.Must(plusAt(s, name, 1)).Value, i+1)
		}
	}
}

func TestARestartWaitsForTheLeaseOfTheRunThatDied(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.lease = shortLease
	first := w.member("alpha", storing)
	is.Must(first.Store.Add(ctx, "counter", "counter", &counter{Value: 5}))
	w.cables["alpha"].Pull()
	second := w.member("alpha", storing, func(c *bond.Config) { c.Objects = []bond.Object{{Name: "counter", Kind: "counter"}} })
	is.Failure(t, is.Err(plusAt(first, "counter", 1)), object.ErrUnreachable, "lease")
	is.Equal(t, is.Must(plusAt(second, "counter", 1)), sum{6, "alpha"})
}

func TestADeadOnesObjectsAreTakenOver(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.lease = shortLease
	alpha := w.member("alpha", storing, func(c *bond.Config) { c.Store.Active = 1 })
	client := w.member("client") // which has no such kind
	beta := w.member("beta", storing)
	is.Must(alpha.Store.Add(ctx, "idle", "counter", &counter{Value: 100}))
	is.Must(alpha.Store.Add(ctx, "busy", "counter", nil))
	busy := is.Must(client.Find(ctx, "busy"))
	is.Equal(t, is.Must(plus(busy, 3)), sum{3, "alpha"})
	is.Must(checkpoint.Checkpoint.Call(ctx, busy, struct{}{}))
	is.Must(plus(busy, 4))
	is.Failure(t, is.Err(beta.Store.Add(ctx, "idle", "counter", nil)), object.ErrNameTaken, "alpha")
	is.Failure(t, is.Must(beta.Store.Ensure(ctx, "idle", "counter", nil)).Do(ctx, nil), object.ErrUnknownReceiver)
	is.OK(t, alpha.Directory.Sync(ctx))

	w.cables["alpha"].Pull()
	is.Eventually(t, "the active one is taken over, unasked", func() bool { return beta.Object("busy") != nil })
	is.Equal(t, is.Must(plus(busy, 1)), sum{8, "beta"})
	is.Equal(t, is.Must(plusAt(client, "idle", 1)), sum{101, "beta"})
	is.Must(checkpoint.Restore.Call(ctx, busy, struct{}{}))

	w.cables["alpha"].Plug()
	is.Eventually(t, "alpha is back", func() bool { return is.Err(plusAt(alpha, "busy", 0)) == nil })
	is.Equal(t, is.Must(plusAt(alpha, "busy", 1)), sum{4, "beta"})
	is.Eventually(t, "alpha has let go of its copy", func() bool { return alpha.Object("busy") == nil })

	is.OK(t, beta.Close())
	is.Eventually(t, "it is taken over again", func() bool { s, _ := plus(busy, 0); return s == sum{4, "alpha"} })
	is.OK(t, alpha.Store.Remove("busy"))
	is.Failure(t, is.Err(client.Find(ctx, "busy")), object.ErrUnknownReceiver)
	is.OK(t, alpha.Close())
	is.Failure(t, is.Err(client.Find(ctx, "idle")), object.ErrUnreachable, "no other executable can take it over")
}

// The lease is ended behind its holder's back, as a server's clock might that jumped.
func TestAnOldOwnerCannotWriteEvenIfItTrustsItsLease(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.lease = time.Hour
	alpha, beta := w.member("alpha", storing), w.member("beta", storing)
	old := is.Must(alpha.Store.Add(ctx, "counter", "counter", &counter{Value: 1})).Shadow()
	is.OK(t, is.Must(is.Must(jetstream.New(w.plain())).KeyValue(ctx, "bond_default_leases")).Delete(ctx, "alpha"))
	taken := is.Must(beta.Store.Ensure(ctx, "counter", "counter", nil)).Shadow()

	is.Failure(t, is.Err(plus(old, 100)), object.Code("taken-over"), "beta")
	is.Equal(t, is.Must(plus(taken, 1)), sum{2, "beta"})
	is.Equal(t, is.Must(plus(old, 1)), sum{3, "beta"})
}

func TestWhatNobodyTookIsKeptAcrossALostLease(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.lease = shortLease
	alpha := w.member("alpha", storing, func(c *bond.Config) { c.Store.Kinds = []checkpoint.Kind{checkpoint.Of[counter]{Kind: counterKind}} })
	unsaved := is.Must(alpha.Store.Add(ctx, "counter", "counter", nil)).Shadow()
	is.Must(plus(unsaved, 5))
	is.OK(t, alpha.Directory.Sync(ctx))
	w.cables["alpha"].Pull()
	w.awaitEndOfLease("alpha")
	w.cables["alpha"].Plug()
	is.Eventually(t, "alpha is back", func() bool { return is.Err(plus(unsaved, 0)) == nil })
	is.Equal(t, is.Must(plusAt(w.member("beta", storing), "counter", 1)), sum{6, "alpha"})
}

func TestAStoredObjectMovesUnderLoad(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	places := []*bond.Server{w.member("alpha", storing), w.member("beta", storing)}
	client := w.member("client", storing, func(c *bond.Config) { c.Creatable = nil })
	is.Must(places[0].Store.Add(ctx, "counter", "counter", nil))
	is.Failure(t, places[0].Store.Move(ctx, "counter", "client"), object.ErrDenied, "does not accept")
	is.Failure(t, places[0].Store.Move(ctx, "counter", "nowhere"), object.ErrUnknownReceiver, "nowhere")

	counter := is.Must(client.Find(ctx, "counter"))
	const moves, adds = 10, 20
	for move := range moves {
		added := make(chan error)
		go func() {
			var err error
			for n := 0; n < adds && err == nil; n++ {
				_, err = plus(counter, 1)
			}
			added <- err
		}()
		from, to := places[move%2], places[1-move%2]
		is.OK(t, errors.Join(from.Store.Move(ctx, "counter", to.Name()), <-added))
		is.Equal(t, is.Must(plusAt(from, "counter", 0)), sum{adds * (move + 1), to.Name()})
	}
}
