package directory_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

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

type world struct {
	*objecttest.Network
	t   *testing.T
	hub *bond.Server
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{Network: objecttest.NewNetwork(t, 1), t: t}
		w.startHub()
		test(t, w)
	})
}

func (w *world) start(name string, config directory.Config, listen ...string) *bond.Server {
	s := is.Must(bond.Start(bond.Config{Config: w.Config(object.Config{Name: name, Listen: listen}), Directory: config}))
	w.t.Cleanup(func() { is.OK(w.t, s.Close()) })
	return s
}

func (w *world) startHub() {
	fastest := func(offers []directory.Offer, _ int) (best int) {
		for i, o := range offers {
			if ppm := o.Properties["ppm"].String(); ppm > offers[best].Properties["ppm"].String() {
				best = i
			}
		}
		return best
	}
	w.hub = w.start("hub", directory.Config{Central: true, Policies: map[string]directory.Policy{"fastest": fastest}})
}

func (w *world) member(name string, printers ...string) *bond.Server {
	s := w.start(name, directory.Config{URL: "tcp://hub:6200"})
	for _, p := range printers {
		w.add(s, p, 10)
	}
	return s
}

func (w *world) add(s *bond.Server, name string, ppm int, tags ...string) *object.Object {
	o := is.Must(s.Add(name, printerKind, &printer{ppm, tags}))
	is.OK(w.t, s.Directory.Sync(ctx))
	return o
}

func (w *world) listed() (names []string) {
	for _, e := range is.Must(directory.List.Call(ctx, w.hub.Local(directory.Name), directory.Listing{})) {
		names = append(names, e.Address())
	}
	return names
}

func where(s *object.Shadow) string { return is.Must(printJob.Call(ctx, s, job{})) }

func TestMembersTalkDirectly(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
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
		w.Partition("hub")
		is.Equal(t, where(laser), "laser@beta")
		is.Equal(t, where(is.Must(alpha.Find(ctx, "laser"))), "laser@beta")
		w.Heal()
	})
}

func TestTheCentralOneAsksAboutNamesThatItDoesNotHold(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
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
	inWorld(t, func(t *testing.T, w *world) {
		alpha, beta := w.member("alpha"), w.member("beta", "laser")
		nameless, ann, bob := w.Dial("x", "tcp://alpha:6200"), w.Dial("ann", "tcp://alpha:6200"), w.Dial("bob", "tcp://beta:6200")
		ann.Send("(register :name ann)")
		bob.Send("(register :name bob)")
		time.Sleep(time.Second)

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
		is.Equal(t, held(alpha), before) // the subscription went with its agent
	})
}

func TestClaimsAndLeases(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		alpha, beta, gamma := w.member("alpha", "laser"), w.member("beta", "laser"), w.member("gamma")
		is.OK(t, alpha.Directory.Claim(ctx, "laser"))
		is.Failure(t, beta.Directory.Claim(ctx, "laser"), object.ErrNameTaken, "alpha")
		is.Equal(t, where(is.Must(gamma.Find(ctx, "laser"))), "laser@alpha")
		is.Equal(t, where(is.Must(gamma.Find(ctx, "laser@beta"))), "laser@beta")

		twin := is.Must(bond.Start(bond.Config{
			Config:    w.Config(object.Config{Name: "alpha", Listen: []string{}, Network: w.Host("twin")}),
			Directory: directory.Config{URL: "tcp://hub:6200"},
		}))
		is.Failure(t, twin.Directory.Sync(ctx), object.ErrNameTaken)
		is.OK(t, twin.Close())

		time.Sleep(time.Minute)
		is.Equal(t, w.listed(), []string{"laser@alpha"})
		w.Partition("alpha")
		time.Sleep(6 * time.Second)
		is.Equal(t, w.listed(), []string{"laser@alpha"})
		time.Sleep(4100 * time.Millisecond)
		is.Equal(t, w.listed(), []string{"laser@beta"})
		w.Heal()
		time.Sleep(20 * time.Second)
		is.OK(t, beta.Close())
		time.Sleep(10 * time.Millisecond)
		is.Equal(t, w.listed(), []string{"laser@alpha"})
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
		page := is.Must(directory.List.Call(ctx, alpha.Local(directory.Name), directory.Listing{After: "p0@beta", Limit: 2}))
		is.Equal(t, []string{page[0].Address(), page[1].Address()}, []string{"p1@beta", "p10@beta"})
	})
}

func TestShadowsFollowAMoveAndARestart(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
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
	inWorld(t, func(t *testing.T, w *world) {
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
		is.Equal(t, time.Since(start) < 100*time.Millisecond, true)
		is.Failure(t, is.Err(choose(directory.Where("ppm", "~", 1))), object.ErrBadArgument, "not a constraint")
		is.Failure(t, is.Err(choose(directory.By("whim"))), object.ErrBadArgument, "whim", "least-loaded")

		is.OK(t, printJob.Send(ctx, alpha.Local("a"), job{Seconds: 1}))
		is.OK(t, printJob.Send(ctx, alpha.Local("b"), job{Seconds: 1}))
		is.Equal(t, chosen(directory.By(directory.LeastLoaded)), "c@beta")

		time.Sleep(2 * time.Second)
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
