package roles

import (
	"iter"
	"maps"
)

// maxIndexes bounds what a change of location costs, for it goes into each index.
const maxIndexes = 16

// A watchIndex narrows down which nodes and watches a location server tests against each other.
// It only finds candidates: a watch's zone always has the last word.
type watchIndex struct {
	nodes   map[string]*placement // This is the server's own map, which the index only reads.
	byOwner map[string]watchSet
	unbound watchSet                  // These are tested against every node.
	byReach map[string]*distanceIndex // The keys are those of the peers' reaches.
}

type watchSet = map[*serverWatch]bool

// A distanceIndex serves all the watches whose bounds give peers the same balls.
// It outlasts them, because most sessions are short and the next will need it again.
type distanceIndex struct {
	peer    reach
	nodes   boxTree[string]
	watches boxTree[*serverWatch]
	users   int // This also counts the watches whose owners have no ball.
}

func newWatchIndex(nodes map[string]*placement) *watchIndex {
	return &watchIndex{nodes: nodes, byOwner: map[string]watchSet{}, unbound: watchSet{}, byReach: map[string]*distanceIndex{}}
}

func (x *watchIndex) add(w *serverWatch) {
	if x.byOwner[w.owner] == nil {
		x.byOwner[w.owner] = watchSet{}
	}
	x.byOwner[w.owner][w] = true
	w.index = x.indexFor(w.bound)
	if w.index == nil {
		x.unbound[w] = true
		return
	}
	w.index.users++
	w.index.placeWatch(w, x.nodes[w.owner])
}

func (x *watchIndex) remove(w *serverWatch) {
	delete(x.byOwner[w.owner], w)
	if len(x.byOwner[w.owner]) == 0 {
		delete(x.byOwner, w.owner)
	}
	if w.index == nil {
		delete(x.unbound, w)
		return
	}
	w.index.users--
	w.index.watches.remove(w)
}

// indexFor returns nil if there is no bound, or no room for another index.
func (x *watchIndex) indexFor(bound *distanceBound) *distanceIndex {
	if bound == nil {
		return nil
	}
	if index := x.byReach[bound.peer.key]; index != nil {
		return index
	}
	if len(x.byReach) >= maxIndexes {
		maps.DeleteFunc(x.byReach, func(_ string, index *distanceIndex) bool { return index.users == 0 })
	}
	if len(x.byReach) >= maxIndexes {
		return nil
	}
	index := &distanceIndex{peer: bound.peer}
	for name, p := range x.nodes {
		if b, ok := index.peer.ballOf(p); ok {
			index.nodes.add(name, b)
		}
	}
	x.byReach[bound.peer.key] = index
	return index
}

// move takes in a change to one node, which was as old says. It returns the watches that the
// change may concern: the node's own, and those near where it was or now is.
func (x *watchIndex) move(name string, old *placement) watchSet {
	p := x.nodes[name]
	concerned := maps.Clone(x.unbound)
	for w := range x.byOwner[name] {
		concerned[w] = true
		if w.index != nil {
			w.index.placeWatch(w, p)
		}
	}
	for _, index := range x.byReach {
		if was, ok := index.peer.ballOf(old); ok {
			index.nodes.remove(name)
			index.watches.collect(was, concerned)
		}
		if is, ok := index.peer.ballOf(p); ok {
			index.nodes.add(name, is)
			index.watches.collect(is, concerned)
		}
	}
	return concerned
}

// candidates returns the nodes that a watch holds, and all that it may have to hold.
func (x *watchIndex) candidates(w *serverWatch) iter.Seq[string] {
	if w.index == nil {
		return maps.Keys(x.nodes)
	}
	found := maps.Clone(w.inside)
	if b, ok := w.bound.self.ballOf(x.nodes[w.owner]); ok {
		w.index.nodes.collect(b, found)
	}
	return maps.Keys(found)
}

func (index *distanceIndex) placeWatch(w *serverWatch, owner *placement) {
	index.watches.remove(w)
	if b, ok := w.bound.self.ballOf(owner); ok {
		index.watches.add(w, b)
	}
}
