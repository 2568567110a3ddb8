package dispatch

import (
	"slices"
	"sort"
	"time"
)

// This file serves a subscription that an origin hears of late, because the two were cut apart.
// The group's stream starts only when the origin hears of it. What comes before that is the
// stream's late part: the origin searches its log for it, and the session picks out the events
// that match. For this the origin also keeps, for a while, the events that no group wants.

// unwanted stands in the place of a group in the marks of a chunk that has none, so that clocks
// can name the chunk.
const unwanted = "none"

// A Late is a piece of a stream's late part.
type Late struct {
	After, Through int64    // The piece covers the chunks between these numbers.
	Chunks         []*Chunk `kqml:"parcels,omitempty"` // Chunks holds those with an event that matches.

	// These are Unix times at the origin.
	Now    int64 // Now is in nanoseconds.
	Latest int64 // Latest is that of the last event before the stream's start.
	// Dropped is that of the last event beyond After that is no longer kept.
	Dropped int64 `kqml:",omitempty"`
}

// A Moment is a place in an origin's life.
type Moment struct {
	Seq, At int64
}

// Seek says that a neighbour cannot be reached at its URL. Until [Node.Neighbor] names that URL,
// the node keeps its events for it.
func (n *Node) Seek(url string) { n.unreachedURLs[url] = true }

// isAlone reports whether this dispatcher knows of no other.
func (n *Node) isAlone() bool { return n.peers.len() == 0 && len(n.unreachedURLs) == 0 }

// noteDropped says that a stream's late part may lack events up to there.
func (n *Node) noteDropped(seq, at int64) {
	n.log.dropped = Moment{max(n.log.dropped.Seq, seq), max(n.log.dropped.At, at)}
	n.markChanged(n)
}

// latePart returns the piece of a group's late part that follows a number.
func (n *Node) latePart(g *group, after int64) *Late {
	late := &Late{After: after, Through: g.own.start, Now: n.now.UnixNano(), Latest: g.own.latest}
	if n.log.dropped.Seq > after {
		late.Dropped = min(n.log.dropped.At, g.own.latest)
	}
	wanted := beyond(n.log.chunks, after)
	others := beyond(n.log.unwanted, after)
	for searched := 0; len(wanted)+len(others) > 0; {
		var k *sharedChunk
		if len(others) == 0 || len(wanted) > 0 && wanted[0].Seq < others[0].Seq {
			k = wanted[0]
			wanted = wanted[1:]
		} else {
			k = others[0]
			others = others[1:]
		}
		if k.Seq > g.own.start {
			break
		}
		// A chunk without marks is for one client alone.
		if len(k.Marks) > 0 && len(n.matching(k.Chunk, []*group{g}).Events) > 0 {
			late.Chunks = append(late.Chunks, k.Chunk)
		}
		searched += k.bytes
		if searched >= pieceBytes {
			late.Through = k.Seq
			break
		}
	}
	return late
}

// beyond returns the chunks that come after a number.
func beyond(chunks []*sharedChunk, seq int64) []*sharedChunk {
	return chunks[sort.Search(len(chunks), func(i int) bool { return chunks[i].Seq > seq }):]
}

// matching returns the events of a chunk that any of the groups wants.
func (n *Node) matching(p *Chunk, groups []*group) (batch Batch) {
	for i, event := range p.Batch().Events {
		forms := append(asAncestors(n.catalog.types, event), event)
		if slices.ContainsFunc(groups, func(g *group) bool { return slices.ContainsFunc(forms, g.filter.Match) }) {
			batch.Add(event, p.Traces.At(i))
		}
	}
	return batch
}

// takeLate queues a piece for a stream that is before its start, and reports whether it fitted.
func (n *Node) takeLate(st *stream, start int64, late *Late) bool {
	if late == nil || len(st.queue) > 0 || st.Seq < late.After || st.Seq >= late.Through {
		return false
	}
	s := st.sub.session
	// The time that the answer took makes events look later than they were, which is the safe side.
	skew := n.now.Sub(time.Unix(0, late.Now))
	isOwed := func(at int64) bool { return time.Unix(at+1, 0).Add(skew).After(st.sub.since) }
	if late.Dropped > 0 && isOwed(late.Dropped) && !st.toldOfDrop {
		st.toldOfDrop = true
		n.noteUnknownLoss(s)
	}
	st.Late = true
	st.lateThrough = late.Through
	st.lateEnd = start
	s.stateOf(st.Origin).settled = false
	if !isOwed(late.Latest) {
		st.lateThrough = start
	}
	for _, p := range late.Chunks {
		if p.isValid() && p.Seq > st.Seq && isOwed(p.At) {
			st.queue = append(st.queue, p)
			s.held += p.size()
		}
	}
	st.watch()
	n.finishLate(st)
	return true
}

// finishLate moves the cursor to the end of a piece, once its chunks have been released.
func (n *Node) finishLate(st *stream) {
	if st.lateThrough == 0 || len(st.queue) > 0 {
		return
	}
	if st.Seq <= st.lateThrough {
		st.moveTo(Position{Seq: st.lateThrough})
	}
	st.Late = st.Seq < st.lateEnd
	st.lateThrough = 0
	st.urgent = true
	n.markChanged(st.sub)
}

// mayBeLate reports whether the stream is in its late part, or has yet to hear whether it has one.
func (st *stream) mayBeLate() bool { return st.Late || st.Seq == 0 && !st.answered }

// awaitLate reports whether the late parts of a session's streams from one origin have nothing
// left up to a number. It does not wait for an origin that is out of reach, as most have no late
// part. What that lets pass is counted as lost by releaseLate.
func (n *Node) awaitLate(s *session, origin string, seq int64) bool {
	state := s.stateOf(origin)
	if state.settled {
		return true
	}
	settled := true
	for sub := range s.subs.all() {
		if !sub.started {
			continue
		}
		st := sub.stream(origin)
		if !st.mayBeLate() {
			continue
		}
		settled = false
		n.finishLate(st)
		switch {
		case len(st.queue) > 0:
			if st.queue[0].Seq <= seq {
				return false
			}
		case st.mayBeLate() && st.Seq <= seq && n.isReachable(origin):
			st.watch()
			n.fetch(st)
			return false
		}
	}
	state.settled = settled
	return true
}

func (n *Node) isReachable(origin string) bool {
	p := n.peer(nameOf(origin))
	_, gone := n.gone[origin]
	return p != nil && p.state != down && !gone
}

// passLate moves the late parts that hold a chunk past it, and returns their groups.
func (n *Node) passLate(s *session, p *Chunk) (groups []*group) {
	for _, st := range s.behind {
		if len(st.queue) > 0 && st.queue[0].Seq == p.Seq && st.Origin == p.Origin {
			st.queue = dropFirst(st.queue)
			s.held -= p.size()
			st.Position = Position{Seq: p.Seq}
			n.markChanged(st.sub)
			groups = append(groups, st.sub.group)
		}
	}
	return groups
}

// releaseLate gives a session the events of a chunk that only late parts want. If it has had that
// chunk or a later one, they could come twice or out of order, and are counted instead.
func (n *Node) releaseLate(s *session, p *Chunk, groups []*group) {
	batch := n.matching(p, groups)
	switch {
	case len(batch.Events) == 0:
	case s.Clock.latest(p.Origin) >= p.Seq:
		n.addGap(s, int64(len(batch.Events)))
	default:
		n.deliver(s, p, batch)
	}
}
