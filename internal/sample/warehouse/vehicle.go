package warehouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/tuplespace"
	"github.com/bondkqml/bond/roles"
	"github.com/bondkqml/bond/roles/contractnet"
	"github.com/bondkqml/bond/roles/mutex"
)

// A vehicle measures waits by the metres that it could have driven.
const (
	backOff     = 0.6
	lockTimeout = 12 // then the driver hears that it has no lock, and may take another road
)

// collisionRange holds the vehicles whose circles meet this one's.
var collisionRange = roles.Where("distance(self.hulls.center, peer.hulls.center) <= self.hulls.radius + peer.hulls.radius")

// A vehicle is one executable. Its driver, requester, voter and carrier share its
// tuplespace, and it knows of other vehicles only by messages.
type vehicle struct {
	name   string
	size   size
	speed  float64
	layout Layout
	log    *recorder // is only written to

	node  *roles.Node
	space *tuplespace.Space
	hulls *mutex.Mutex[Hull]
}

func (v *vehicle) timeFor(metres float64) time.Duration {
	return time.Duration(metres / v.speed * float64(time.Second))
}

// join deploys the voter and the carrier.
func (v *vehicle) join(exe *object.Executable, office string, voting bool) (err error) {
	if v.node, err = roles.Host(exe, roles.Config{Resolver: roles.Server(office), Timeout: timeout}); err != nil {
		return err
	}
	if v.space, err = tuplespace.Host(exe, "hulls", tuplespace.Limits{}); err != nil {
		return err
	}
	v.hulls, err = mutex.New(v.node, mutex.Config[Hull]{
		Name:     "hulls",
		Space:    v.space,
		Conflict: func(a, b Hull) bool { return voting && a.Vehicle != b.Vehicle && a.Polygon.overlaps(b.Polygon) },
		Cover:    func(hulls []Hull) any { return circleAround(hulls) },
		Zone:     collisionRange,
		BackOff:  v.timeFor(backOff),
		OnVote:   func(voter string, allowed bool) { v.log.vote(Vote{voter, v.name, allowed}) },
	})
	if err != nil {
		return err
	}
	return carrying.Offer(v.node, contractnet.Contractor[transport, int, delivered]{Bid: v.bid, Accept: v.accept, Perform: v.carry})
}

// request is the requester: it locks what the driver wants.
func (v *vehicle) request(ctx context.Context) error {
	for {
		var want wanted
		tuple, err := v.space.Read(ctx, anyWanted)
		if err = cmp.Or(err, kqml.Unmarshal(tuple, &want)); err != nil {
			return err
		}
		wait, cancel := context.WithTimeout(ctx, max(v.timeFor(lockTimeout), timeout))
		err = v.hulls.Lock(wait, want.Priority, want.Hulls...)
		cancel()
		if err == nil {
			v.log.lock(want.Hulls)
		} else if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if err := replace(v.space, anyWanted, outcome{Locked: err == nil}); err != nil {
			return err
		}
	}
}

// bid is the number of segments to the pickup.
func (v *vehicle) bid(_ context.Context, t transport) (int, bool) {
	var now motion
	tuple, placed := v.space.TryRead(anyMotion)
	if !placed || kqml.Unmarshal(tuple, &now) != nil || !v.layout.isStation(t.Pickup) || !v.layout.isStation(t.Drop) {
		return 0, false
	}
	return len(v.layout.route(now.To, t.Pickup)) - 1, true
}

func (v *vehicle) accept(transport) bool {
	_, free := v.space.TryTake(anyIdle)
	return free
}

// carry hands a transport to the driver, who sees it through even if the office falls silent.
func (v *vehicle) carry(ctx context.Context, t transport) (delivered, error) {
	if err := errors.Join(v.node.Set("status", "busy"), v.space.Put(t)); err != nil {
		return delivered{}, err
	}
	return take[delivered](ctx, v.space, kqml.MustPattern(fmt.Sprintf("(delivered :id %d)", t.ID)))
}
