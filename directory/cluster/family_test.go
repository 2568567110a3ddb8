package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

type amount struct{ N int }

type delay struct{ After time.Duration }

var (
	tallies  = checkpoint.NewFamily("tally")
	tallying = object.NewSubprotocol("tallying")
	raise    = object.Achieve[amount, sum](tallying, "raise")
	// raiseLater sets an alarm that raises the tally by 1.
	raiseLater = object.Achieve[delay, sum](tallying, "raise-later")
	ring       = object.Achieve[struct{}, struct{}](tallying, "ring")
	// hold keeps the object busy until the test lets it go, and then calls the counter named witness.
	hold = object.Achieve[struct{}, sum](tallying, "hold")
)

// A tallyWorld has members that host the family of tallies, and sees what their objects do.
type tallyWorld struct {
	*world
	activations, alarms atomic.Int64
	holding, letGo      chan struct{}
	called              chan error // This has the outcome of each call by hold.
}

func newTallyWorld(t *testing.T) *tallyWorld {
	t.Parallel()
	return &tallyWorld{world: newWorld(t, 1), holding: make(chan struct{}), letGo: make(chan struct{}), called: make(chan error, 1)}
}

func tallyNow(ctx context.Context, c *counter) sum {
	return sum{c.Value, object.Self(ctx).Executable().Name()}
}

// host keeps the tallies in a data directory, or in JetStream if dir is empty.
func (w *tallyWorld) host(name, dir string) *bond.Server {
	w.Helper()
	kind := is.Must(object.NewKind("tally",
		object.Handle(raise, func(c *counter, ctx context.Context, a amount) (sum, error) {
			c.Value += a.N
			return tallyNow(ctx, c), nil
		}),
		object.Handle(ring, func(c *counter, _ context.Context, none struct{}) (struct{}, error) {
			c.Value++
			w.alarms.Add(1)
			return none, nil
		}),
		object.Handle(raiseLater, func(c *counter, ctx context.Context, d delay) (sum, error) {
			return tallyNow(ctx, c), checkpoint.SetAlarm(ctx, "later", d.After, ring, struct{}{})
		}),
		object.Handle(hold, func(c *counter, ctx context.Context, _ struct{}) (sum, error) {
			witness, err := object.Self(ctx).Executable().Find(ctx, "witness")
			w.holding <- struct{}{}
			<-w.letGo
			if err == nil {
				_, err = add.Call(ctx, witness, struct{ N int }{1})
			}
			w.called <- err
			c.Value++
			return tallyNow(ctx, c), nil
		})))
	activate := func(*counter, context.Context, string) error {
		w.activations.Add(1)
		return nil
	}
	return w.member(name, listening, func(c *bond.Config) {
		c.Cluster.Store = dir == ""
		c.Store.Dir = dir
		c.Store.Kinds = []checkpoint.Kind{checkpoint.Of[counter]{Kind: kind, Durable: true, Family: tallies, Activate: activate}}
	})
}

func raiseAt(s *bond.Server, id any, n int) (sum, error) {
	return raise.Call(ctx, tallies.Get(s.Executable, fmt.Sprint(id)), amount{n})
}

// onBothStores gives f what makes a member's data directory, which is none the first time.
func onBothStores(t *testing.T, f func(w *tallyWorld, dir func() string)) {
	t.Parallel()
	t.Run("JetStream", func(t *testing.T) { f(newTallyWorld(t), func() string { return "" }) })
	t.Run("disk", func(t *testing.T) { f(newTallyWorld(t), t.TempDir) })
}

func (w *tallyWorld) checkSpread(shares map[string]int, total int, names ...string) {
	w.Helper()
	for _, name := range names {
		if shares[name] < total/len(names)/2 {
			w.Fatalf("%s has too few: %v", name, shares)
		}
	}
}

func TestRacingCallersMakeOneObjectEachAndANewHostTakesAShare(t *testing.T) {
	onBothStores(t, func(w *tallyWorld, dir func() string) {
		const count = 60
		members := []*bond.Server{w.host("alpha", dir()), w.host("beta", dir()), w.member("client")}
		var callers sync.WaitGroup
		for id := range count {
			for _, at := range members {
				callers.Go(func() { is.OK(w, is.Err(raiseAt(at, id, 1))) })
			}
		}
		callers.Wait()
		is.Equal(w, w.activations.Load(), count)

		gamma := w.host("gamma", dir())
		old, fresh := map[string]int{}, map[string]int{}
		for id := range count {
			s := is.Must(raiseAt(gamma, id, 0))
			is.Equal(w, s.Value, len(members))
			old[s.At]++
			fresh[is.Must(raiseAt(members[2], count+id, 1)).At]++
		}
		is.Equal(w, old["gamma"], 0)
		w.checkSpread(old, count, "alpha", "beta")
		w.checkSpread(fresh, count, "alpha", "beta", "gamma")
	})
}

func TestAnyoneReachesAFamilyUnderAnySpelling(t *testing.T) {
	onBothStores(t, func(w *tallyWorld, dir func() string) {
		w.host("alpha", dir())
		relay := w.member("relay", listening)
		is.Mentions(w, request(w.plain(), "bond.default.ask.tally=2fann", "(achieve :content (raise :n 1))"), ":value 1")
		agent := w.agent(relay, "")
		agent.Send("(achieve :receiver TALLY/%61NN :reply-with a :content (raise :n 1))")
		is.Mentions(w, agent.Receive().String(), ":value 2")
		guest, _ := w.guest(cluster.Config{URL: w.url})
		is.Equal(w, is.Must(raise.Call(ctx, tallies.Get(guest, "ann"), amount{1})).Value, 3)
		is.Equal(w, is.Must(raise.Call(ctx, tallies.Get(guest, "Ann"), amount{1})).Value, 1)

		is.Must(relay.Add("tally/Old%", counterKind, &counter{Value: 9}))
		is.OK(w, relay.Directory.Sync(ctx))
		is.Equal(w, is.Must(plusAt(w.member("client"), "tally/Old%", 0)), sum{9, "relay"})

		longest := strings.Repeat("É", 100)
		is.Must(raiseAt(relay, longest, 1))
		is.Equal(w, is.Must(raiseAt(relay, longest, 1)).Value, 2)

		is.Failure(w, is.Err(relay.Find(ctx, "tally/"+strings.Repeat("x", 201))), object.ErrBadArgument, "the limit is 200")
		is.Failure(w, is.Err(relay.Find(ctx, "tally/%zz")), object.ErrBadArgument, "hexadecimal")
		is.Failure(w, is.Err(relay.Find(ctx, "other/ann")), object.ErrUnknownReceiver)
		query := directory.Query{Name: "tally/bob", Existing: true}
		is.Failure(w, is.Err(directory.Find.Call(ctx, relay.Local(directory.Name), query)), object.ErrSorry)
	})
}

func TestATallyThatWasOnlyReadHasNoRecord(t *testing.T) {
	w := newTallyWorld(t)
	alpha, beta := w.host("alpha", ""), w.host("beta", "")
	for id := range 10 {
		is.Equal(t, is.Must(raiseAt(beta, id, 0)).Value, 0)
	}
	is.OK(t, alpha.Close())
	for id := range 10 {
		is.Equal(t, is.Must(raiseAt(beta, id, 0)), sum{0, "beta"})
	}
	is.Equal(t, len(w.objectKeys("*")), 0)
}

func TestATallyInADataDirectoryIsNeverMadeAnew(t *testing.T) {
	w := newTallyWorld(t)
	dir := t.TempDir()
	alpha := w.host("alpha", dir)
	is.Must(raiseAt(alpha, "ann", 5))
	beta := w.host("beta", t.TempDir())
	is.OK(t, alpha.Close())
	is.Failure(t, is.Err(raiseAt(beta, "ann", 1)), object.ErrUnreachable, "alpha")
	is.Failure(t, is.Err(beta.Find(ctx, "tally/%61nn")), object.ErrUnreachable, "alpha")
	is.Equal(t, is.Must(raiseAt(beta, "bob", 1)), sum{1, "beta"})
	w.host("alpha", dir)
	is.Equal(t, is.Must(raiseAt(beta, "ann", 1)), sum{6, "alpha"})
}

func TestAHostThatClosesHandsOverAtOnceAndActivatesNothing(t *testing.T) {
	const count = 40
	w := newTallyWorld(t)
	w.lease = time.Hour
	alpha := w.host("alpha", "")
	for id := range count {
		is.Must(raiseAt(alpha, id, 1))
	}
	beta := w.host("beta", "")
	w.host("gamma", "")
	is.OK(t, alpha.Close())
	is.Eventually(t, "the names are free", func() bool {
		return !strings.Contains(w.namesHeld(), "alpha")
	})
	is.Equal(t, w.activations.Load(), count)
	shares := map[string]int{}
	for id := range count {
		s := is.Must(raiseAt(beta, id, 1))
		is.Equal(t, s.Value, 2)
		shares[s.At]++
	}
	w.checkSpread(shares, count, "beta", "gamma")
}

// namesHeld returns all that the bucket of names holds.
func (w *world) namesHeld() string {
	nc := w.plain()
	defer nc.Close()
	bucket := is.Must(is.Must(nc.JetStream()).KeyValue("bond_default_names"))
	var text strings.Builder
	for _, key := range is.Must(bucket.Keys()) {
		if entry, err := bucket.Get(key); err == nil {
			text.Write(entry.Value())
		}
	}
	return text.String()
}

func TestACallDuringAHandOverWaitsForTheOldHandler(t *testing.T) {
	w := newTallyWorld(t)
	w.lease = time.Hour
	alpha := w.host("alpha", "")
	client := w.member("client", withCounter("witness"))
	var work sync.WaitGroup
	work.Go(func() { is.OK(t, is.Err(hold.Call(ctx, tallies.Get(client.Executable, "ann"), struct{}{}))) })
	<-w.holding
	beta := w.host("beta", "")
	work.Go(func() { is.OK(t, alpha.Close()) })
	nc := w.plain()
	is.Eventually(t, "alpha is closing", func() bool {
		_, err := nc.Request("bond.default.at.alpha.resident", []byte("(ask-one :content (status))"), time.Second)
		return err != nil
	})
	work.Go(func() { is.Equal(t, is.Must(raiseAt(beta, "ann", 1)), sum{2, "beta"}) })
	is.Equal(t, is.Must(raiseAt(beta, "bob", 1)).At, "beta")
	close(w.letGo)
	work.Wait()
}

func TestKeyedCallsTakeEffectOnceThroughHandOvers(t *testing.T) {
	const callers = 8
	w := newTallyWorld(t)
	client := w.member("client")
	host := w.host("host0", "")
	var calls atomic.Int64
	var done atomic.Bool
	var work sync.WaitGroup
	for id := range callers {
		work.Go(func() {
			tally := tallies.Get(client.Executable, fmt.Sprint(id))
			for n := 1; !done.Load(); n++ {
				keyed, cancel := context.WithTimeout(object.WithKey(ctx, fmt.Sprint(n)), time.Minute)
				s, err := raise.Call(keyed, tally, amount{1})
				cancel()
				if err != nil || s.Value != n {
					t.Errorf("call %d of %d gave %v, %v", n, id, s, err)
					return
				}
				calls.Add(1)
			}
		})
	}
	for turn := 1; turn <= 3; turn++ {
		next := w.host(fmt.Sprint("host", turn), "")
		is.OK(t, host.Close())
		host = next
		goal := calls.Load() + 10*callers
		is.Eventually(t, "calls go on", func() bool { return t.Failed() || calls.Load() > goal })
	}
	done.Store(true)
	work.Wait()
	is.Equal(t, is.Must(raise.Call(object.WithKey(ctx, "1"), tallies.Get(client.Executable, "0"), amount{1})).Value, 1)
}

func TestAlarmsFollowATakeOverAndRingOnce(t *testing.T) {
	const count = 30
	t.Parallel()
	for _, end := range []string{"closed", "dead", "all closed"} {
		t.Run(end, func(t *testing.T) {
			w := newTallyWorld(t)
			w.lease = shortLease
			alpha := w.host("alpha", "")
			for id := range count {
				is.Must(raiseLater.Call(ctx, tallies.Get(alpha.Executable, fmt.Sprint(id)), delay{3 * time.Second}))
			}
			if end == "all closed" {
				is.OK(t, alpha.Close())
			}
			beta := w.host("beta", "")
			w.host("gamma", "")
			if end == "dead" {
				w.cables["alpha"].Pull()
				objecttest.NewNetwork(t, 1).Kill(alpha.Executable) // An alarm may be ringing, which it could never save.
			} else {
				is.OK(t, alpha.Close())
			}
			is.Eventually(t, "the wakes are served", func() bool { return len(w.objectKeys("wake.>")) == 0 })
			is.Equal(t, w.alarms.Load() >= count, true)
			for id := range count {
				var s sum
				is.Eventually(t, "the tally answers", func() bool {
					var err error
					s, err = raiseAt(beta, id, 0)
					return err == nil
				})
				is.Equal(t, s.Value, 1)
			}
		})
	}
}

func TestAHandlerThatHasBeenTakenOverCannotSend(t *testing.T) {
	w := newTallyWorld(t)
	w.lease = shortLease
	alpha := w.host("alpha", "")
	client := w.member("client", withCounter("witness"))
	is.Must(raiseAt(alpha, "ann", 1))
	var work sync.WaitGroup
	work.Go(func() {
		is.Equal(t, is.Err(hold.Call(ctx, tallies.Get(alpha.Executable, "ann"), struct{}{})) != nil, true)
	})
	<-w.holding
	beta := w.host("beta", "")
	w.cables["alpha"].Pull()
	is.Eventually(t, "beta has the tally", func() bool { return is.Err(raiseAt(beta, "ann", 0)) == nil })
	w.cables["alpha"].Plug()
	w.awaitHealth(alpha)
	close(w.letGo)
	is.Equal(t, <-w.called != nil, true)
	work.Wait()
	is.Equal(t, is.Must(plusAt(client, "witness", 0)).Value, 0)
	is.Equal(t, is.Must(raiseAt(alpha, "ann", 0)), sum{1, "beta"})
}

func TestABlankTallyGivesWayAfterItsHostWasCutOff(t *testing.T) {
	w := newTallyWorld(t)
	w.lease = shortLease
	alpha := w.host("alpha", "")
	is.Must(raiseAt(alpha, "ann", 0))
	beta := w.host("beta", "")
	w.cables["alpha"].Pull()
	is.Eventually(t, "beta has the tally", func() bool { return is.Err(raiseAt(beta, "ann", 0)) == nil })
	w.cables["alpha"].Plug()
	w.awaitHealth(alpha)
	is.Equal(t, alpha.Local("tally/ann@alpha") == nil, true)
	is.Equal(t, is.Must(raiseAt(alpha, "ann", 1)), sum{1, "beta"})
}

func TestALossNeitherMakesATallyAnewNorRepeatsACallNorDropsAnAlarm(t *testing.T) {
	w := newTallyWorld(t)
	w.lease = shortLease
	alpha := w.host("alpha", "")
	ann := tallies.Get(alpha.Executable, "ann")
	is.Must(raise.Call(object.WithKey(ctx, "first"), ann, amount{5}))
	is.Must(raiseAt(alpha, "ann", 1)) // The key is no longer in the record.
	is.Must(raiseLater.Call(ctx, ann, delay{time.Hour}))
	wakes := fmt.Sprint(w.objectKeys("wake.>"))
	w.emptyJetStream()
	w.awaitProblem(alpha, "accept-loss")
	is.Eventually(t, "a new id is refused", func() bool {
		_, err := raiseAt(alpha, "bob", 1)
		is.Equal(t, err != nil, true)
		return errors.Is(err, cluster.ErrDataLost)
	})
	is.Eventually(t, "the wake is back", func() bool { return fmt.Sprint(w.objectKeys("wake.>")) == wakes })
	brief, cancel := context.WithTimeout(object.WithKey(ctx, "first"), time.Second)
	defer cancel()
	is.Equal(t, is.Err(raise.Call(brief, ann, amount{5})) != nil, true)
	is.Equal(t, is.Must(raiseAt(alpha, "ann", 0)).Value, 6)
}
