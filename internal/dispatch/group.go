package dispatch

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strconv"
	"time"

	"github.com/bondkqml/bond/internal/rule"
	"github.com/bondkqml/bond/object"
)

// This file is every dispatcher's part in a group. leader.go is the leader's.

// maxTable bounds the bytes of the groups that a dispatcher's clients can found.
// It takes twice as much from others.
const maxTable = 8 << 20

// linger is how long an ended group's events are still logged, counted from when
// all peers are up. Until then, one that was out of reach may yet be a member.
const linger = 30 * time.Second

type group struct {
	Record
	filter *rule.Filter
	since  time.Time // of the record

	subs   table[*session, *subscription]
	member bool     // as the leader was last told
	ready  bool     // the leader has placed it as a member
	edges  []string // its neighbours in the tree
	heads  table[string, *head]
	own    outflow
	lead   *leadership // nil unless it leads
}

// groupOf names a group by 64 bits of its filter's hash.
func groupOf(f *rule.Filter) string {
	hash := sha256.Sum256([]byte(f.Key()))
	return "g" + strconv.FormatUint(binary.BigEndian.Uint64(hash[:]), 36)
}

func weight(f *rule.Filter) int { return len(f.String()) + 128 }

// addGroup lists a group as one that nobody leads.
func (n *Node) addGroup(id string, f *rule.Filter) *group {
	g := &group{Record: Record{Group: id, Filter: f.String(), Ended: true}, filter: f, since: n.now}
	n.startOutflow(g, n.log.seq, Position{Seq: n.log.seq})
	n.groups.put(id, g)
	n.index.Add(f, g)
	n.tableSize += weight(f)
	clear(n.vouched)
	return g
}

func (n *Node) dropGroup(g *group) {
	n.groups.remove(g.Group)
	n.index.Remove(g.filter, g)
	n.tableSize -= weight(g.filter)
	n.erase(g)
}

// groupFor returns the group for a client's filter, which is new if need be.
func (n *Node) groupFor(f *rule.Filter) (*group, error) {
	id := groupOf(f)
	switch g := n.groups.get(id); {
	case g != nil && g.filter.Key() == f.Key():
		return g, nil
	case g != nil:
		return nil, object.ErrNameTaken.Errorf("this subscription has the same hash as another: write it differently")
	case n.tableSize+weight(f) > maxTable:
		return nil, object.ErrLimit.Errorf("too many different subscriptions: the limit for a network is %d bytes of them", maxTable)
	}
	return n.addGroup(id, f), nil
}

func (r *Record) compare(other *Record) int {
	alive := map[bool]int{false: 1}
	return cmp.Or(cmp.Compare(r.Term, other.Term), alive[r.Ended]-alive[other.Ended], cmp.Compare(r.Leader, other.Leader))
}

// maxTerm is far beyond any real one. A term that overflowed would be claimed again and again.
const maxTerm = 1 << 62

func (n *Node) onAnnounce(from *peer, r *Record) {
	if r.Term < 0 || r.Term > maxTerm {
		return
	}
	g := n.groups.get(r.Group)
	if g == nil {
		f, err := rule.Parse(r.Filter)
		if err != nil || r.Ended || n.tableSize+weight(f) > 2*maxTable {
			if r.Leader == from.name && !r.Ended { // which waits for an answer
				n.send(from.name, Message{Stand: &Stand{Heads: Heads{Group: r.Group}, Term: r.Term}})
			}
			return
		}
		g = n.addGroup(r.Group, f)
	}
	switch order := r.compare(&g.Record); {
	case order > 0:
		n.announce(g, r, from)
	case order < 0:
		n.send(from.name, Message{Announce: new(g.Record)})
	case r.Leader == from.name:
		n.stand(g)
	}
}

// announce adopts a record and passes it on along the graph. As each dispatcher
// adopts a record once, it cannot go round a cycle.
func (n *Node) announce(g *group, r *Record, from *peer) {
	for p := range n.peers.all() {
		if p != from && (p.neighbor || from == n.self && p.name == r.Leader) {
			n.send(p.name, Message{Announce: r})
		}
	}
	g.Term, g.Leader, g.Ended, g.since, g.lead = r.Term, r.Leader, r.Ended, n.now, nil
	n.note(g)
	if g.Ended {
		g.edges, g.ready, g.member = nil, false, false
	} else if n.meet(g.Leader) == n.self {
		g.lead = newLeadership(r.Tree.rootedAt(g.Leader))
	}
	if !n.review(g) {
		n.stand(g)
	}
}

// claim makes this dispatcher the leader of a group that has none.
func (n *Node) claim(g *group) {
	n.announce(g, &Record{Group: g.Group, Filter: g.Filter, Term: g.Term + 1, Leader: n.self.name}, n.self)
}

// review joins or leaves a group as its subscriptions require, and reports
// whether it did either.
func (n *Node) review(g *group) bool {
	switch wanted := g.subs.len() > 0; {
	case wanted && g.Ended:
		n.claim(g)
	case wanted != g.member:
		g.member, g.ready = wanted, false
		n.stand(g)
	default:
		return false
	}
	return true
}

func (n *Node) stand(g *group) {
	if !g.Ended {
		n.send(g.Leader, Message{Stand: &Stand{Heads{g.Group, g.allHeads()}, g.Term, g.member, len(g.edges) > 0}})
	}
}

func (n *Node) onPlace(from *peer, place *Place) {
	g := n.groups.get(place.Group)
	if g == nil || g.Ended || g.Leader != from.name || g.Term != place.Term {
		return
	}
	n.learn(g, place.Heads.Heads, from)
	before := g.edges
	g.edges = place.Edges
	for _, name := range g.edges {
		if n.meet(name); !slices.Contains(before, name) {
			n.sendHeads(name, g, g.allHeads())
		}
	}
	if len(before) > 0 && len(g.edges) == 0 { // what it last sent along the tree may not have got far
		n.sendHeads(g.Leader, g, g.allHeads())
	}
	if place.Member && g.member && !g.ready {
		g.ready = true
		for sub := range g.subs.all() {
			n.start(sub)
		}
	}
}

func (n *Node) tickGroup(g *group) {
	switch {
	case g.Ended:
		if age := n.since(g.since); age > n.limits.Away || min(age, n.since(n.calm)) > linger {
			n.dropGroup(g)
		}
	case g.lead != nil:
		n.tickLeader(g)
	case g.member && n.missing(g.Leader, grace) && n.since(g.since) >= grace:
		n.claim(g)
	case !g.member && n.peer(g.Leader) == nil:
		n.dropGroup(g)
	}
}
