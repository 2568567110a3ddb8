package warehouse

import (
	"math"
	"math/rand/v2"
	"slices"
)

// The floor is a grid of two-way aisles, from west to east, crossed by one-way streets.
// In the middle of each block an aisle's lanes come so close that two big vehicles cannot
// pass, though any other two can.
//
// Two rules keep it from gridlock. A vehicle stops only where it is in nobody's way but
// that of those behind it, and so locks all the way from one such place to the next, or
// nothing. That leaves one way to be stuck: a ring of full roads. So a vehicle that has
// waited for a while takes any other road.
const (
	blockWidth, blockHeight = 24.0, 18.0
	streetSegments          = 6
	roadsPerVehicle         = 1.6
)

// laneOffsets says how far a lane is from the middle of its aisle, from crossing to crossing.
var laneOffsets = []float64{1.5, 1.5, 1.5, 0.6, 0.6, 0.6, 1.5, 1.5, 1.5}

// A Layout is a set of waypoints, joined by one-way segments. It never changes, so sharing
// it is like giving each vehicle a copy.
type Layout []Waypoint

// A Waypoint is where segments meet.
type Waypoint struct {
	At       Point `json:"at"`
	Next     []int `json:"next"`
	Crossing bool  `json:"crossing"`
	Narrow   bool  `json:"narrow"`
	onStreet bool
}

func (w Waypoint) isStopFor(s size) bool { return !w.Crossing && (!w.Narrow || s == small) }

// newLayout keeps the density of vehicles about the same, however many there are.
func newLayout(vehicles int) Layout {
	columns := 2
	rows := 2
	best := math.Inf(1)
	for c := 2; c*c < 4*vehicles; c += 2 { // an even number, so that both ends have a way back
		for r := max(2, c-2); r <= c+2; r++ {
			if miss := math.Abs(float64(2*(c-1)*r+c*(r-1)) - roadsPerVehicle*float64(vehicles)); miss < best {
				columns = c
				rows = r
				best = miss
			}
		}
	}
	var l Layout
	south := func(column, row int) int { return 2 * (row*columns + column) } // the north lane's is next
	for row := range rows {
		for column := range columns {
			middle := Point{float64(column) * blockWidth, float64(row) * blockHeight}
			l = append(l, Waypoint{At: middle.plus(0, -laneOffsets[0]), Crossing: true}, Waypoint{At: middle.plus(0, laneOffsets[0]), Crossing: true})
		}
	}
	for row := range rows {
		for column := range columns {
			here := south(column, row)
			northbound := column%2 == 1
			l.join(here, here+1, nil, northbound)
			if column+1 < columns {
				l.join(here, south(column+1, row), lane(l[here].At, -1), true)
				l.join(here+1, south(column+1, row)+1, lane(l[here+1].At, 1), false)
			}
			if row+1 < rows {
				l.join(here+1, south(column, row+1), street(l[here+1].At), northbound)
			}
		}
	}
	return l
}

func lane(from Point, side float64) (between []Waypoint) {
	for i := 1; i < len(laneOffsets)-1; i++ {
		at := from.plus(blockWidth*float64(i)/float64(len(laneOffsets)-1), side*(laneOffsets[i]-laneOffsets[0]))
		between = append(between, Waypoint{At: at, Narrow: laneOffsets[i] < laneOffsets[0]})
	}
	return between
}

func street(from Point) (between []Waypoint) {
	for i := 1; i < streetSegments; i++ {
		between = append(between, Waypoint{At: from.plus(0, (blockHeight-2*laneOffsets[0])*float64(i)/streetSegments), onStreet: true})
	}
	return between
}

// join adds a road between two crossings, which leads from a to b or the other way.
func (l *Layout) join(a, b int, between []Waypoint, forward bool) {
	road := []int{a}
	for _, w := range between {
		road = append(road, len(*l))
		*l = append(*l, w)
	}
	road = append(road, b)
	if !forward {
		slices.Reverse(road)
	}
	for i, from := range road[:len(road)-1] {
		(*l)[from].Next = append((*l)[from].Next, road[i+1])
	}
}

// isStation reports whether any vehicle may stop at a waypoint.
func (l Layout) isStation(i int) bool { return i >= 0 && i < len(l) && l[i].isStopFor(big) }

func (l Layout) stations() (all []int) {
	for i := range l {
		if l.isStation(i) {
			all = append(all, i)
		}
	}
	return all
}

// route returns the waypoints of the shortest way, with both ends.
func (l Layout) route(from, to int) []int {
	cameFrom := map[int]int{from: from}
	for queue := []int{from}; queue[0] != to; queue = queue[1:] {
		for _, next := range l[queue[0]].Next {
			if _, seen := cameFrom[next]; !seen {
				cameFrom[next] = queue[0]
				queue = append(queue, next)
			}
		}
	}
	route := []int{to}
	for ; to != from; to = cameFrom[to] {
		route = append(route, cameFrom[to])
	}
	slices.Reverse(route)
	return route
}

// wander returns a random way of at least so many segments, which ends at a stop.
func (l Layout) wander(from, segments int, s size, random *rand.Rand) []int {
	route := []int{from}
	for len(route) <= segments || !l[from].isStopFor(s) {
		from = l[from].Next[random.IntN(len(l[from].Next))]
		route = append(route, from)
	}
	return route
}

func (l Layout) isNorthSouth(from, to int) bool { return l[from].At[0] == l[to].At[0] }

// project returns the ground that a vehicle sweeps on each segment of a route, and last
// the ground on which it then stands.
func (l Layout) project(route []int, s size) (hulls []Polygon) {
	facing := l[route[0]].onStreet
	for i := 1; i < len(route); i++ {
		from, to := route[i-1], route[i]
		start := s.standing(l[from].At, facing)
		if facing != l.isNorthSouth(from, to) {
			start = s.turning(l[from].At)
			facing = !facing
		}
		hulls = append(hulls, enclose(start, s.standing(l[to].At, facing)))
	}
	return append(hulls, enclose(s.standing(l[route[len(route)-1]].At, facing)))
}
