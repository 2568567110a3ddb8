package dispatch

import "slices"

// A leadership is what a group's leader knows in one term.
type leadership struct {
	tree Tree
	told table[string, *placing]

	// Nobody is placed until each dispatcher within reach has answered the record.
	// From then on, all of them publish to the group, and their heads are known.
	heard  map[string]bool // nil once they all have
	ticked bool
}

// A placing is what a dispatcher was last told.
type placing struct {
	name  string
	edges []string
	stale bool
}

func newLeadership(tree Tree) *leadership {
	tree.prune()
	return &leadership{tree: tree, heard: map[string]bool{}}
}

func (n *Node) onStand(from *peer, s *Stand) {
	g := n.groups.get(s.Group)
	if g == nil || s.Term > g.Term { // the record is on its way, and it will ask again
		return
	} else if g.lead == nil || s.Term < g.Term {
		n.send(from.name, Message{Announce: new(g.Record)})
		return
	}
	l := g.lead
	if l.heard != nil {
		l.heard[from.name] = true
	}
	n.learn(g, s.Heads.Heads, from)
	if s.Member {
		l.tree.join(from.name)
	} else {
		l.tree.leave(from.name)
	}
	if s.Member || s.Relay {
		l.told.put(from.name, &placing{name: from.name, stale: true})
	}
	n.arrange(g)
}

// arrange acts on the tree as it now is.
func (n *Node) arrange(g *group) {
	l := g.lead
	if l.heard != nil && (!l.heard[n.self.name] || len(n.unheard(l)) > 0) {
		return
	}
	if l.heard = nil; !l.tree[0].Member {
		n.resign(g)
		return
	}
	for _, b := range l.tree {
		if l.told.get(b.Name) == nil {
			l.told.put(b.Name, &placing{name: b.Name, stale: true})
		}
	}
	for told := range l.told.all() {
		at, edges := l.tree.find(told.name), l.tree.edges(told.name)
		if told.stale || !slices.Equal(edges, told.edges) {
			told.edges, told.stale = edges, false
			n.send(told.name, Message{Place: &Place{Heads{g.Group, g.allHeads()}, g.Term, at >= 0 && l.tree[at].Member, edges}})
		}
		if at < 0 {
			l.told.remove(told.name)
		}
	}
}

func (n *Node) unheard(l *leadership) (names []string) {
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
			next.Leader, next.Ended, next.Tree = b.Name, false, slices.Clone(g.lead.tree)
			break
		}
	}
	n.announce(g, next, n.self)
}

func (n *Node) tickLeader(g *group) {
	l := g.lead
	changed := l.heard != nil
	missing := func(b Branch) bool { return n.missing(b.Name, grace) }
	for i := slices.IndexFunc(l.tree, missing); i >= 0; i = slices.IndexFunc(l.tree, missing) {
		l.tree.cut(l.tree[i].Name)
		changed = true
	}
	if l.heard != nil && l.ticked { // the graph may be cut
		for _, name := range n.unheard(l) {
			n.send(name, Message{Announce: new(g.Record)})
		}
	}
	if l.ticked = true; changed {
		n.arrange(g)
	}
}
