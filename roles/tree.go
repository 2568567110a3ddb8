package roles

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/rule"
	"github.com/bondkqml/bond/kqml"
)

const maxSurveyed = 10_000

// A survey is what an initiator knows of one node of an ad hoc network.
type survey struct {
	report
	place    *rule.Place // nil until it has reported
	answered time.Time
	since    time.Time // when it was first asked
	asked    time.Time
	wanted   bool // by a tree, in the latest round
}

// A branch is a way from the initiator to a node.
type branch struct {
	path     []kqml.Symbol
	distance float64
}

func (b branch) end() string { return string(b.path[len(b.path)-1]) }

func (a *adHoc) watch(s *session) {
	if len(a.node.sessions) == 1 {
		clear(a.surveyed) // nobody has kept them fresh
	}
	s.surveyed = time.Now()
	a.tend()
}

// A session needs its tree for as long as it has participants.
func (a *adHoc) unwatch(*session) {}

func (a *adHoc) onReport(from way, r report) {
	v := a.surveyed[from.sender(a.node.name)]
	if v == nil || from.path == nil || r.Node != from.path[len(from.path)-1] || len(r.Locations.String()) > maxLocationBytes {
		return
	}
	if v.place == nil || r.Version != v.Version || r.Unsure != v.Unsure || !slices.Equal(r.Neighbors, v.Neighbors) {
		v.report, v.place = r, r.place()
		a.surveying.in(0)
	}
	v.answered = time.Now()
}

// tend works out each session's tree afresh, and asks for the reports that are due.
func (a *adHoc) tend() {
	n := a.node
	if len(n.sessions) == 0 {
		return
	}
	root := &survey{report: a.ownReport(), place: n.place}
	for s := range n.sessions {
		a.grow(s, root)
	}
	maps.DeleteFunc(a.surveyed, func(_ string, v *survey) bool {
		wanted := v.wanted
		v.wanted = false
		return !wanted
	})
	a.surveying.in(n.pace.quick())
}

// grow is Dijkstra's search. It goes beyond the bound only to reach nodes that have a
// participant, so that those can be told that they have left.
func (a *adHoc) grow(s *session, root *survey) {
	bound, unreached, complete := math.Inf(1), len(s.seats), true
	if s.zone.metric != nil {
		bound = s.zone.bound
	}
	tree := map[string]branch{}
	for queue := []branch{{path: []kqml.Symbol{root.Node}}}; len(queue) > 0; {
		b := queue[0]
		if queue = queue[1:]; tree[b.end()].path != nil {
			continue
		} else if b.distance > bound && unreached == 0 {
			break
		}
		near := cmp.Or(a.surveyed[b.end()], root)
		if tree[b.end()] = b; s.seats[b.end()] != nil {
			unreached--
		}
		complete = complete && (!near.Unsure || b.distance > bound)
		for _, name := range near.Neighbors {
			if tree[string(name)].path != nil || len(b.path) > maxHops {
				continue
			}
			path := append(slices.Clip(b.path), name)
			far, awaited := a.survey(path)
			if complete = complete && (!awaited || b.distance > bound); far == nil {
				continue
			}
			if length, ok := s.zone.metric.length(near.place, far.place); ok {
				next := branch{path, b.distance + length}
				at, _ := slices.BinarySearchFunc(queue, next, compareBranches)
				queue = slices.Insert(queue, at, next)
			}
		}
	}
	a.apply(s, tree, bound, complete)
}

func compareBranches(a, b branch) int {
	return cmp.Or(cmp.Compare(a.distance, b.distance), cmp.Compare(len(a.path), len(b.path)), slices.Compare(a.path, b.path))
}

// survey returns the report of the node at the end of a path, or else whether one is
// still to be expected.
func (a *adHoc) survey(path []kqml.Symbol) (v *survey, awaited bool) {
	n, name := a.node, string(path[len(path)-1])
	if v = a.surveyed[name]; v == nil {
		if len(a.surveyed) >= maxSurveyed {
			return nil, false
		}
		v = &survey{since: time.Now()}
		a.surveyed[name] = v
	}
	if v.wanted = true; (v.Unsure || time.Since(v.answered) >= n.pace.slow()) && time.Since(v.asked) >= n.pace.quick() {
		v.asked = time.Now()
		tellSurvey.send(n, way{path: path}, struct{}{})
	}
	if time.Since(v.answered) < n.pace.timeout() {
		return v, false
	}
	return nil, time.Since(v.since) < n.pace.timeout()/2
}

// apply puts nobody out while reports are awaited, which may show another way. It does not
// wait for ever, since a network may never be at rest.
func (a *adHoc) apply(s *session, tree map[string]branch, bound float64, complete bool) {
	n := a.node
	if complete = complete || time.Since(s.surveyed) >= n.pace.timeout()/2; complete {
		s.surveyed = time.Now()
	}
	for name, b := range tree {
		if name == n.name {
			continue
		}
		v, t := a.surveyed[name], s.seats[name]
		inside := !v.Gone && s.zone.holds(n.place, v.place) && (b.distance <= bound || !complete && t != nil && t.inside)
		s.consider(v.address, b.path, inside)
	}
	if !complete {
		return
	}
	for name := range s.seats {
		if tree[name].path == nil {
			s.lose(name)
		}
	}
	s.resolve(false)
}
