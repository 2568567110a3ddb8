package contractnet_test

import (
	"cmp"
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/monitorwire/roleview"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/roles"
	"github.com/bondkqml/bond/roles/contractnet"
)

type (
	load       struct{ Tons int }
	contractor = contractnet.Contractor[load, int, string]
	contract   = contractnet.Contract[int, string]
)

var (
	hauling  = contractnet.New[load, int, string]("hauler")
	idle     = roles.Where(`peer.status == "idle"`)
	cheapest = contractnet.Terms[int]{Compare: cmp.Compare[int]}
)

type world struct {
	*objecttest.Network
	t         *testing.T
	office    *roles.Node
	performed atomic.Int32
}

func inWorld(t *testing.T, seed uint64, f func(t *testing.T, w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{Network: objecttest.NewNetwork(t, seed), t: t}
		exe := w.Start(object.Config{Name: "office"})
		is.OK(t, roles.HostLocations(exe, roles.ServerConfig{}))
		w.office = is.Must(roles.Host(exe, roles.Config{Resolver: roles.Server("")}))
		f(t, w)
	})
}

// truck bids so much a ton, and leaves the zone for the minute that a haul takes.
func (w *world) truck(name string, price int, change func(*contractor)) *roles.Node {
	node := is.Must(roles.Host(w.Start(object.Config{Name: name}), roles.Config{Resolver: roles.Server("tcp://office:6200")}))
	c := contractor{
		Bid: func(_ context.Context, l load) (int, bool) { return price * l.Tons, price > 0 },
		Perform: func(ctx context.Context, _ load) (string, error) {
			w.performed.Add(1)
			is.OK(w.t, node.Set("status", "busy"))
			select {
			case <-time.After(time.Minute):
				return "hauled by " + name, nil
			case <-ctx.Done():
				return "", ctx.Err()
			}
		},
	}
	if change != nil {
		change(&c)
	}
	is.OK(w.t, hauling.Offer(node, c))
	is.OK(w.t, node.Set("status", "idle"))
	is.OK(w.t, node.Flush(w.t.Context()))
	return node
}

func (w *world) call() (contract, error) {
	return hauling.Call(w.t.Context(), w.office, idle, load{2}, cheapest)
}

func instances(t *testing.T, n *roles.Node) int {
	return is.Must(roleview.AskNode.Call(t.Context(), n.Executable().Local(roleview.NodeObject), struct{}{})).InstanceCount
}

func TestBestBidWins(t *testing.T) {
	for seed := range uint64(10) {
		inWorld(t, seed, func(t *testing.T, w *world) {
			loser, _, _ := w.truck("dear", 9, nil), w.truck("cheap", 3, nil), w.truck("unwilling", 0, nil)
			w.SetFaults(objecttest.Faults{MaxDelay: 5 * time.Millisecond, Loss: 0.02 * float64(seed)})
			time.AfterFunc(30*time.Second, func() { is.Equal(t, instances(t, loser), 0) })
			won, err := hauling.Call(t.Context(), w.office, idle, load{2}, contractnet.Terms[int]{Compare: cmp.Compare[int], Wait: 10 * time.Second})
			is.OK(t, err)
			is.Equal(t, won, contract{"cheap", 6, "hauled by cheap"})
			is.Equal(t, w.performed.Load(), 1)
		})
	}
}

func TestNextBestAfterADecline(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		w.truck("fickle", 1, func(c *contractor) { c.Accept = func(load) bool { return false } })
		w.truck("slow", 2, func(c *contractor) {
			c.Bid = func(ctx context.Context, _ load) (int, bool) { <-ctx.Done(); return 0, true }
		})
		w.truck("steady", 3, nil)
		is.Equal(t, is.Must(w.call()).Node, "steady")
		is.Failure(t, is.Err(w.call()), object.ErrSorry, "1 bids")
	})
}

func TestBegunTaskIsNotAwardedAgain(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		w.truck("spare", 9, nil)
		w.truck("lost", 3, nil)
		time.AfterFunc(10*time.Second, func() { w.Partition("lost") })
		won, err := w.call()
		is.Failure(t, err, roles.ErrSilent, "contract with lost")
		is.Equal(t, won.Node, "lost")

		w.truck("broken", 1, func(c *contractor) {
			c.Perform = func(context.Context, load) (string, error) { return "", object.Code("flat").Errorf("a flat tyre") }
		})
		is.Failure(t, is.Err(w.call()), object.Code("flat"), "contract with broken", "a flat tyre")
		w.truck("sorry", 1, func(c *contractor) {
			c.Bid = func(context.Context, load) (int, bool) { return 0, true }
			c.Perform = func(context.Context, load) (string, error) { return "", object.ErrSorry.Errorf("no such shelf") }
		})
		is.Failure(t, is.Err(w.call()), object.ErrFailed, "no such shelf")
		is.Equal(t, w.performed.Load(), 1)
	})
}

func TestUnknownZoneIsNotAnEmptyOne(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		caller := w.truck("a", 1, nil)
		w.Partition("a")
		is.Failure(t, is.Err(hauling.Call(t.Context(), caller, idle.Others(), load{1}, cheapest)), object.ErrUnreachable, "location server")
	})
}

func TestCallerGivesUp(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		is.Failure(t, is.Err(w.call()), object.ErrSorry, "0 bids")
		truck := w.truck("a", 1, nil)
		is.Failure(t, hauling.Offer(truck, contractor{}), object.ErrBadArgument, "Bid and Perform")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		is.Failure(t, is.Err(hauling.Call(ctx, w.office, idle, load{1}, cheapest)), context.DeadlineExceeded)
		time.Sleep(2 * time.Second)
		is.Equal(t, instances(t, truck), 0)
	})
}
