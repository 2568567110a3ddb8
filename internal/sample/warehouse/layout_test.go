package warehouse

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
)

func anyOverlap(some, others []Polygon) bool {
	return slices.ContainsFunc(some, func(p Polygon) bool { return slices.ContainsFunc(others, p.overlaps) })
}

func TestOnlyBigVehiclesCannotPass(t *testing.T) {
	l := newLayout(1)
	east, west := l.route(0, 2), l.route(3, 1)
	is.Equal(t, anyOverlap(l.project(east, big), l.project(west, big)), true)
	is.Equal(t, anyOverlap(l.project(east, big), l.project(west, small)), false)
	is.Equal(t, anyOverlap(l.project(east, small), l.project(west, small)), false)
}

// This is what keeps the fleet from gridlock.
func TestAStopIsOnlyInTheWayOfItsOwnRoad(t *testing.T) {
	l, random := newLayout(30), rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		route := l.wander(l.stations()[random.IntN(len(l.stations()))], 1, big, random)
		swept := l.project(route, big)
		for stop, w := range l {
			for _, s := range []size{small, big} {
				if w.isStopFor(s) && !slices.Contains(route, stop) && anyOverlap(swept, l.project([]int{stop}, s)) {
					t.Fatalf("a vehicle of %v at %v blocks the way from %v", s, w.At, l[route[0]].At)
				}
			}
		}
	}
}

func TestDensityAndReach(t *testing.T) {
	for _, vehicles := range []int{1, 2, 30, 50, 500, 1000} {
		l := newLayout(vehicles)
		stations := l.stations()
		if each := float64(len(stations)) / float64(vehicles); each < 6 || vehicles >= 30 && each > 7.4 {
			t.Errorf("%d vehicles have %.1f stations each", vehicles, each)
		}
		for i := 0; i < len(l); i += 1 + len(l)/200 {
			is.Equal(t, l.route(i, 0)[0], i)
			is.Equal(t, l.route(0, i)[0], 0)
		}
	}
}
