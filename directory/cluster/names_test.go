package cluster_test

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// stores are the two places where a member can keep objects. Each call makes a new one.
var stores = map[string]func(*testing.T) func(*bond.Config){
	"disk":      func(t *testing.T) func(*bond.Config) { return onDisk(t.TempDir()) },
	"jetstream": func(*testing.T) func(*bond.Config) { return storing },
}

func oneActive(c *bond.Config) { c.Store.Active = 1 }

// kindless leaves a member unable to take a counter over.
func kindless(c *bond.Config) {
	c.Store.Kinds = nil
	c.Creatable = nil
}

func create(s *bond.Server, name string) error {
	return is.Err(s.Store.Add(ctx, name, checkpoint.Record, nil))
}

// fill makes counters in a data directory while its executable is in no cluster.
func fill(t *testing.T, dir string, value int, names ...string) {
	var config bond.Config
	config.Logger = slog.New(slog.DiscardHandler)
	onDisk(dir)(&config)
	s := is.Must(bond.Start(config))
	var adding sync.WaitGroup
	for _, name := range names {
		adding.Go(func() { is.OK(t, is.Err(s.Store.Add(ctx, name, "counter", &counter{Value: value}))) })
	}
	adding.Wait()
	is.OK(t, s.Close())
}

func clashes(s *bond.Server) string {
	return fmt.Sprint(is.Must(directory.Clashes.Call(ctx, s.Local(directory.Name), directory.ClashListing{})))
}

func release(s *bond.Server, args directory.ReleaseArgs) (int, error) {
	return directory.Release.Call(ctx, s.Local(directory.Name), args)
}

func (w *world) isReserved(name string) bool {
	return !errors.Is(is.Err(w.bucket("names").Get(ctx, "stored."+name)), jetstream.ErrKeyNotFound)
}

func TestAStoredObjectKeepsItsNameWhileItsExecutableIsDown(t *testing.T) {
	t.Parallel()
	for place, newStore := range stores {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, 1)
			w.lease = shortLease
			store := newStore(t)
			alpha := w.member("alpha", store, oneActive)
			others := []*bond.Server{w.member("memory"), w.member("disk", onDisk(t.TempDir())), w.member("jetstream", storing, kindless)}
			is.Must(alpha.Store.Add(ctx, "idle", "counter", &counter{Value: 1}))
			is.Must(alpha.Store.Add(ctx, "busy", "counter", &counter{Value: 2}))
			areTaken := func() {
				for _, s := range others {
					is.Failure(t, create(s, "Idle"), object.ErrNameTaken, "alpha")
					is.Failure(t, create(s, "busy"), object.ErrNameTaken, "alpha")
				}
			}
			areDown := func() {
				for _, name := range []string{"idle", "busy", "idle@alpha"} {
					is.Failure(t, is.Err(plusAt(others[0], name, 0)), object.ErrUnreachable, "alpha")
				}
				is.Mentions(t, request(w.plain(), "bond.default.ask.idle", "(ask-one :content (get value))"), ":code unreachable")
				areTaken()
			}
			areTaken()
			is.OK(t, alpha.Close())
			areDown()
			is.Failure(t, is.Err(others[0].Find(ctx, "other")), object.ErrUnknownReceiver)
			is.Failure(t, is.Err(others[0].Find(ctx, "other@alpha")), object.ErrUnknownReceiver)

			is.Must(others[0].Add("idle", counterKind, &counter{})) // nor does an object in memory get the name
			is.OK(t, others[0].Directory.Sync(ctx))
			is.Failure(t, is.Err(plusAt(others[1], "idle", 0)), object.ErrUnreachable)
			others[0].Object("idle").Remove()

			alpha = w.member("alpha", store)
			is.Equal(t, is.Must(plusAt(others[1], "idle@alpha", 0)), sum{1, "alpha"})
			is.Equal(t, is.Must(plusAt(others[1], "busy", 0)), sum{2, "alpha"})
			w.cables["alpha"].Pull()
			is.Failure(t, create(alpha, "new"), object.ErrUnreachable)
			w.awaitEndOfLease("alpha")
			areDown()

			w.cables["alpha"].Plug()
			is.Eventually(t, "alpha is back", func() bool { return is.Err(plusAt(others[1], "idle", 0)) == nil })
			is.OK(t, alpha.Store.Remove("idle"))
			is.OK(t, alpha.Close())
			is.Failure(t, is.Err(others[1].Find(ctx, "idle")), object.ErrUnknownReceiver)
			is.OK(t, create(others[1], "idle"))
			is.OK(t, create(others[1], "new"))
		})
	}
}

func TestOfManyWhoCreateAtOnceOneSucceeds(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	all := []*bond.Server{
		w.member("d1", onDisk(t.TempDir()), oneActive), w.member("d2", onDisk(t.TempDir()), oneActive),
		w.member("j1", storing, oneActive), w.member("j2", storing, oneActive), w.member("m1"), w.member("m2"),
	}
	for n := range 60 {
		outcomes := make(chan error)
		for i := range all {
			go func() { outcomes <- create(all[(n+i)%len(all)], fmt.Sprint("c", n)) }()
		}
		made := 0
		for range all {
			if err := <-outcomes; err == nil {
				made++
			} else {
				is.Failure(t, err, object.ErrNameTaken)
			}
		}
		is.Equal(t, made, 1)
		is.Must(all[n%len(all)].Find(ctx, fmt.Sprint("c", n)))
	}
	is.Equal(t, clashes(all[0]), "[]")
}

func TestTheFirstOfTwoStoresKeepsAName(t *testing.T) {
	t.Parallel()
	for _, places := range [][2]string{{"disk", "disk"}, {"jetstream", "disk"}, {"disk", "jetstream"}} {
		t.Run(places[0]+"-"+places[1], func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, 1)
			w.lease = shortLease
			first, second := stores[places[0]](t), stores[places[1]](t)
			client := w.member("client")
			alpha := w.member("alpha", first)
			is.Must(alpha.Store.Add(ctx, "account", "counter", &counter{Value: 100}))
			beta := w.member("beta", second, func(c *bond.Config) { c.Objects = []bond.Object{{Name: "account", Kind: "counter"}} })
			is.OK(t, beta.Directory.Sync(ctx))
			is.Equal(t, is.Must(plusAt(beta, "account", 0)), sum{100, "alpha"})
			is.Equal(t, is.Must(plusAt(client, "account@beta", 1)), sum{1, "beta"})
			is.Equal(t, clashes(client), "[{account alpha [beta]}]")

			w.cables["alpha"].Pull()
			w.awaitEndOfLease("alpha")
			is.OK(t, beta.Close())
			is.Failure(t, is.Err(client.Find(ctx, "account@beta")), object.ErrUnreachable)
			beta = w.member("beta", second)
			is.Equal(t, is.Must(plusAt(client, "account@beta", 1)), sum{2, "beta"})
			is.OK(t, beta.Directory.Sync(ctx))
			for _, s := range []*bond.Server{beta, client} {
				is.Failure(t, is.Err(plusAt(s, "account", 0)), object.ErrUnreachable, "alpha")
			}
			is.Equal(t, clashes(client), "[{account alpha [beta]}]")

			w.cables["alpha"].Plug()
			is.Eventually(t, "alpha is back", func() bool { return is.Err(plusAt(client, "account", 0)) == nil })
			is.Equal(t, is.Must(plusAt(beta, "account", 0)), sum{100, "alpha"})

			is.OK(t, beta.Close()) // it gets the name although it is down
			is.OK(t, alpha.Store.Remove("account"))
			is.Failure(t, create(client, "account"), object.ErrNameTaken)
			is.Equal(t, clashes(client), "[]")
			is.OK(t, alpha.Close())
			w.member("beta", second)
			is.Equal(t, is.Must(plusAt(client, "account", 0)), sum{2, "beta"})
		})
	}
}

func TestAnOperatorReleasesTheNamesOfAnExecutableThatIsGone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	dirA, dirB := t.TempDir(), t.TempDir()
	fill(t, dirA, 1, "shared", "own")
	fill(t, dirB, 2, "shared")
	alpha := w.member("alpha", onDisk(dirA))
	is.OK(t, alpha.Directory.Sync(ctx))
	beta := w.member("beta", onDisk(dirB))
	is.OK(t, beta.Directory.Sync(ctx))
	gone := directory.ReleaseArgs{Executable: "Alpha"}
	is.Failure(t, is.Err(release(beta, gone)), object.ErrDenied, "is up")
	is.OK(t, alpha.Close())

	bare := w.member("alpha") // started without its data, by mistake
	is.Failure(t, is.Err(beta.Find(ctx, "own")), object.ErrUnreachable, "without")
	is.Failure(t, create(bare, "own"), object.ErrNameTaken)
	is.OK(t, bare.Close())

	is.Equal(t, is.Must(release(beta, gone)), 2)
	is.Failure(t, is.Err(release(beta, gone)), object.ErrSorry)
	is.Equal(t, is.Must(plusAt(beta, "shared", 0)), sum{2, "beta"})
	is.Failure(t, is.Err(beta.Find(ctx, "own")), object.ErrUnknownReceiver)
	is.Equal(t, clashes(beta), "[]")
	is.Must(beta.Store.Add(ctx, "own", "counter", &counter{Value: 2}))

	alpha = w.member("alpha", onDisk(dirA))
	is.OK(t, alpha.Directory.Sync(ctx))
	is.Equal(t, is.Must(plusAt(alpha, "own", 0)), sum{2, "beta"})
	is.Equal(t, clashes(beta), "[{own beta [alpha]} {shared beta [alpha]}]")
	is.OK(t, alpha.Store.Remove("own"))
	is.Equal(t, clashes(beta), "[{shared beta [alpha]}]")
	is.OK(t, alpha.Close())
	is.Equal(t, is.Must(release(beta, gone)), 1)
	is.Equal(t, clashes(beta), "[]")
}

func TestANameFollowsItsObjectBetweenDataDirectories(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	dirA := t.TempDir()
	places := []*bond.Server{w.member("alpha", onDisk(dirA)), w.member("beta", onDisk(t.TempDir()))}
	client := w.member("client")
	is.Must(places[0].Store.Add(ctx, "counter", "counter", nil))
	for move := range 5 {
		from, to := places[move%2], places[1-move%2]
		is.OK(t, from.Store.Move(ctx, "counter", to.Name()))
		is.Equal(t, is.Must(plusAt(client, "counter", 1)), sum{move + 1, to.Name()})
	}
	is.OK(t, places[0].Close())
	is.Equal(t, is.Must(plusAt(client, "counter", 0)), sum{5, "beta"})
	is.OK(t, places[1].Close())
	is.OK(t, w.member("alpha", onDisk(dirA)).Directory.Sync(ctx))
	is.Failure(t, is.Err(plusAt(client, "counter", 0)), object.ErrUnreachable, "beta")
	is.Failure(t, create(client, "counter"), object.ErrNameTaken, "beta")
	is.Equal(t, clashes(client), "[]")
}

// A crash between reserving and writing, or between destroying and releasing, leaves a
// reservation without an object.
func TestAReservationWithoutAnObjectIsGivenUp(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	beta := w.member("beta")
	strand := func(name string) {
		is.Must(w.bucket("names").PutString(ctx, "stored."+name, "(:name "+name+" :executable alpha :format 1)"))
	}
	strand("unasked")
	is.Failure(t, is.Err(beta.Find(ctx, "unasked")), object.ErrUnreachable, "alpha")
	w.member("alpha", onDisk(t.TempDir()))
	is.Eventually(t, "alpha gives the name up", func() bool { return !w.isReserved("unasked") })

	strand("sought")
	is.Failure(t, is.Err(beta.Find(ctx, "sought")), object.ErrUnknownReceiver)
	is.Equal(t, w.isReserved("sought"), false)
	strand("wanted")
	is.OK(t, create(beta, "wanted"))
}

func TestADamagedReservationIsReportedUntilItsStoreMendsIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	dir := t.TempDir()
	beta := w.member("beta")
	fill(t, dir, 7, "counter")
	is.Must(w.bucket("names").PutString(ctx, "stored.counter", "(:name cou"))
	is.Failure(t, is.Err(beta.Find(ctx, "counter")), checkpoint.ErrDamaged)
	is.Failure(t, create(beta, "counter"), object.ErrNameTaken)
	is.OK(t, w.member("alpha", onDisk(dir)).Directory.Sync(ctx))
	is.Equal(t, is.Must(plusAt(beta, "counter", 0)), sum{7, "alpha"})
}

func TestALargeStoreIsRightBeforeAllItsNamesAreReserved(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	dir := t.TempDir()
	names := []string{"y-own", "z-lost"} // which are the last to have their turn
	for n := range 5000 {
		names = append(names, fmt.Sprint("c", n))
	}
	fill(t, dir, 1, names...)
	beta := w.member("beta", onDisk(t.TempDir()))
	is.Must(beta.Store.Add(ctx, "z-lost", "counter", &counter{Value: 2}))

	alpha := w.member("alpha", onDisk(dir))
	is.OK(t, alpha.Directory.Sync(ctx))
	is.Must(directory.Executables.Call(ctx, beta.Local(directory.Name), struct{}{}))
	is.Mentions(t, request(w.plain(), "bond.default.at.alpha.z-lost", "(ask-one :content (get value))"), "(value 2)")
	is.Failure(t, create(beta, "y-own"), object.ErrNameTaken, "alpha")
	is.Eventually(t, "all are reserved", func() bool { return w.isReserved("c999") })
	is.OK(t, alpha.Close())
	is.Failure(t, is.Err(beta.Find(ctx, "c2500")), object.ErrUnreachable)

	// The first thing that its own program asks for is not its own copy.
	w.member("alpha", onDisk(dir), func(c *bond.Config) {
		c.Setup = func(s *bond.Server) error {
			is.Equal(t, is.Must(plusAt(s, "z-lost", 0)), sum{2, "beta"})
			return nil
		}
	})
}

func TestASearchSaysWhenItCannotTell(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.lease = shortLease
	alpha := w.member("alpha")
	is.Must(w.member("beta").Add("hidden", is.Must(object.NewKind("hidden", object.Unlisted())), nil))
	w.cables["beta"].Pull()
	is.Failure(t, is.Err(alpha.Find(ctx, "hidden")), object.ErrUnreachable, "beta")
	w.awaitEndOfLease("beta")
	// If alpha has been late with a renewal of its own, it gives beta a period of grace.
	is.Eventually(t, "beta counts as dead", func() bool {
		return errors.Is(is.Err(alpha.Find(ctx, "hidden")), object.ErrUnknownReceiver)
	})
}

func TestAClientOfAnyMemberFindsWhatAnAgentReachesThere(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	alpha := w.member("alpha", listening)
	beta := w.member("beta", onDisk(t.TempDir()))
	is.Must(beta.Store.Add(ctx, "counter", "counter", &counter{Value: 7}))
	overNATS, _ := w.guest(cluster.Config{URL: w.url})
	overTCP := is.Must(object.Start(object.Config{Connect: alpha.URLs()[:1]}))
	defer overTCP.Close()
	clients := []*object.Executable{overNATS, overTCP}
	for _, client := range clients {
		for _, name := range []string{"counter", "counter@beta"} {
			is.Equal(t, is.Must(plus(is.Must(client.Find(ctx, name)), 0)), sum{7, "beta"})
		}
		is.Must(client.Find(ctx, "resident@beta"))
		is.Failure(t, is.Err(client.Find(ctx, "other")), object.ErrUnknownReceiver)
	}
	is.OK(t, beta.Close())
	is.Failure(t, is.Err(overTCP.Find(ctx, "counter")), object.ErrUnreachable, "beta")
	is.Eventually(t, "it is connected to alpha", func() bool { return is.Err(overNATS.Find(ctx, "resident@alpha")) == nil })
	is.Failure(t, is.Err(overNATS.Find(ctx, "counter")), object.ErrUnreachable, "beta")
}
