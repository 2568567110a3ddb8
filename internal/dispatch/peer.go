package dispatch

import (
	"slices"
	"time"
)

// grace is how long a peer must be down before trees are mended around it.
const grace = time.Second

// MaxPeers bounds how many dispatchers one will hear of from others.
const MaxPeers = 1000

type peerState uint8

const (
	dialling peerState = iota
	up
	down
)

type peer struct {
	name     string
	origin   string // empty until it has greeted
	urls     []string
	neighbor bool
	state    peerState
	since    time.Time // if it is down
	briefed  bool
	asked    map[question]bool // those not yet answered

	pageAsked, pageSeen, pageSpread int64 // the last that it has said of each
	owedPage, owedSeen              bool
}

// A question is a Fetch, or with no group a Probe.
type question struct{ origin, group string }

func (n *Node) peer(name string) *peer {
	if name == n.self.name {
		return n.self
	}
	return n.peers.get(name)
}

func (n *Node) meet(name string) *peer {
	if p := n.peer(name); p != nil {
		return p
	}
	return n.meetAt(name, nil)
}

func (n *Node) meetAt(name string, urls []string) *peer {
	p := n.peers.get(name)
	if p == nil {
		p = &peer{name: name}
		n.peers.put(name, p)
	}
	if len(urls) > 0 {
		p.urls = urls
	}
	n.catalog.stale = true // it may be a new neighbour
	n.note(p)
	n.host.Meet(name, p.urls)
	return p
}

// Neighbor says that a dispatcher is next to this one in the graph.
func (n *Node) Neighbor(name, url string) {
	defer n.step()()
	var urls []string
	if p := n.peer(name); p == n.self {
		return
	} else if p == nil || len(p.urls) == 0 {
		urls = []string{url}
	}
	p := n.meetAt(name, urls)
	if p.neighbor = true; p.state == up {
		n.greet(p)
	} else {
		p.state = dialling
	}
}

// Up says that a new channel to a peer is open. What went by the last may be lost.
func (n *Node) Up(name string) {
	defer n.step()()
	p := n.meet(name)
	p.state, n.catalog.stale = up, true
	n.greet(p)
	n.sendPage(p)
	for g := range n.groups.all() {
		n.send(name, Message{Announce: new(g.Record)})
		if g.Leader == name {
			n.stand(g)
		}
		if slices.Contains(g.edges, name) {
			n.sendHeads(name, g, g.allHeads())
		}
	}
	n.send(name, Message{Briefed: true})
	n.askAgain(p)
}

// Down says that the channel to a peer has broken, or could not be opened.
func (n *Node) Down(name string) {
	defer n.step()()
	if p := n.peers.get(name); p != nil && p.state != down {
		p.state, p.since, p.briefed = down, n.now, false
		n.abandonArrivals(name)
		n.catalog.stale = true
	}
}

// Settled reports whether each known peer has sent its groups, or is down.
func (n *Node) Settled() bool {
	for p := range n.peers.all() {
		if p.state == dialling || p.state == up && !p.briefed {
			return false
		}
	}
	return true
}

func (n *Node) greet(to *peer) {
	greeting := &Greeting{Origin: n.origin, URLs: n.config.URLs, Neighbor: to.neighbor}
	for p := range n.peers.all() {
		address := Address{Name: p.name, URLs: p.urls}
		if p.state == down {
			address.Missing = max(n.since(p.since), 1)
		}
		greeting.Peers = append(greeting.Peers, address)
	}
	n.send(to.name, Message{Greeting: greeting})
}

func (n *Node) onGreeting(from *peer, greeting *Greeting) {
	from.origin, from.neighbor = greeting.Origin, from.neighbor || greeting.Neighbor
	n.meetAt(from.name, greeting.URLs)
	for _, a := range greeting.Peers {
		switch p := n.peer(a.Name); {
		case p == nil && a.Missing < n.limits.Away && n.peers.len() < MaxPeers:
			if p = n.meetAt(a.Name, a.URLs); a.Missing > 0 {
				p.state, p.since = down, n.now.Add(-a.Missing)
			}
		case p != nil && p.state != up && a.Missing == 0:
			n.meetAt(a.Name, a.URLs)
		}
	}
	n.askAgain(from)
}

// askAgain follows a new channel either way, as a question or its answer may have
// gone with the old one.
func (n *Node) askAgain(p *peer) {
	clear(p.asked)
	for s := range n.sessions.all() {
		if s.Leaving != "" && nameOf(s.Leaving) == p.name {
			n.sendPiece(s, 0)
		}
		n.hurry(s)
	}
	for m := range n.moves.all() {
		if m.at == p.name {
			n.pursue(m)
		}
	}
}

// ask sends a question to an origin, unless the same one is on its way.
func (n *Node) ask(q question, m Message) (sent bool) {
	p := n.peer(nameOf(q.origin))
	if p == nil || p.state != up || p.asked[q] {
		return false
	}
	if p.asked == nil {
		p.asked = map[question]bool{}
	}
	p.asked[q] = true
	n.send(p.name, m)
	return true
}

// missing reports whether a dispatcher has been out of reach for that long.
func (n *Node) missing(name string, d time.Duration) bool {
	p := n.peer(name)
	return p == nil || p.state == down && n.since(p.since) >= d
}

func (n *Node) tickPeers() {
	for p := range n.peers.all() {
		if p.state != up {
			n.calm = n.now
		}
		if n.missing(p.name, n.limits.Away) {
			n.peers.remove(p.name)
			n.erase(p)
			n.host.Forget(p.name)
		}
	}
}

// outdated reports whether nobody can still need news of an origin from that time.
func (n *Node) outdated(origin string, at int64) bool {
	if n.since(time.Unix(at, 0)) < n.limits.Away || origin == n.origin {
		return false
	}
	p := n.peer(nameOf(origin))
	return p == nil || p == n.self || p.origin != "" && p.origin != origin
}

// sweepOrigins keeps dispatchers that come and go from leaving traces for ever.
func (n *Node) sweepOrigins() {
	for g := range n.groups.all() {
		for h := range g.heads.all() {
			if n.outdated(h.Origin, h.At) {
				g.heads.remove(h.Origin)
			}
		}
	}
	outdated := func(t Trail) bool { return n.outdated(t.Origin, t.At) }
	n.plain = slices.DeleteFunc(n.plain, outdated)
	for s := range n.sessions.all() {
		s.Clock = slices.DeleteFunc(s.Clock, outdated)
		for sub := range s.subs.all() {
			for st := range sub.streams.all() {
				_, recent := n.clockOf(s).find(st.Origin)
				if sub.group.ready && !recent && len(st.queue) == 0 && sub.group.heads.get(st.Origin) == nil && n.outdated(st.Origin, 0) {
					st.want = 0
					sub.streams.remove(st.Origin)
				}
			}
		}
	}
	for origin, at := range n.gone {
		if n.outdated(origin, at.Unix()) {
			delete(n.gone, origin)
		}
	}
	clear(n.vouched)
}
