package dispatch

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// repairDelay is how long a peer must be down before trees are mended around it.
const repairDelay = time.Second

// StartTimeout is how long a new dispatcher keeps clients waiting while it meets the others.
const StartTimeout = 2 * time.Second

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
	origin   string // origin is empty until the peer has greeted.
	run      int64  // run is the first number of its run at that greeting.
	runs     Runs   // runs are those that it has told this run of this dispatcher.
	urls     []string
	neighbor bool
	state    peerState
	since    time.Time // since is when it went down, if it is down.
	briefed  bool
	asked    map[question]bool // asked holds the questions that it has not yet answered.

	pageAsked, pageSeen, pageSpread int64 // These are the last Ask, Seen and Spread that it has sent.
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

// meet returns the peer with a name, and adds it if it is new.
func (n *Node) meet(name string) *peer {
	if p := n.peer(name); p != nil {
		return p
	}
	return n.meetAt(name, nil)
}

// meetAt adds a peer or updates its URLs, and asks the host for a channel to it.
func (n *Node) meetAt(name string, urls []string) *peer {
	p := n.peers.get(name)
	if p == nil {
		p = &peer{name: name}
		n.peers.put(name, p)
	}
	if len(urls) > 0 {
		p.urls = urls
	}
	n.catalog.stale = true // The peer may be a new neighbour.
	n.markChanged(p)
	n.host.Meet(name, p.urls)
	return p
}

// Neighbor says that a dispatcher is next to this one in the graph.
func (n *Node) Neighbor(name, url string) {
	defer n.step()()
	delete(n.unreachedURLs, url)
	var urls []string
	if p := n.peer(name); p == n.self {
		return
	} else if p == nil || len(p.urls) == 0 {
		urls = []string{url}
	}
	p := n.meetAt(name, urls)
	p.neighbor = true
	if p.state == up {
		n.greet(p)
	} else {
		p.state = dialling
	}
}

// Up says that a new channel to a peer is open. What went by the last may be lost.
func (n *Node) Up(name string) {
	defer n.step()()
	p := n.meet(name)
	p.state = up
	n.catalog.stale = true
	n.greet(p)
	for l := range n.losses.all() {
		n.send(name, Message{Loss: l})
	}
	n.repeatCopies()
	n.sendPage(p)
	for g := range n.groups.all() {
		n.send(name, Message{Announce: new(g.Record)})
		if g.Leader == name {
			n.sendStand(g)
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
		p.state = down
		p.since = n.now
		p.briefed = false
		n.abandonIncoming(name)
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
	greeting := &Greeting{Origin: n.origin, URLs: n.config.URLs, Neighbor: to.neighbor, Runs: n.runs()}
	for p := range n.peers.all() {
		address := Address{Name: p.name, URLs: p.urls}
		if p.state == down {
			address.Missing = max(n.since(p.since), 1)
		}
		greeting.Peers = append(greeting.Peers, address)
	}
	n.send(to.name, Message{Greeting: greeting})
}

// onGreeting checks a peer's history, and learns of the dispatchers that it knows.
func (n *Node) onGreeting(from *peer, greeting *Greeting) {
	n.checkHistory(from, greeting)
	from.origin = greeting.Origin
	from.runs = greeting.Runs
	from.run = greeting.Runs.current()
	from.neighbor = from.neighbor || greeting.Neighbor
	delete(n.gone, from.origin) // A twin may have stood in for it.
	if _, met := n.horizon.find(from.origin); !met && len(from.runs) > 0 && len(n.horizon) < MaxPeers {
		n.horizon.trail(from.origin, n.now.Unix()).raiseFloor(from.runs[len(from.runs)-1].Last)
	}
	n.meetAt(from.name, greeting.URLs)
	for _, a := range greeting.Peers {
		switch p := n.peer(a.Name); {
		case p == nil && a.Missing < n.limits.Away && n.peers.len() < MaxPeers:
			p = n.meetAt(a.Name, a.URLs)
			if a.Missing > 0 {
				p.state = down
				p.since = n.now.Add(-a.Missing)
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
		n.fetchMissing(s)
	}
	for m := range n.moves.all() {
		if m.at == p.name {
			n.advanceMove(m)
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

// tickPeers forgets the peers that have been away too long. Their events may be lost.
func (n *Node) tickPeers() {
	if len(n.unreachedURLs) > 0 {
		n.allUpSince = n.now
	}
	for p := range n.peers.all() {
		if p.state != up {
			n.allUpSince = n.now
		}
		if n.missing(p.name, n.limits.Away) {
			n.peers.remove(p.name)
			n.markDeleted(p)
			n.host.Forget(p.name)
			n.report(Loss{ID: fmt.Sprint(cmp.Or(p.origin, p.name), " given up in ", p.run)})
		}
	}
}

// outdated reports whether nobody can still need news of an origin from that time.
func (n *Node) outdated(origin string, at int64) bool {
	if n.since(time.Unix(at, 0)) < n.limits.Away || origin == n.origin {
		return false
	}
	p := n.peer(nameOf(origin))
	if p == nil || p == n.self {
		return true
	}
	return p.origin != "" && p.origin != origin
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
		s.forgetChecks()
		if s.Fence != nil && n.since(time.Unix(s.Fence.Until, 0)) > max(n.limits.Age, n.limits.Away) {
			s.Fence = nil
		}
		for sub := range s.subs.all() {
			for st := range sub.streams.all() {
				_, recent := n.clockOf(s).find(st.Origin)
				isUnused := !recent && len(st.queue) == 0 && sub.group.heads.get(st.Origin) == nil
				if sub.group.ready && isUnused && n.outdated(st.Origin, 0) {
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
