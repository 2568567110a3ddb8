package warehouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/roles"
	"github.com/bondkqml/bond/roles/contractnet"
)

const (
	callRange                       = 25 // metres around a pickup
	shortestTransport, maxExtraLegs = 6, 10
	callAgain                       = 300 * time.Millisecond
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
	for {
		pickup := o.stations[random.IntN(len(o.stations))]
		way := o.layout.wander(pickup, shortestTransport+random.IntN(maxExtraLegs), big, random)
		t, at := transport{int(o.issued.Add(1)), pickup, way[len(way)-1]}, o.layout[pickup].At
		nearby := roles.Where(fmt.Sprintf(`distance(point(%.1f, %.1f), peer.hulls.center) < %d and peer.status == "idle"`, at[0], at[1], callRange))
		for {
			_, err := carrying.Call(ctx, o.node, nearby, t, contractnet.Terms[int]{Compare: cmp.Compare[int], Wait: timeout / 4})
			if err == nil {
				o.log.transports.Add(1)
			}
			if !errors.Is(err, object.ErrSorry) && ctx.Err() == nil { // done, or with a vehicle that has fallen silent
				break
			}
			if err := blocking.Sleep(ctx, callAgain); err != nil {
				return err
			}
		}
	}
}
