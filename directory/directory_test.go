package directory_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

func TestMain(m *testing.M) {
	is.Patient(4)
	goleak.VerifyTestMain(m)
}

type printer struct {
	PPM  int      `kqml:"ppm"`
	Tags []string `kqml:"tags"`
}

type job struct{ Seconds int }

var (
	ctx = context.Background()

	printing    = object.NewSubprotocol("printing")
	printJob    = object.Achieve[job, string](printing, "print") // answers with where it ran
	printerKind = is.Must(object.NewKind("printer", object.HandleFunc(printJob, func(ctx context.Context, j job) (string, error) {
		time.Sleep(time.Duration(j.Seconds) * time.Second)
		return object.Self(ctx).Name() + "@" + object.Self(ctx).Executable().Name(), nil
	})))
)

func where(s *object.Shadow) string { return is.Must(printJob.Call(ctx, s, job{})) }

func TestMembersTalkDirectly(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		alpha, _ := w.member("alpha"), w.member("beta", "laser")
		w.add(w.hub, "plotter", 1)
		is.Equal(t, w.listed(), []string{"laser@beta", "plotter@hub"})
		is.Equal(t, where(is.Must(alpha.Find(ctx, "plotter"))), "plotter@hub")
		is.Equal(t, where(is.Must(w.hub.Find(ctx, "LASER"))), "laser@beta")
		is.Equal(t, is.Must(object.AskStatus.Call(ctx, is.Must(alpha.Find(ctx, "resident@beta")), struct{}{})).Name, "beta")
		for _, name := range []string{"nobody", "laser@hub", "laser@nowhere"} {
			is.Failure(t, is.Err(alpha.Find(ctx, name)), object.ErrUnknownReceiver, name)
		}
		laser := is.Must(alpha.Find(ctx, "laser"))
		heal := w.cutOff("hub")
		is.Equal(t, where(laser), "laser@beta")
		is.Equal(t, where(is.Must(alpha.Find(ctx, "laser"))), "laser@beta")
		heal()
	})
}

func TestMembersAreAskedAboutNamesThatNobodyClaims(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		alpha, beta := w.member("alpha"), w.member("beta")
		is.Must(beta.Add("shy", is.Must(object.NewKind("shy", object.Extends(printerKind), object.Unlisted())), nil))
		is.Equal(t, where(is.Must(alpha.Find(ctx, "shy"))), "shy@beta")
		is.Equal(t, w.listed(), nil)
	})
}

func TestTheCentralOneRelaysToWhoCannotBeDialled(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		alpha := w.member("alpha")
		hidden := func() *bond.Server {
			s := w.start("hidden", directory.Config{URL: "tcp://hub:6200", Advertise: []string{"tcp://hub:6200", "tcp://nowhere:1"}})
			w.add(s, "laser", 10)
			return s
		}
		first := hidden()
		laser := is.Must(alpha.Find(ctx, "laser"))
		is.Equal(t, where(laser), "laser@hidden")
		is.Equal(t, alpha.Peer("hidden") == nil, true)

		watch := is.Must(object.Watch[int](ctx, laser, "ppm"))
		is.Equal(t, is.Must(watch.Next(ctx)), 10)
		is.OK(t, object.Set(ctx, laser, "ppm", 11))
		is.Equal(t, is.Must(watch.Next(ctx)), 11)

		waiting := is.Must(printJob.Start(ctx, laser, job{Seconds: 2}))
		time.Sleep(time.Second)
		w.Cut("hidden", "hub")
		is.Failure(t, is.Err(waiting.Next(ctx)), object.ErrUnreachable, "hidden")
		is.OK(t, first.Close())
		hidden()
		is.Eventually(t, "the watch is renewed", func() bool { ppm, _ := watch.Next(ctx); return ppm == 10 })
		is.Equal(t, where(laser), "laser@hidden")
	})
}

func TestAgentsReachEverything(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		alpha, beta := w.member("alpha"), w.member("beta", "laser")
		nameless, ann, bob := w.agent("x", alpha), w.agent("ann", alpha), w.agent("bob", beta)
		ann.Send("(register :name ann)")
		bob.Send("(register :name bob)")
		w.awaitListed("ann@alpha", "bob@beta", "laser@beta")

		for i := range 50 {
			nameless.Send(fmt.Sprintf("(achieve :receiver laser@beta :reply-with r%d :content (set ppm %[1]d))", i))
		}
		for i := range 50 {
			is.Equal(t, nameless.Receive().String(), fmt.Sprintf("(tell :sender laser@beta :in-reply-to r%d :content (ppm %[1]d))", i))
		}
		nameless.Send("(ask-one :receiver ghost :reply-with g :content (get ppm))")
		is.Mentions(t, nameless.Receive().String(), ":in-reply-to g :code unknown-receiver")

		ann.Send("(request :receiver bob :reply-with q :content (hello))")
		question := bob.Receive()
		is.Equal(t, question.String(), "(request :receiver bob :reply-with q :content (hello) :sender ANN@alpha)")
		bob.Send("(reply :receiver ANN@ALPHA :in-reply-to q :content (hi))")
		is.Equal(t, ann.Receive().String(), "(reply :receiver ANN :in-reply-to q :content (hi) :sender BOB@beta)")

	})
}

func TestASubscriptionGoesWithItsAgent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		alpha, beta := w.member("alpha"), w.member("beta", "laser")
		nameless := w.agent("x", alpha)
		held := func(s *bond.Server) int64 {
			return is.Must(object.AskStatus.Call(ctx, s.Local("resident"), struct{}{})).DeadLetters
		}
		nameless.Send("(subscribe :receiver laser :reply-with s :content (ask-one :content (get ppm)))")
		nameless.Receive()
		is.OK(t, nameless.Close())
		time.Sleep(time.Second)
		before := held(alpha)
		is.OK(t, object.Set(ctx, beta.Local("laser"), "ppm", 99))
		time.Sleep(time.Second)
		is.Equal(t, held(alpha), before)
	})
}

func TestClaimsStandInLine(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		alpha, beta, gamma := w.member("alpha", "laser"), w.member("beta", "laser"), w.member("gamma")
		is.OK(t, alpha.Directory.Claim(ctx, "laser"))
		is.Failure(t, beta.Directory.Claim(ctx, "laser"), object.ErrNameTaken, "alpha")
		is.Equal(t, where(is.Must(gamma.Find(ctx, "laser"))), "laser@alpha")
		is.Equal(t, where(is.Must(gamma.Find(ctx, "laser@beta"))), "laser@beta")

		twin, err := bond.Start(w.config("alpha", "twin", viaHub, []string{}...))
		if err == nil {
			err = twin.Directory.Sync(ctx)
			is.OK(t, twin.Close())
		}
		is.Failure(t, err, object.ErrNameTaken, "alpha")

		heal := w.cutOff("alpha")
		is.Equal(t, w.listed(), []string{"laser@alpha"})
		w.awaitListed("laser@beta")
		heal()
		is.Eventually(t, "alpha is back", func() bool { return errors.Is(alpha.Directory.Claim(ctx, "laser"), object.ErrNameTaken) })
		is.OK(t, beta.Close())
		w.awaitListed("laser@alpha")
	})
}

func TestALeaseAtTheCentralOneLastsTenSeconds(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.member("alpha", "laser")
		time.Sleep(time.Minute)
		w.Partition("alpha")
		time.Sleep(6 * time.Second)
		is.Equal(t, w.listed(), []string{"laser@alpha"})
		time.Sleep(4100 * time.Millisecond)
		is.Equal(t, w.listed(), nil)
		w.Heal()
	})
}

func TestNamesAndMembersAreListed(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		alpha, beta := w.member("alpha"), w.member("beta")
		for i := range 2500 {
			is.Must(beta.Add(fmt.Sprint("p", i), printerKind, nil))
		}
		w.add(beta, "gone", 1).Remove()
		is.OK(t, beta.Directory.Sync(ctx))
		is.Equal(t, len(w.listed()), 2500)
		page := is.Must(directory.List.Call(ctx, alpha.Local(directory.Name), directory.Listing{After: "p0@beta", Limit: 2}))
		is.Equal(t, []string{page[0].Address(), page[1].Address()}, []string{"p1@beta", "p10@beta"})
		_, err := directory.List.Call(ctx, alpha.Local(directory.Name), directory.Listing{Limit: -1})
		is.Failure(t, err, object.ErrBadArgument, "negative")
		members := is.Must(directory.Executables.Call(ctx, alpha.Local(directory.Name), struct{}{}))
		is.Equal(t, fmt.Sprint(len(members), members[0].Executable, members[1].Executable), "3alphabeta")
	})
}

func TestTheCentralOneFillsAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		alpha, beta := w.member("alpha"), w.member("beta", "laser")
		laser := is.Must(alpha.Find(ctx, "laser"))
		is.OK(t, w.hub.Close())
		is.Equal(t, where(laser), "laser@beta")
		is.Failure(t, is.Err(alpha.Find(ctx, "other")), object.ErrUnreachable)
		for i := range 4500 {
			is.Must(beta.Add(fmt.Sprint("p", i), printerKind, nil))
		}
		w.startHub()
		time.Sleep(4 * time.Second)
		is.Equal(t, len(w.listed()), 4501)
	})
}

func TestShadowsFollowAMoveAndARestart(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		alpha, beta, gamma := w.member("alpha"), w.member("beta"), w.member("gamma")
		old := w.add(beta, "laser", 10)
		laser := is.Must(alpha.Find(ctx, "laser"))
		old.Remove()
		is.Must(gamma.Add("laser", printerKind, nil))
		is.Equal(t, where(laser), "laser@gamma")
		is.OK(t, gamma.Close())
		w.add(w.start("gamma", directory.Config{URL: "tcp://hub:6200"}, "tcp://gamma:7000"), "laser", 10)
		is.Equal(t, where(laser), "laser@gamma")
	})
}

func TestBroker(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		client, alpha, beta := w.member("client"), w.member("alpha"), w.member("beta")
		w.add(alpha, "a", 10)
		w.add(alpha, "b", 30, "colour")
		w.add(beta, "c", 20, "colour", "a3")
		choose := func(constraints ...kqml.Value) (*object.Shadow, error) {
			return client.Find(ctx, "", append(constraints, directory.Speaks(printing))...)
		}
		chosen := func(constraints ...kqml.Value) string { return where(is.Must(choose(constraints...))) }

		is.Equal(t, []string{chosen(), chosen(), chosen(), chosen()}, []string{"a@alpha", "b@alpha", "c@beta", "a@alpha"})
		first := directory.By(directory.First)
		is.Equal(t, chosen(first, directory.Where("ppm", ">", 10.5)), "b@alpha")
		is.Equal(t, chosen(directory.Where("tags", "matches", kqml.MustPattern(`(* "a3")`))), "c@beta")
		is.Equal(t, chosen(directory.By("fastest"), directory.Where("ppm", "!=", 0)), "b@alpha")

		start := time.Now()
		is.Failure(t, is.Err(choose(directory.Where("ppm", ">=", 31))), object.ErrSorry, "(>= ppm 31)")
		is.Failure(t, is.Err(choose(directory.Where("weight", "!=", 1))), object.ErrSorry)
		is.Equal(t, w.nats != "" || time.Since(start) < 100*time.Millisecond, true) // only a simulated clock is to be trusted
		is.Failure(t, is.Err(choose(directory.Where("ppm", "~", 1))), object.ErrBadArgument, "not a constraint")
		is.Failure(t, is.Err(choose(directory.By("whim"))), object.ErrBadArgument, "whim", "least-loaded")

		release := make(chan struct{})
		var busy sync.WaitGroup
		for _, name := range []string{"a", "b"} {
			begun := make(chan struct{})
			busy.Go(func() {
				_ = alpha.Object(name).Do(ctx, func(context.Context) error { close(begun); <-release; return nil })
			})
			<-begun
		}
		is.Equal(t, chosen(directory.By(directory.LeastLoaded)), "c@beta")
		close(release)
		busy.Wait()

		service := is.Must(choose(first, directory.Where("ppm", ">", 10)))
		is.Equal(t, service.Name(), "b@alpha")
		is.OK(t, alpha.Close())
		is.Equal(t, where(service), "c@beta")
	})
}

func TestStandingAlone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		alone := w.start("alone", directory.Config{})
		w.add(alone, "laser", 10)
		is.Equal(t, where(is.Must(alone.Find(ctx, "", directory.Speaks(printing)))), "laser@alone")
		is.Failure(t, w.start("hopeful", directory.Config{URL: "tcp://alone:6200"}).Directory.Sync(ctx), object.ErrDenied, "--central")
	})
}
