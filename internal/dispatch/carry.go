package dispatch

import "slices"

// This file moves parcels and heads along trees. A dispatcher passes on only what
// is news to it, so nothing circles even while a tree changes. Both ends of a new
// edge tell each other all their heads, so no news is left behind.

type head struct {
	Head
	spread int64 // what has been passed along the tree; the head may be known otherwise
}

func (g *group) allHeads() (heads []Head) {
	for h := range g.heads.all() {
		heads = append(heads, h.Head)
	}
	return heads
}

// reach returns the known head of the group's stream from an origin.
func (g *group) reach(origin string) Position {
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

func (n *Node) onHeads(from *peer, heads *Heads) {
	if g := n.groups.get(heads.Group); g != nil {
		n.learn(g, heads.Heads, from)
	}
}

func (n *Node) learn(g *group, heads []Head, from *peer) {
	var news []Head
	for _, h := range heads {
		if !n.outdated(h.Origin, h.At) && g.spread(h) {
			news = append(news, h)
			n.alert(g, h.Origin, true)
		}
	}
	for _, name := range g.edges {
		if name != from.name {
			n.sendHeads(name, g, news)
		}
	}
}

func (n *Node) onCarry(from *peer, c *Carry) {
	if c.Parcel.sound() {
		n.counts.Carried += c.Parcel.Count
		n.carry(c.Parcel, c.Groups, from)
	}
}

// carry sends a parcel on for the named groups, once to each next dispatcher, and
// offers it to the subscriptions here.
func (n *Node) carry(p *Parcel, groups []string, from *peer) {
	type hop struct {
		to     string
		groups []string
	}
	var hops []hop
	for _, id := range groups {
		g := n.groups.get(id)
		mark, marked := p.mark(id)
		if g == nil || !marked || !g.spread(p.head(mark)) || g.Ended {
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
