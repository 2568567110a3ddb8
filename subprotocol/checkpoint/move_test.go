package checkpoint_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

func node(t *testing.T, n *objecttest.Network, name string, config checkpoint.Config, connect ...string) host {
	exe := n.Start(object.Config{Name: name, Listen: []string{"tcp://" + name + ":1"}, Connect: connect, Hold: true})
	defer exe.Accept()
	return stored(t, exe, config)
}

// owns reports whether the object serves from h itself.
func (h host) owns(t *testing.T, name string) bool {
	o := h.Object(name)
	return o != nil && o.Do(t.Context(), nothing) == nil
}

func TestShadowsFollowAMoveAndLoseNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, n := t.Context(), objecttest.NewNetwork(t, 1)
		n.SetFaults(objecttest.Faults{MaxDelay: 3 * time.Millisecond})
		alpha := node(t, n, "alpha", journals(t.TempDir(), false))
		beta := node(t, n, "beta", journals(t.TempDir(), false), "alpha:1")
		local := is.Must(alpha.store.Add(ctx, "j", "journal", Journal{PIN: "1234"})).Shadow()
		is.Must(checkpoint.Checkpoint.Call(ctx, local, none))
		remote := is.Must(n.Start(object.Config{Name: "client", Connect: alpha.URLs()}).Find(ctx, "j"))
		watch := is.Must(object.Watch[string](ctx, remote, "text"))
		is.Equal(t, is.Must(watch.Next(ctx)), "")

		moved := make(chan error)
		go func() { moved <- alpha.store.Move(ctx, "j", "beta") }()
		for i := range 100 {
			is.OK(t, Append.Send(ctx, remote, Entry{N: i + 1}))
			time.Sleep(time.Millisecond)
		}
		is.OK(t, <-moved)
		is.Equal(t, []int{count(t, remote), count(t, local)}, []int{100, 100})
		is.Equal(t, []bool{alpha.owns(t, "j"), beta.owns(t, "j")}, []bool{false, true})
		is.Equal(t, beta.Object("j").State().(*Journal).PIN, "1234")
		is.Failure(t, is.Err(watch.Next(ctx)), object.ErrGap)
		is.Equal(t, is.Must(watch.Next(ctx)), "")
		is.Equal(t, count(t, is.Must(n.Start(object.Config{Name: "late", Connect: alpha.URLs()}).Find(ctx, "j"))), 100)

		is.OK(t, beta.store.Move(ctx, "j", "alpha"))
		is.Must(checkpoint.Restore.Call(ctx, remote, none))
		is.Equal(t, []int{count(t, remote), count(t, local)}, []int{0, 0})
		is.Equal(t, []bool{alpha.owns(t, "j"), beta.owns(t, "j")}, []bool{true, false})
	})
}

func TestTheDirectoryFindsPassiveAndMovedObjects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, n, config := t.Context(), objecttest.NewNetwork(t, 1), journals(t.TempDir(), true)
		alpha := node(t, n, "alpha", config)
		alpha.add(t, "j")
		is.OK(t, alpha.Close())
		is.Must(directory.Host(n.Start(object.Config{Name: "hub", Listen: []string{"hub:1"}}), directory.Config{Central: true}))
		alpha = node(t, n, "alpha", config)
		beta, client := node(t, n, "beta", journals(t.TempDir(), true)), n.Start(object.Config{Name: "client"})
		for _, exe := range []*object.Executable{alpha.Executable, beta.Executable, client} {
			is.OK(t, is.Must(directory.Host(exe, directory.Config{URL: "hub:1"})).Sync(ctx))
		}
		j := is.Must(client.Find(ctx, "j"))
		is.Must(Append.Call(ctx, j, Entry{}))
		is.OK(t, alpha.store.Move(ctx, "j", "beta"))
		is.Equal(t, count(t, j), 1)
		is.OK(t, alpha.Close())
		synctest.Wait()
		is.Equal(t, count(t, j), 1)
	})
}

func TestARefusedMoveLeavesTheObjectServing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, n := t.Context(), objecttest.NewNetwork(t, 1)
		alpha := node(t, n, "alpha", journals(t.TempDir(), false))
		node(t, n, "closed", checkpoint.Config{}, "alpha:1")
		node(t, n, "choosy", checkpoint.Config{Accept: []string{checkpoint.Record}}, "alpha:1")
		node(t, n, "occupied", journals(t.TempDir(), false), "alpha:1").add(t, "j")
		node(t, n, "forgetful", journals("", false), "alpha:1")
		j := alpha.add(t, "j")
		synctest.Wait()
		for to, code := range map[string]error{
			"closed": object.ErrDenied, "choosy": object.ErrDenied, "occupied": object.ErrNameTaken,
			"nowhere": object.ErrUnknownReceiver, "alpha": object.ErrBadArgument, "forgetful": object.ErrDenied,
		} {
			before := is.Must(Append.Call(ctx, j, Entry{}))
			is.Failure(t, alpha.store.Move(ctx, "j", to), code, to)
			is.Equal(t, count(t, j), before)
		}
	})
}

func TestAMoveThatFailsMidwayLeavesOneOwner(t *testing.T) {
	outcomes := map[string]int{}
	for seed := range uint64(60) {
		synctest.Test(t, func(t *testing.T) {
			ctx, n, random := t.Context(), objecttest.NewNetwork(t, seed), rand.New(rand.NewPCG(seed, 0))
			from, to := journals(t.TempDir(), true), journals(t.TempDir(), true)
			beta := node(t, n, "beta", to)
			alpha := node(t, n, "alpha", from, "beta:1")
			is.Must(Append.Call(ctx, alpha.add(t, "j"), Entry{}))
			synctest.Wait()
			n.SetFaults(objecttest.Faults{MaxDelay: 10 * time.Millisecond})
			moved := make(chan error)
			go func() { moved <- alpha.store.Move(ctx, "j", "beta") }()
			time.Sleep(time.Duration(random.Int64N(int64(25 * time.Millisecond))))
			n.Partition("beta")
			if seed%2 == 0 {
				n.Cut("alpha", "beta")
			}
			err := <-moved
			if seed%3 == 0 { // both are killed
				from.Dir, to.Dir = is.CopyOf(t, from.Dir), is.CopyOf(t, to.Dir)
				is.OK(t, errors.Join(alpha.Close(), beta.Close()))
				beta, alpha = node(t, n, "beta", to), node(t, n, "alpha", from, "beta:1")
			}
			if alpha.owns(t, "j") && beta.owns(t, "j") {
				t.Fatalf("seed %d: two owners", seed)
			}
			n.Heal()
			time.Sleep(time.Minute)
			arrived, undecided := beta.owns(t, "j"), errors.Is(err, checkpoint.ErrUndecided)
			if alpha.owns(t, "j") == arrived || !undecided && arrived != (err == nil) {
				t.Fatalf("seed %d: after %v, alpha owns it: %v, and beta: %v", seed, err, alpha.owns(t, "j"), arrived)
			}
			is.Equal(t, count(t, is.Must(alpha.Find(ctx, "j"))), 1)
			outcomes[fmt.Sprint(undecided, arrived)]++
		})
	}
	is.Equal(t, len(outcomes), 4) // the faults met every stage
}
