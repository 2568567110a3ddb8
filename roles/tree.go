package roles

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/kqml"
)

const maxSurveyed = 10_000

// A survey is what an initiator knows of one node of an ad hoc network.
type survey struct {
	report
	place    *rule.Place // This is nil until the node has reported.
	answered time.Time
	since    time.Time // This is when it was first asked.
	asked    time.Time
	wanted   bool // A tree has wanted it in the latest round.
}

// A branch is a way from the initiator to a node.
type branch struct {
	path     []kqml.Symbol
	distance float64
}

func (b branch) end() string { return string(b.path[len(b.path)-1]) }

func (a *adHoc) watch(s *session) {
	if len(a.node.sessions) == 1 {
		clear(a.surveyed) // Nobody has kept the surveys fresh.
	}
	s.surveyed = time.Now()
	a.updateTrees()
}

// unwatch does nothing, since a session needs its tree for as long as it has participants.
func (a *adHoc) unwatch(*session) {}

func (a *adHoc) onReport(from route, r report) {
	v := a.surveyed[from.sender(a.node.name)]
	isOwnReport := from.path != nil && r.Node == from.path[len(from.path)-1]
	if v == nil || !isOwnReport || len(r.Locations.String()) > maxLocationBytes {
		return
	}
	sameLinks := r.Unsure == v.Unsure && slices.Equal(r.Neighbors, v.Neighbors)
	if v.place == nil || r.Version != v.Version || !sameLinks {
		v.report = r
		v.place = r.place()
		a.surveying.in(0)
	}
	v.answered = time.Now()
}

// updateTrees works out each session's tree afresh, and asks for the reports that are due.
func (a *adHoc) updateTrees() {
	n := a.node
	if len(n.sessions) == 0 {
		return
	}
	root := &survey{report: a.ownReport(), place: n.place}
	for s := range n.sessions {
		a.buildTree(s, root)
	}
	maps.DeleteFunc(a.surveyed, func(_ string, v *survey) bool {
		wanted := v.wanted
		v.wanted = false
		return !wanted
	})
	a.surveying.in(n.pace.quick())
}

// buildTree is Dijkstra's search. It goes beyond the bound only to reach nodes that have a
// participant, so that those can be told that they have left.
func (a *adHoc) buildTree(s *session, root *survey) {
	bound := math.Inf(1)
	unreached := len(s.zoneMembers)
	complete := true
	if s.zone.metric != nil {
		bound = s.zone.bound
	}
	tree := map[string]branch{}
	for queue := []branch{{path: []kqml.Symbol{root.Node}}}; len(queue) > 0; {
		b := queue[0]
		queue = queue[1:]
		if tree[b.end()].path != nil {
			continue
		}
		if b.distance > bound && unreached == 0 {
			break
		}
		near := cmp.Or(a.surveyed[b.end()], root)
		tree[b.end()] = b
		if s.zoneMembers[b.end()] != nil {
			unreached--
		}
		complete = complete && (!near.Unsure || b.distance > bound)
		for _, name := range near.Neighbors {
			if tree[string(name)].path != nil || len(b.path) > maxHops {
				continue
			}
			path := append(slices.Clip(b.path), name)
			far, awaited := a.survey(path)
			complete = complete && (!awaited || b.distance > bound)
			if far == nil {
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
	n := a.node
	name := string(path[len(path)-1])
	v = a.surveyed[name]
	if v == nil {
		if len(a.surveyed) >= maxSurveyed {
			return nil, false
		}
		v = &survey{since: time.Now()}
		a.surveyed[name] = v
	}
	v.wanted = true
	isStale := v.Unsure || time.Since(v.answered) >= n.pace.slow()
	if isStale && time.Since(v.asked) >= n.pace.quick() {
		v.asked = time.Now()
		tellSurvey.send(n, route{path: path}, struct{}{})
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
	complete = complete || time.Since(s.surveyed) >= n.pace.timeout()/2
	if complete {
		s.surveyed = time.Now()
	}
	for name, b := range tree {
		if name == n.name {
			continue
		}
		v := a.surveyed[name]
		t := s.zoneMembers[name]
		wasInside := t != nil && t.inside
		nearEnough := b.distance <= bound || wasInside && !complete
		inside := !v.Gone && s.zone.holds(n.place, v.place) && nearEnough
		s.consider(v.address, b.path, inside)
	}
	if !complete {
		return
	}
	for name := range s.zoneMembers {
		if tree[name].path == nil {
			s.lose(name)
		}
	}
	s.resolve(false)
}
