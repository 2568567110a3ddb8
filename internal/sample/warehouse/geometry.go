package warehouse

import (
	"cmp"
	"math"
	"slices"
)

// A Point is x and y, in metres.
type Point [2]float64

func (p Point) plus(x, y float64) Point { return Point{p[0] + x, p[1] + y} }

func (p Point) distance(q Point) float64 { return math.Hypot(p[0]-q[0], p[1]-q[1]) }

// side is positive if p lies to the left of the line from a to b.
func side(a, b, p Point) float64 { return (b[0]-a[0])*(p[1]-a[1]) - (b[1]-a[1])*(p[0]-a[0]) }

func toCentimetres(x float64) float64 { return math.Round(x*100) / 100 }

// A Polygon is convex, and goes round counter-clockwise.
type Polygon []Point

// enclose returns the smallest polygon around some others.
func enclose(shapes ...Polygon) Polygon {
	points := slices.Concat(shapes...)
	for i, p := range points {
		points[i] = Point{toCentimetres(p[0]), toCentimetres(p[1])}
	}
	slices.SortFunc(points, func(a, b Point) int { return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(a[1], b[1])) })
	var outline Polygon
	for range 2 { // the lower half, and then the upper
		start := len(outline)
		for _, p := range points {
			for n := len(outline); n >= start+2 && side(outline[n-2], outline[n-1], p) <= 1e-9; n-- {
				outline = outline[:n-1]
			}
			outline = append(outline, p)
		}
		outline = outline[:len(outline)-1]
		slices.Reverse(points)
	}
	return outline
}

// overlaps counts touching too.
func (p Polygon) overlaps(q Polygon) bool { return !p.hasEdgeApartFrom(q) && !q.hasEdgeApartFrom(p) }

func (p Polygon) hasEdgeApartFrom(q Polygon) bool {
	for i, a := range p {
		if b := p[(i+1)%len(p)]; !slices.ContainsFunc(q, func(corner Point) bool { return side(a, b, corner) >= -1e-9 }) {
			return true
		}
	}
	return false
}

// A Circle is a vehicle's location: it covers all that the vehicle has requested or locked.
type Circle struct {
	Center Point   `json:"center"`
	Radius float64 `json:"radius"`
}

func circleAround(hulls []Hull) (c Circle) {
	low, high := hulls[0].Polygon[0], hulls[0].Polygon[0]
	for _, h := range hulls {
		for _, p := range h.Polygon {
			low, high = Point{min(low[0], p[0]), min(low[1], p[1])}, Point{max(high[0], p[0]), max(high[1], p[1])}
		}
	}
	c.Center = Point{toCentimetres((low[0] + high[0]) / 2), toCentimetres((low[1] + high[1]) / 2)}
	for _, h := range hulls {
		for _, p := range h.Polygon {
			c.Radius = max(c.Radius, toCentimetres(c.Center.distance(p)+0.01))
		}
	}
	return c
}

// A size is that of a vehicle. It drives lengthwise, can drift sideways, and turns on the spot.
type size struct{ length, width float64 }

var small, big = size{1.2, 0.8}, size{2, 1.4}

func (s size) standing(at Point, northSouth bool) Polygon {
	x, y := s.length/2, s.width/2
	if northSouth {
		x, y = y, x
	}
	return Polygon{at.plus(-x, -y), at.plus(x, -y), at.plus(x, y), at.plus(-x, y)}
}

// turning is an octagon around the circle that the corners sweep.
func (s size) turning(at Point) (octagon Polygon) {
	radius := math.Hypot(s.length, s.width)/2/math.Cos(math.Pi/8) + 0.01
	for i := range 8 {
		sin, cos := math.Sincos(math.Pi/8 + float64(i)*math.Pi/4)
		octagon = append(octagon, at.plus(radius*cos, radius*sin))
	}
	return octagon
}
