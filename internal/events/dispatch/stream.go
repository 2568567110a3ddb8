package dispatch

import "time"

// This file keeps each subscription's streams whole: it takes chunks in order
// and once, and fetches or reports what is missing. causal.go lets them out.

// maxHeld bounds the bytes that a session holds back. What does not fit is
// fetched later.
const maxHeld = 4 << 20

// A Cursor says how much of a stream a subscription has had.
type Cursor struct {
	Origin string
	Position
	Loose bool `kqml:",omitempty"` // Loose says that the count may be too low.
	Late  bool `kqml:",omitempty"` // Late says that it may be in the stream's late part.

	// Guessed says that the cursor has jumped, so that a head behind it may yet show more events.
	Guessed bool `kqml:",omitempty"`
	// Uncounted says that the count is that of a run which the origin has forgotten.
	Uncounted bool `kqml:",omitempty"`
}

// A stream is one subscription's place in what one origin publishes to its group.
type stream struct {
	Cursor
	sub    *subscription
	queue  []*Chunk // queue holds back the chunks that follow the cursor.
	want   int64    // want is a chunk that is known to exist, because another comes after it.
	behind bool     // behind says that the stream is in its session's list.
	urgent bool     // urgent says that what it lacks is unlikely to be on its way.

	fetchedAfter int64 // fetchedAfter is the cursor at its last fetch.
	fetches      int   // fetches counts those from there, since the session last fetched what it was missing.

	checked checkProgress // checked is for the first chunk in the queue.

	answered    bool  // answered is set once the origin has said that the cursor is past any late part.
	lateThrough int64 // lateThrough is the end of the piece of the late part that is in the queue, or 0.
	lateEnd     int64 // lateEnd is the end of the late part.
	toldOfDrop  bool  // toldOfDrop is set once the session knows that the late part lacks events.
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

// moveTo puts the cursor at a position whose count is exact.
func (st *stream) moveTo(p Position) {
	st.Position = p
	st.Loose = false
	st.Guessed = false
	st.Uncounted = false
}

// passed reports whether nothing up to seq is still to be delivered.
func (st *stream) passed(seq int64) bool {
	return st.Seq >= seq || len(st.queue) > 0 && st.queue[0].Seq > seq
}

// lacks reports whether the next chunk is known to exist, and is not at hand.
func (st *stream) lacks() bool {
	return len(st.queue) == 0 && st.Seq < max(st.want, st.sub.group.headOf(st.Origin).Seq)
}

// watch lists the stream with its session, until it has caught up.
func (st *stream) watch() {
	if s := st.sub.session; !st.behind {
		st.behind = true
		s.behind = append(s.behind, st)
	}
}

// offer gives a chunk to each subscription that is ready for it.
func (n *Node) offer(p *Chunk) {
	for _, m := range p.Marks {
		g := n.groups.get(m.Group)
		if g == nil {
			continue
		}
		g.raise(p.head(m))
		for sub := range g.subs.all() {
			if sub.active() {
				sub.stream(p.Origin).take(p, m)
				n.schedule(sub.session)
			}
		}
	}
	n.serveScheduled()
}

// take queues a chunk if it is the next in the stream. A repeat is dropped, and one that comes early
// or does not fit is fetched later.
func (st *stream) take(p *Chunk, m Mark) {
	s := st.sub.session
	last := st.Seq
	if len(st.queue) > 0 {
		last = st.queue[len(st.queue)-1].Seq
	}
	if repeat := p.Seq <= last; repeat {
		return
	}
	st.watch()
	if m.Seq > last || len(st.queue) > 0 && s.held > maxHeld {
		st.urgent = true
		return
	}
	st.queue = append(st.queue, p)
	s.held += p.size()
}

// recheckGroup has the group's subscriptions look at a head that may have risen.
func (n *Node) recheckGroup(g *group, origin string, urgent bool) {
	for sub := range g.subs.all() {
		if sub.active() {
			st := sub.stream(origin)
			st.urgent = st.urgent || urgent
			st.watch()
			n.schedule(sub.session)
		}
	}
}

// fetchMissing has a session fetch whatever it still lacks.
func (n *Node) fetchMissing(s *session) {
	for _, st := range s.behind {
		st.urgent = true
		st.fetches = 0
		n.schedule(s)
	}
}

// catchUp reports whether the stream has nothing left to deliver or to fetch.
func (n *Node) catchUp(st *stream) bool {
	if len(st.queue) > 0 {
		return false
	}
	n.finishLate(st)
	head := st.sub.group.headOf(st.Origin)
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

// fetch asks the origin for what follows a stream's cursor.
func (n *Node) fetch(st *stream) {
	if st.fetchedAfter != st.Seq {
		st.fetchedAfter = st.Seq
		st.fetches = 0
	}
	group := st.sub.group.Group
	if st.fetches < maxFetches && n.ask(question{st.Origin, group}, Message{Fetch: &Fetch{Group: group, Origin: st.Origin, After: st.Seq}}) {
		st.fetches++
	}
}

// skip gives up a stream's events up to seq, and reports as many as it knows of.
// If there were more, a later position shows it.
func (n *Node) skip(st *stream, seq, atLeast int64) {
	jumps := seq > st.Seq
	head := st.sub.group.headOf(st.Origin)
	mayShowMore := jumps || st.Guessed && !st.Loose
	if head.Seq <= max(seq, st.Seq) && mayShowMore && !st.Uncounted {
		atLeast = max(atLeast, head.Count-st.Count)
	}
	if jumps {
		st.Seq = seq
		st.Loose = false
		st.Guessed = true
	}
	if jumps || atLeast > 0 {
		st.Count += atLeast
		n.markChanged(st.sub)
		n.addGap(st.sub.session, atLeast)
	}
}

// giveUp is skip for chunks whose origin cannot be asked, of which the last is from that Unix time.
func (n *Node) giveUp(st *stream, seq, atLeast, at int64) {
	// No later position counts the events of a late part.
	if st.mayBeLate() && time.Unix(at, 0).Add(clockSlack).After(st.sub.since) {
		st.Late = true
		n.noteUnknownLoss(st.sub.session)
	}
	head := st.sub.group.headOf(st.Origin)
	if n.isForgotten(st.Origin, st.Seq) || n.isForgotten(st.Origin, head.Seq) {
		st.Uncounted = true
	}
	if st.Uncounted {
		n.noteUnknownLoss(st.sub.session)
	}
	n.skip(st, seq, atLeast)
}

func (n *Node) onReplay(from *peer, r *Replay) {
	delete(from.asked, question{r.Origin, r.Group})
	g := n.groups.get(r.Group)
	if g == nil {
		return
	}
	progress := len(r.Chunks) > 0
	for sub := range g.subs.all() {
		if sub.active() && !r.Unheard && n.placeCursor(sub.stream(r.Origin), r) {
			progress = true
		}
	}
	for _, p := range r.Chunks {
		if p.isValid() {
			n.counts.Fetched += p.Count
			n.offer(p)
		}
	}
	n.recheckGroup(g, r.Origin, progress)
}

// placeCursor moves a stream over what a replay shows that it cannot have, and reports whether it has moved.
func (n *Node) placeCursor(st *stream, r *Replay) bool {
	n.finishLate(st)
	moved := false
	if st.Seq < r.Start {
		moved = n.takeLate(st, r.Start, r.Late)
	}
	if st.Seq < r.Start || len(st.queue) > 0 {
		return moved
	}
	st.answered = true
	st.Late = false
	if st.Seq < r.Trimmed.Seq {
		// An origin counts anew if it has forgotten the group, or the run that the cursor is in.
		lost := r.Trimmed.Count - st.Count
		isTooFew := lost < 0 || lost == 0 && r.Trimmed.Count > 0
		if isTooFew || st.Uncounted || n.isForgotten(st.Origin, st.Seq) {
			n.noteUnknownLoss(st.sub.session)
		} else {
			n.addGap(st.sub.session, lost)
		}
		st.moveTo(r.Trimmed)
		n.markChanged(st.sub)
		moved = true
	}
	// Chunks that are known to exist, and that the origin knows nothing of, went with a forgotten run.
	known := max(st.want, st.sub.group.headOf(st.Origin).Seq)
	if r.Head <= st.Seq && st.Seq < known && known <= r.Through {
		n.skip(st, known, 0)
		moved = true
	}
	return moved
}

func (n *Node) onGone(from *peer, origin string) {
	if nameOf(origin) != from.name {
		return
	}
	n.gone[origin] = n.now
	for s := range n.sessions.all() {
		if s.Leaving == origin {
			n.cancelHandOver(s)
		}
		n.fetchMissing(s)
	}
}
