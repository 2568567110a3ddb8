package dispatch

// This file keeps each subscription's streams whole: it takes parcels in order
// and once, and fetches or reports what is missing. causal.go lets them out.

// maxHeld bounds the bytes that a session holds back. What does not fit is
// fetched later.
const maxHeld = 4 << 20

// A Cursor says how much of a stream a subscription has had.
type Cursor struct {
	Origin string
	Position
	Loose bool `kqml:",omitempty"` // the count may be too low
}

type stream struct {
	Cursor
	sub    *subscription
	queue  []*Parcel // those that follow the cursor, held back
	want   int64     // a parcel that is known to exist, because another comes after it
	behind bool      // it is in its session's list
	urgent bool      // what it lacks is unlikely to be on its way

	fetchedAfter int64 // the cursor at its last fetch
	fetches      int   // from there, since the session was last hurried
}

// maxFetches stops a replay that does not help from drawing the next at once, for ever.
const maxFetches = 4

func (sub *subscription) stream(origin string) *stream {
	st := sub.streams.get(origin)
	if st == nil {
		st = &stream{Cursor: Cursor{Origin: origin}, sub: sub}
		sub.streams.put(origin, st)
	}
	return st
}

// passed reports whether nothing up to seq is still to be delivered.
func (st *stream) passed(seq int64) bool {
	return st.Seq >= seq || len(st.queue) > 0 && st.queue[0].Seq > seq
}

// lacks reports whether the next parcel is known to exist, and is not at hand.
func (st *stream) lacks() bool {
	return len(st.queue) == 0 && st.Seq < max(st.want, st.sub.group.reach(st.Origin).Seq)
}

// watch lists the stream with its session, until it has caught up.
func (st *stream) watch() {
	if s := st.sub.session; !st.behind {
		st.behind, s.behind = true, append(s.behind, st)
	}
}

// offer gives a parcel to each subscription that is ready for it.
func (n *Node) offer(p *Parcel) {
	for _, m := range p.Marks {
		g := n.groups.get(m.Group)
		if g == nil {
			continue
		}
		g.raise(p.head(m))
		for sub := range g.subs.all() {
			if sub.active() {
				sub.stream(p.Origin).take(p, m)
				n.stir(sub.session)
			}
		}
	}
	n.serveStirred()
}

func (st *stream) take(p *Parcel, m Mark) {
	s, last := st.sub.session, st.Seq
	if len(st.queue) > 0 {
		last = st.queue[len(st.queue)-1].Seq
	}
	if repeat := p.Seq <= last; repeat {
		return
	}
	if st.watch(); m.Seq > last || len(st.queue) > 0 && s.held > maxHeld {
		st.urgent = true
		return
	}
	st.queue, s.held = append(st.queue, p), s.held+p.size()
}

// alert has the group's subscriptions look at a head that may have risen.
func (n *Node) alert(g *group, origin string, urgent bool) {
	for sub := range g.subs.all() {
		if sub.active() {
			st := sub.stream(origin)
			st.urgent = st.urgent || urgent
			st.watch()
			n.stir(sub.session)
		}
	}
}

// hurry has a session fetch whatever it still lacks.
func (n *Node) hurry(s *session) {
	for _, st := range s.behind {
		st.urgent, st.fetches = true, 0
		n.stir(s)
	}
}

// catchUp reports whether the stream has nothing left to deliver or to fetch.
func (n *Node) catchUp(st *stream) bool {
	if len(st.queue) > 0 {
		return false
	}
	head := st.sub.group.reach(st.Origin)
	if _, gone := n.gone[st.Origin]; gone || head.Seq <= st.Seq {
		n.skip(st, head.Seq, 0)
	}
	lacks := st.lacks()
	if lacks && st.urgent {
		n.fetch(st)
	}
	st.urgent = false
	return !lacks
}

func (n *Node) fetch(st *stream) {
	if st.fetchedAfter != st.Seq {
		st.fetchedAfter, st.fetches = st.Seq, 0
	}
	group := st.sub.group.Group
	if st.fetches < maxFetches && n.ask(question{st.Origin, group}, Message{Fetch: &Fetch{group, st.Origin, st.Seq}}) {
		st.fetches++
	}
}

// skip gives up a stream's events up to seq, and reports as many as it knows of.
// If there were more, a later position shows it.
func (n *Node) skip(st *stream, seq, atLeast int64) {
	jumps := seq > st.Seq
	if head := st.sub.group.reach(st.Origin); head.Seq <= max(seq, st.Seq) && (jumps || !st.Loose) {
		atLeast = max(atLeast, head.Count-st.Count)
	}
	if jumps {
		st.Seq, st.Loose = seq, false
	}
	if jumps || atLeast > 0 {
		st.Count += atLeast
		n.note(st.sub)
		n.lose(st.sub.session, atLeast)
	}
}

func (n *Node) onReplay(from *peer, r *Replay) {
	delete(from.asked, question{r.Origin, r.Group})
	g := n.groups.get(r.Group)
	if g == nil {
		return
	}
	progress := len(r.Parcels) > 0
	for sub := range g.subs.all() {
		if !sub.active() {
			continue
		}
		if st := sub.stream(r.Origin); len(st.queue) == 0 && st.Seq < r.Trimmed.Seq {
			lost := r.Trimmed.Count - st.Count
			if lost < 0 { // the origin had forgotten the group, and counts anew
				lost = 1
			}
			st.Position, st.Loose, progress = r.Trimmed, false, true
			n.note(sub)
			n.lose(sub.session, lost)
		}
	}
	for _, p := range r.Parcels {
		if p.sound() {
			n.counts.Fetched += p.Count
			n.offer(p)
		}
	}
	n.alert(g, r.Origin, progress)
}

func (n *Node) onGone(from *peer, origin string) {
	if nameOf(origin) != from.name {
		return
	}
	n.gone[origin] = n.now
	for s := range n.sessions.all() {
		if s.Leaving == origin {
			n.thaw(s)
		}
		n.hurry(s)
	}
}
