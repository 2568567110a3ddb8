package main

import (
	"encoding/json"
	"fmt"
	"math"
	"sync"
)

// A referee reads trace lines, and shares no geometry with the vehicles: it clips one
// polygon by another and measures what is left.
type referee struct {
	mu     sync.Mutex
	held   map[[2]string]shape
	locks  map[string]int // by vehicle
	faults []string
}

type shape [][2]float64

func newReferee() *referee { return &referee{held: map[[2]string]shape{}, locks: map[string]int{}} }

func (r *referee) read(line []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var c struct {
		Op, Vehicle, ID string
		Polygon         shape
	}
	err := json.Unmarshal(line, &c)
	key := [2]string{c.Vehicle, c.ID}
	switch {
	case err == nil && c.Op == "release" && r.held[key] != nil && c.Polygon == nil:
		delete(r.held, key)
	case err == nil && c.Op == "lock" && r.held[key] == nil && c.Polygon.isConvex():
		for other, polygon := range r.held {
			if other[0] != c.Vehicle && polygon.within(c.Polygon).area() > 1e-9 {
				r.faults = append(r.faults, fmt.Sprint("overlap: ", key, other))
			}
		}
		r.held[key] = c.Polygon
		r.locks[c.Vehicle]++
	default:
		r.faults = append(r.faults, "bad line: "+string(line))
	}
}

// tally returns the locks since the last call, and how many vehicles had one.
func (r *referee) tally() (locks, vehicles int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer clear(r.locks)
	for _, n := range r.locks {
		locks += n
	}
	return locks, len(r.locks)
}

func (s shape) area() (sum float64) {
	for i, a := range s {
		b := s[(i+1)%len(s)]
		sum += (a[0]*b[1] - b[0]*a[1]) / 2
	}
	return sum
}

func (s shape) isConvex() bool { return s.area() > 0.5 && math.Abs(s.within(s).area()-s.area()) < 1e-6 }

// within returns the part of s that lies in a convex window.
func (s shape) within(window shape) shape {
	for i, a := range window {
		b, kept := window[(i+1)%len(window)], shape(nil)
		depth := func(p [2]float64) float64 { return (a[1]-b[1])*(p[0]-a[0]) + (b[0]-a[0])*(p[1]-a[1]) }
		for j, p := range s {
			q := s[(j+1)%len(s)]
			if depth(p) >= 0 {
				kept = append(kept, p)
			}
			if depth(p)*depth(q) < 0 {
				part := depth(p) / (depth(p) - depth(q))
				kept = append(kept, [2]float64{p[0] + part*(q[0]-p[0]), p[1] + part*(q[1]-p[1])})
			}
		}
		s = kept
	}
	return s
}
