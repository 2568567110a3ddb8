package warehouse

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/roles"
	"github.com/bondkqml/bond/roles/contractnet"
)

const (
	callRange                       = 25 // metres around a pickup
	shortestTransport, maxExtraLegs = 6, 10
	callAgain                       = 300 * time.Millisecond
	longestCallPause                = 8 * timeout
)

// carrying is how transports are given out. A bid is a number of segments.
var carrying = contractnet.New[transport, int, delivered]("carrier")

// An office runs the location server, and has transports to be carried out. It grants no locks.
type office struct {
	layout   Layout
	stations []int
	log      *recorder
	node     *roles.Node
	issued   atomic.Int64
}

func openOffice(exe *object.Executable, layout Layout, fleet []string, log *recorder) (o *office, err error) {
	o = &office{layout: layout, stations: layout.stations(), log: log}
	inside.Executable(exe).Monitor().Tap(log.countLocationTraffic)
	if err := roles.HostLocations(exe, roles.ServerConfig{Fleet: fleet}); err != nil {
		return nil, err
	}
	o.node, err = roles.Host(exe, roles.Config{Resolver: roles.Server(""), Timeout: timeout})
	return o, err
}

// dispatch sees to one transport after another, each of which goes to the nearest idle vehicle.
func (o *office) dispatch(ctx context.Context, random *rand.Rand) error {
	// Calls that fail come ever more slowly, so that they do not keep an overloaded fleet from recovering.
	pauses := retry.Backoff{First: callAgain, Longest: longestCallPause, Jitter: true}
	for {
		pickup := o.stations[random.IntN(len(o.stations))]
		way := o.layout.wander(pickup, shortestTransport+random.IntN(maxExtraLegs), big, random)
		t := transport{int(o.issued.Add(1)), pickup, way[len(way)-1]}
		if o.award(ctx, t, &pauses) {
			o.log.transports.Add(1)
			pauses.Reset()
		} else if !pauses.Pause(ctx, nil) {
			return ctx.Err()
		}
	}
}

// award calls for bids until a vehicle takes the transport, and reports whether it was delivered.
// A vehicle that falls silent may still deliver it, so it is not offered again.
func (o *office) award(ctx context.Context, t transport, pauses *retry.Backoff) bool {
	at := o.layout[t.Pickup].At
	nearby := roles.Where(fmt.Sprintf(`distance(point(%.1f, %.1f), peer.hulls.center) < %d and peer.status == "idle"`, at[0], at[1], callRange))
	for {
		contract, err := carrying.Call(ctx, o.node, nearby, t, contractnet.Terms[int]{Compare: cmp.Compare[int], Wait: timeout / 4})
		if contract.Node != "" {
			return err == nil
		}
		if !pauses.Pause(ctx, nil) {
			return false
		}
	}
}
