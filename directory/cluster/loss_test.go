package cluster_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// whileStopped stops the only server, calls f with its data directory, and starts it again.
func (w *world) whileStopped(f func(dir string)) {
	options := &server.Options{JetStream: true, NoLog: true, NoSigs: true, Host: "127.0.0.1"}
	options.Port = w.servers[0].Addr().(*net.TCPAddr).Port
	options.StoreDir = filepath.Dir(w.servers[0].StoreDir())
	w.servers.Stop()
	f(options.StoreDir)
	is.Eventually(w, "the server has its port again", func() bool {
		w.servers[0] = is.Must(server.NewServer(options.Clone()))
		w.servers[0].Start()
		if w.servers[0].Addr() != nil || w.servers[0].ReadyForConnections(2*time.Second) {
			return true
		}
		w.servers.Stop()
		return false
	})
}

func (w *world) emptyJetStream() {
	w.whileStopped(func(dir string) { is.OK(w, os.RemoveAll(dir)) })
}

// backUpJetStream returns what restores the backup.
func (w *world) backUpJetStream() (restore func()) {
	backup := w.TempDir()
	w.whileStopped(func(dir string) { is.OK(w, os.CopyFS(backup, os.DirFS(dir))) })
	return func() {
		w.whileStopped(func(dir string) {
			is.OK(w, os.RemoveAll(dir))
			is.OK(w, os.CopyFS(dir, os.DirFS(backup)))
		})
	}
}

func problemsOf(s *bond.Server) string {
	return strings.Join(is.Must(object.AskStatus.Call(ctx, s.Local("resident"), struct{}{})).Problems, "; ")
}

func (w *world) awaitProblem(s *bond.Server, words string) {
	w.Helper()
	is.Eventually(w, s.Name()+" reports "+words, func() bool { return strings.Contains(problemsOf(s), words) })
}

func (w *world) awaitHealth(members ...*bond.Server) {
	w.Helper()
	for _, s := range members {
		is.Eventually(w, s.Name()+" is well", func() bool { return problemsOf(s) == "" && s.Directory.Sync(ctx) == nil })
	}
}

// awaitCounter returns the first value that a counter answers with.
func (w *world) awaitCounter(at *bond.Server, name string) (s sum) {
	w.Helper()
	is.Eventually(w, name+" answers", func() bool {
		var err error
		s, err = plusAt(at, name, 0)
		return err == nil
	})
	return s
}

// awaitFailure fails the test if the counter answers first.
func (w *world) awaitFailure(at *bond.Server, name string, code object.Code) {
	w.Helper()
	is.Eventually(w, fmt.Sprint(name, " fails with ", code), func() bool {
		s, err := plusAt(at, name, 0)
		if err == nil {
			w.Fatalf("%s answers with %v", name, s)
		}
		return errors.Is(err, code)
	})
}

func acceptLoss(at *bond.Server) (string, error) {
	return cluster.AcceptLoss.Call(ctx, at.Local(cluster.Name), struct{}{})
}

func configured(name string) func(*bond.Config) {
	return func(c *bond.Config) { c.Objects = []bond.Object{{Name: name, Kind: "counter"}} }
}

func TestMembersWithoutStoredObjectsRecoverFromAnEmptyJetStream(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.lease = shortLease
	alpha := w.member("alpha", withCounter("counter"), onDisk(t.TempDir()))
	beta := w.member("beta", withCounter("counter"))
	is.Must(alpha.Store.Add(ctx, "account", "counter", nil))
	w.cables["alpha"].Pull()
	w.emptyJetStream()
	is.Eventually(t, "beta has made the buckets", func() bool { return w.hasKey("names", "member.*") })
	w.awaitHealth(beta)
	w.cables["alpha"].Plug()
	w.awaitHealth(alpha)
	is.Eventually(t, "the reservation is back", func() bool { return w.hasKey("names", "stored.account") })
	is.Equal(t, w.awaitCounter(beta, "counter").At, "alpha") // although beta was back first
	is.Must(alpha.Store.Add(ctx, "another", "counter", nil))
	is.Failure(t, is.Err(acceptLoss(beta)), object.ErrSorry)
}

func (w *world) hasKey(part, key string) bool {
	nc := w.plain()
	defer nc.Close()
	stream, err := is.Must(jetstream.New(nc)).Stream(ctx, "KV_bond_default_"+part)
	return err == nil && is.Err(stream.GetLastMsgForSubject(ctx, "$KV.bond_default_"+part+"."+key)) == nil
}

func TestALostObjectIsNotMadeAnewUntilTheLossIsAccepted(t *testing.T) {
	t.Parallel()
	const stream = "KV_bond_default_objects"
	for how, lose := range map[string]func(*world){
		"empty":   (*world).emptyJetStream,
		"deleted": func(w *world) { is.OK(w, is.Must(jetstream.New(w.plain())).DeleteStream(ctx, stream)) },
		"purged":  func(w *world) { is.OK(w, is.Must(is.Must(jetstream.New(w.plain())).Stream(ctx, stream)).Purge(ctx)) },
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, 1)
			w.lease = shortLease
			gone := w.member("gone", storing)
			is.Must(gone.Store.Add(ctx, "lost", "counter", &counter{Value: 5}))
			is.OK(t, gone.Store.Remove(is.Must(gone.Store.Add(ctx, "spare", "counter", nil)).Name()))
			is.OK(t, gone.Close())
			alpha := w.member("alpha", onlyOtherKinds)
			plain := w.member("plain")

			lose(w)
			w.awaitProblem(alpha, "accept-loss")
			w.awaitProblem(plain, "accept-loss")
			late := w.member("late", storing, configured("lost"))
			is.Mentions(t, problemsOf(late), "emptied")
			w.awaitFailure(plain, "lost", cluster.ErrDataLost)
			w.awaitFailure(late, "lost", cluster.ErrDataLost)
			is.Failure(t, is.Err(late.Store.Add(ctx, "lost", "counter", nil)), cluster.ErrDataLost, "accept-loss")

			// The loss outlasts every member that saw it.
			is.OK(t, errors.Join(alpha.Close(), plain.Close(), late.Close()))
			later := w.member("later", storing, configured("lost"))
			w.awaitFailure(later, "lost", cluster.ErrDataLost)
			is.Mentions(t, is.Must(acceptLoss(w.member("operator"))), "emptied")
			w.awaitHealth(later)
			is.Must(later.Store.Ensure(ctx, "lost", "counter", nil))
			is.Equal(t, w.awaitCounter(later, "lost"), sum{0, "later"})
			is.Failure(t, is.Err(acceptLoss(later)), object.ErrSorry)
		})
	}
}

// onlyOtherKinds has a member keep objects in JetStream, but take over no counter.
func onlyOtherKinds(c *bond.Config) { c.Cluster.Store = true }

func TestAMemberThatStartsNoticesAMissingBucket(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	is.OK(t, w.member("alpha", storing, configured("counter")).Close())
	is.OK(t, is.Must(jetstream.New(w.plain())).DeleteStream(ctx, "KV_bond_default_objects"))
	w.awaitFailure(w.member("alpha", storing, configured("counter")), "counter", cluster.ErrDataLost)
}

func TestARestoreServesNoOldStateUnnoticed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.lease = shortLease
	alpha := w.member("alpha", storing, func(c *bond.Config) { c.Store.Active = 2 })
	beta := w.member("beta", storing)
	for _, name := range []string{"active", "passive", "destroyed"} {
		is.Must(alpha.Store.Add(ctx, name, "counter", &counter{Value: 1}))
	}
	restore := w.backUpJetStream()
	w.awaitHealth(alpha, beta)
	is.Failure(t, is.Err(acceptLoss(alpha)), object.ErrSorry) // A restart is no loss.
	is.Must(plusAt(alpha, "active", 1))
	is.Must(plusAt(alpha, "passive", 1))
	is.OK(t, alpha.Store.Remove("destroyed"))
	is.Must(alpha.Store.Add(ctx, "young", "counter", &counter{Value: 3}))
	w.passivate(alpha, "passive")

	restore()
	is.Equal(t, w.awaitCounter(beta, "active"), sum{2, "alpha"})
	is.Equal(t, w.awaitCounter(beta, "young"), sum{3, "alpha"})
	w.awaitProblem(beta, "rolled back")
	w.awaitFailure(beta, "passive", cluster.ErrDataLost)
	w.awaitFailure(alpha, "destroyed", cluster.ErrDataLost)

	// What was in memory has been written again, so that another member can take it over.
	is.OK(t, alpha.Directory.Sync(ctx))
	is.OK(t, alpha.Close())
	is.Equal(t, w.awaitCounter(beta, "active"), sum{2, "beta"})
	is.Equal(t, w.awaitCounter(beta, "young"), sum{3, "beta"})
	is.Must(acceptLoss(beta))
	is.Equal(t, w.awaitCounter(beta, "passive").Value, 1)
}

// passivate needs a member that keeps few objects active.
func (w *world) passivate(s *bond.Server, name string) {
	o := s.Object(name)
	is.Eventually(w, name+" is passive", func() bool {
		for _, other := range []string{"active", "young"} {
			is.Must(plusAt(s, other, 0))
		}
		return !inside.Object(o).Keeper().Ready() && s.Directory.Sync(ctx) == nil
	})
}

func TestOthersWritesDoNotHideALoss(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.lease = shortLease
	alpha := w.member("alpha", storing, configured("counter"))
	is.Must(plusAt(alpha, "counter", 100))
	w.cables["alpha"].Pull()
	w.emptyJetStream()
	unaware := w.member("unaware", storing, configured("counter"))
	for range 20 {
		is.Must(plusAt(unaware, "counter", 1))
	}
	w.cables["alpha"].Plug()
	w.awaitProblem(unaware, "accept-loss")
	is.Eventually(t, "the counter is alpha's again", func() bool {
		s, _ := plusAt(unaware, "counter", 0)
		return s == sum{100, "alpha"}
	})
}

func TestTheLaterOfTwoRememberedStatesIsKept(t *testing.T) {
	t.Parallel()
	for _, order := range [][]string{{"alpha", "beta"}, {"beta", "alpha"}} {
		t.Run(order[0]+" first", func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, 1)
			w.lease = shortLease
			members := map[string]*bond.Server{"alpha": w.member("alpha", storing, configured("counter"))}
			members["beta"] = w.member("beta", storing)
			w.cables["alpha"].Pull()
			is.Eventually(t, "beta has the counter", func() bool { s, _ := plusAt(members["beta"], "counter", 0); return s.At == "beta" })
			is.Must(plusAt(members["beta"], "counter", 7))
			w.cables["beta"].Pull()
			w.emptyJetStream()
			for _, name := range order {
				w.cables[name].Plug()
				w.awaitProblem(members[name], "accept-loss")
				is.Eventually(t, name+" is back", func() bool { return members[name].Directory.Sync(ctx) == nil })
			}
			is.Eventually(t, "alpha gets beta's state", func() bool {
				s, _ := plusAt(members["alpha"], "counter", 0)
				return s == sum{7, "beta"}
			})
		})
	}
}

func TestOwnersHaveAWholeLeaseAfterAnOutage(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.lease = shortLease
	alpha := w.member("alpha", storing, configured("counter"))
	dead := w.member("dead", storing, configured("orphan"))
	beta := w.member("beta", storing)
	is.Must(plusAt(dead, "orphan", 3))
	w.cables["alpha"].Pull()
	w.cables["dead"].Pull()
	w.whileStopped(func(string) {
		w.awaitProblem(beta, "lease")
		time.Sleep(shortLease / 4) // The server's clock cannot be simulated.
	})
	returned := time.Now()
	w.awaitHealth(beta)
	newcomer := w.member("newcomer", storing, configured("counter"))
	for _, s := range []*bond.Server{beta, newcomer} {
		if err := is.Err(plusAt(s, "counter", 0)); time.Since(returned) < shortLease {
			is.Failure(t, err, object.ErrUnreachable)
		}
	}
	w.cables["alpha"].Plug()
	w.awaitHealth(alpha)
	if time.Since(returned) < shortLease {
		is.Equal(t, w.awaitCounter(beta, "counter").At, "alpha")
	}
	is.Equal(t, w.awaitCounter(beta, "orphan").Value, 3)
	is.Equal(t, time.Since(returned) > shortLease*9/10, true)
}

// The fixture has a counter at 7, in a bucket whose rollback has yet to be accepted. It must open in
// every release. Never rewrite it.
func TestALossOfFormat1Opens(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.restore("testdata/loss-1.json")
	beta := w.member("beta", storing)
	w.awaitFailure(beta, "counter", cluster.ErrDataLost)
	is.Equal(t, is.Must(acceptLoss(beta)), "alpha found the stored objects in JetStream rolled back at 2026-01-02T03:04:05Z")
	is.Equal(t, w.awaitCounter(beta, "counter"), sum{7, "beta"})

	w.putRecord("cluster.loss", `(:format 2 :number 2 :cause "new" :finder alpha :time "later")`)
	is.Failure(t, is.Err(beta.Store.Add(ctx, "new", "counter", nil)), checkpoint.ErrNewer)
}
