package dispatch

import "slices"

// A leaderState is what a group's leader knows in one term.
type leaderState struct {
	tree Tree
	told table[string, *placement]

	// Nobody is placed until each dispatcher within reach has answered the record.
	// From then on, all of them publish to the group, and their heads are known.
	heard  map[string]bool // heard is nil once they all have.
	ticked bool
}

// A placement is what a dispatcher was last told.
type placement struct {
	name  string
	edges []string
	stale bool
}

func newLeaderState(tree Tree) *leaderState {
	tree.prune()
	return &leaderState{tree: tree, heard: map[string]bool{}}
}

// onStand records at the leader whether a dispatcher is a member.
func (n *Node) onStand(from *peer, s *Stand) {
	g := n.groups.get(s.Group)
	// If the term is unknown, its record is on its way, and will ask again.
	if g == nil || s.Term > g.Term {
		return
	}
	if g.lead == nil || s.Term < g.Term {
		n.send(from.name, Message{Announce: new(g.Record)})
		return
	}
	l := g.lead
	if l.heard != nil {
		l.heard[from.name] = true
	}
	n.learn(g, s.Heads.Heads)
	if s.Member {
		l.tree.join(from.name)
	} else {
		l.tree.leave(from.name)
	}
	if s.Member || s.Relay {
		l.told.put(from.name, &placement{name: from.name, stale: true})
	}
	n.sendPlacements(g)
}

// sendPlacements tells each dispatcher whose edges have changed. A leader that is no longer a member resigns.
func (n *Node) sendPlacements(g *group) {
	l := g.lead
	if l.heard != nil && (!l.heard[n.self.name] || len(n.unheard(l)) > 0) {
		return
	}
	l.heard = nil
	if !l.tree[0].Member {
		n.resign(g)
		return
	}
	for _, b := range l.tree {
		if l.told.get(b.Name) == nil {
			l.told.put(b.Name, &placement{name: b.Name, stale: true})
		}
	}
	for told := range l.told.all() {
		at := l.tree.find(told.name)
		edges := l.tree.edges(told.name)
		if told.stale || !slices.Equal(edges, told.edges) {
			told.edges = edges
			told.stale = false
			isMember := at >= 0 && l.tree[at].Member
			place := &Place{Heads: Heads{g.Group, g.allHeads()}, Term: g.Term, Member: isMember, Edges: edges}
			n.send(told.name, Message{Place: place})
		}
		if at < 0 {
			l.told.remove(told.name)
		}
	}
}

// unheard names the dispatchers within reach that have not yet answered the leader's record.
func (n *Node) unheard(l *leaderState) (names []string) {
	for p := range n.peers.all() {
		if p.state != down && !l.heard[p.name] {
			names = append(names, p.name)
		}
	}
	return names
}

// resign hands the tree to the nearest member, or ends a group that has none.
func (n *Node) resign(g *group) {
	next := &Record{Group: g.Group, Filter: g.Filter, Term: g.Term + 1, Leader: n.self.name, Ended: true}
	for _, b := range g.lead.tree.rootedAt(n.self.name) {
		if b.Member && !n.missing(b.Name, 0) {
			next.Leader = b.Name
			next.Ended = false
			next.Tree = slices.Clone(g.lead.tree)
			break
		}
	}
	n.announce(g, next, n.self)
}

// tickLeader repairs the tree around dispatchers that are down, and asks again those that have not
// answered.
func (n *Node) tickLeader(g *group) {
	l := g.lead
	changed := l.heard != nil
	missing := func(b Branch) bool { return n.missing(b.Name, repairDelay) }
	for i := slices.IndexFunc(l.tree, missing); i >= 0; i = slices.IndexFunc(l.tree, missing) {
		l.tree.cut(l.tree[i].Name)
		changed = true
	}
	// The graph may be cut, so the record is also sent directly.
	if l.heard != nil && l.ticked {
		for _, name := range n.unheard(l) {
			n.send(name, Message{Announce: new(g.Record)})
		}
	}
	l.ticked = true
	if changed {
		n.sendPlacements(g)
	}
}
