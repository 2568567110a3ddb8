package dispatch

import "slices"

// This file moves chunks and heads along trees. A dispatcher passes on only what
// is news to it, so nothing circles even while a tree changes. Both ends of a new
// edge tell each other all their heads, so no news is left behind.

type head struct {
	Head
	// spread is the last number that has been passed along the tree. A later head may be known from
	// elsewhere.
	spread int64
}

func (g *group) allHeads() []Head {
	heads := slices.Grow([]Head(nil), g.heads.len())
	for h := range g.heads.all() {
		heads = append(heads, h.Head)
	}
	return heads
}

// headOf returns the known head of the group's stream from an origin.
func (g *group) headOf(origin string) Position {
	if h := g.heads.get(origin); h != nil {
		return h.Position
	}
	return Position{}
}

// raise notes a head, and returns its entry.
func (g *group) raise(to Head) *head {
	h := g.heads.get(to.Origin)
	if h == nil {
		h = &head{Head: to}
		g.heads.put(to.Origin, h)
	} else if to.Seq > h.Seq {
		h.Head = to
	}
	return h
}

// spread notes a head, and reports whether it is news to the tree.
func (g *group) spread(to Head) bool {
	h := g.raise(to)
	news := to.Seq > h.spread
	h.spread = max(h.spread, to.Seq)
	return news
}

func (n *Node) sendHeads(to string, g *group, heads []Head) {
	if len(heads) > 0 {
		n.send(to, Message{Heads: &Heads{g.Group, heads}})
	}
}

func (n *Node) onHeads(heads *Heads) {
	if g := n.groups.get(heads.Group); g != nil {
		n.learn(g, heads.Heads)
	}
}

// learn passes news to the one that told it as well. That may have had the head from another
// group's chunk, and so never have passed it along its side of this tree.
func (n *Node) learn(g *group, heads []Head) {
	var news []Head
	for _, h := range heads {
		if !n.outdated(h.Origin, h.At) && g.spread(h) {
			news = append(news, h)
			n.recheckGroup(g, h.Origin, true)
		}
	}
	for _, name := range g.edges {
		n.sendHeads(name, g, news)
	}
}

func (n *Node) onCarry(from *peer, c *Carry) {
	if c.Chunk.isValid() {
		n.counts.Carried += c.Chunk.Count
		n.carry(c.Chunk, c.Groups, from)
	}
}

// carry sends a chunk on for the named groups, once to each next dispatcher, and
// offers it to the subscriptions here.
func (n *Node) carry(p *Chunk, groups []string, from *peer) {
	type hop struct {
		to     string
		groups []string
	}
	var hops []hop
	for _, id := range groups {
		g := n.groups.get(id)
		mark, marked := p.mark(id)
		if g == nil || !marked {
			continue
		}
		isNews := g.spread(p.head(mark))
		if !isNews || g.Ended {
			continue
		}
		next := g.edges
		if len(next) == 0 && from == n.self && g.lead == nil {
			next = []string{g.Leader}
		}
		for _, name := range next {
			if i := slices.IndexFunc(hops, func(h hop) bool { return h.to == name }); i >= 0 {
				hops[i].groups = append(hops[i].groups, id)
			} else if name != from.name {
				hops = append(hops, hop{name, []string{id}})
			}
		}
	}
	for _, h := range hops {
		n.send(h.to, Message{Carry: &Carry{h.groups, p}})
	}
	n.offer(p)
}
