package dispatch

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strconv"
	"time"

	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// This file is every dispatcher's part in a group. leader.go is the leader's.

// maxTable bounds the bytes of the groups that a dispatcher's clients can found.
// It takes twice as much from others.
const maxTable = 8 << 20

// endedGroupGrace is how long an ended group's events are still logged, counted from when
// all peers are up. Until then, one that was out of reach may yet be a member.
const endedGroupGrace = 30 * time.Second

// A group is all the subscriptions in the network that have one filter, as this dispatcher knows it.
type group struct {
	Record
	filter *rule.Filter
	since  time.Time // since is when the record was adopted.

	subs   table[*session, *subscription]
	member bool     // member is what the leader was last told.
	ready  bool     // ready says that the leader has placed this dispatcher as a member.
	edges  []string // edges names this dispatcher's neighbours in the tree.
	heads  table[string, *head]
	own    originStream
	lead   *leaderState // lead is nil unless this dispatcher leads the group.
}

// groupOf names a group by 64 bits of its filter's hash.
func groupOf(f *rule.Filter) string {
	hash := sha256.Sum256([]byte(f.Key()))
	return "g" + strconv.FormatUint(binary.BigEndian.Uint64(hash[:]), 36)
}

// weight is what a group with that filter counts for against maxTable.
func weight(f *rule.Filter) int { return len(f.String()) + 128 }

// addGroup lists a group as one that nobody leads.
func (n *Node) addGroup(id string, f *rule.Filter) *group {
	g := &group{Record: Record{Group: id, Filter: f.String(), Ended: true}, filter: f, since: n.now}
	n.startOriginStream(g, originStream{start: n.log.seq, latest: n.log.latest, head: Position{Seq: n.log.seq}})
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
	n.markDeleted(g)
}

// groupFor returns the group for a client's filter, which is new if need be.
func (n *Node) groupFor(f *rule.Filter) (*group, error) {
	id := groupOf(f)
	switch g := n.groups.get(id); {
	case g != nil && g.filter.Key() == f.Key():
		return g, nil
	case g != nil:
		return nil, fault.Errorf(object.ErrNameTaken, "this subscription has the same hash as another: write it differently")
	case n.tableSize+weight(f) > maxTable:
		return nil, fault.Errorf(object.ErrLimit, "too many different subscriptions: the limit for a network is %d bytes of them", maxTable)
	}
	return n.addGroup(id, f), nil
}

// compare returns a positive number if r wins over the other record, as [Record] describes.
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
			// The leader waits for an answer, even about a group that is not taken on.
			if r.Leader == from.name && !r.Ended {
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
		n.sendStand(g)
	}
}

// announce adopts a record and passes it on along the graph. As each dispatcher
// adopts a record once, it cannot go round a cycle.
func (n *Node) announce(g *group, r *Record, from *peer) {
	for p := range n.peers.all() {
		isChosenLeader := from == n.self && p.name == r.Leader
		if p != from && (p.neighbor || isChosenLeader) {
			n.send(p.name, Message{Announce: r})
		}
	}
	g.Term = r.Term
	g.Leader = r.Leader
	g.Ended = r.Ended
	g.since = n.now
	g.lead = nil
	n.markChanged(g)
	if g.Ended {
		g.edges = nil
		g.ready = false
		g.member = false
	} else if n.meet(g.Leader) == n.self {
		g.lead = newLeaderState(r.Tree.rootedAt(g.Leader))
	}
	if !n.updateMembership(g) {
		n.sendStand(g)
	}
}

// claim makes this dispatcher the leader of a group that has none.
func (n *Node) claim(g *group) {
	n.announce(g, &Record{Group: g.Group, Filter: g.Filter, Term: g.Term + 1, Leader: n.self.name}, n.self)
}

// updateMembership joins or leaves a group as its subscriptions require, and reports
// whether it did either.
func (n *Node) updateMembership(g *group) bool {
	switch wanted := g.subs.len() > 0; {
	case wanted && g.Ended:
		n.claim(g)
	case wanted != g.member:
		g.member = wanted
		g.ready = false
		n.sendStand(g)
	default:
		return false
	}
	return true
}

// sendStand tells a group's leader whether this dispatcher is a member, and which heads it knows.
func (n *Node) sendStand(g *group) {
	if !g.Ended {
		stand := &Stand{
			Heads:  Heads{g.Group, g.allHeads()},
			Term:   g.Term,
			Member: g.member,
			Relay:  len(g.edges) > 0,
		}
		n.send(g.Leader, Message{Stand: stand})
	}
}

// onPlace takes the edges that the leader has given this dispatcher. Once it is placed as a member,
// its subscriptions start.
func (n *Node) onPlace(from *peer, place *Place) {
	g := n.groups.get(place.Group)
	if g == nil || g.Ended || g.Leader != from.name || g.Term != place.Term {
		return
	}
	n.learn(g, place.Heads.Heads)
	before := g.edges
	g.edges = place.Edges
	for _, name := range g.edges {
		n.meet(name)
		if !slices.Contains(before, name) {
			n.sendHeads(name, g, g.allHeads())
		}
	}
	// What this dispatcher last sent along the tree may not have got far.
	if len(before) > 0 && len(g.edges) == 0 {
		n.sendHeads(g.Leader, g, g.allHeads())
	}
	if place.Member && g.member && !g.ready {
		g.ready = true
		for sub := range g.subs.all() {
			n.start(sub)
		}
	}
}

// tickGroup drops a group that is no longer needed, and takes over one whose leader has gone.
func (n *Node) tickGroup(g *group) {
	switch {
	case g.Ended:
		if age := n.since(g.since); age > n.limits.Away || min(age, n.since(n.allUpSince)) > endedGroupGrace {
			n.dropGroup(g)
		}
	case g.lead != nil:
		n.tickLeader(g)
	case g.member && n.missing(g.Leader, repairDelay) && n.since(g.since) >= repairDelay:
		n.claim(g)
	case !g.member && n.peer(g.Leader) == nil:
		n.dropGroup(g)
	}
}
