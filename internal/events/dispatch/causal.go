package dispatch

import (
	"cmp"
	"iter"
	"slices"
	"time"
)

// This file moves chunks from a session's streams to its backlog, each after all
// that came before it.

// schedule has the session served before the step ends.
func (n *Node) schedule(s *session) {
	if !s.scheduled {
		s.scheduled = true
		n.scheduled = append(n.scheduled, s)
	}
}

// serveScheduled serves each session that has been scheduled in this step.
func (n *Node) serveScheduled() {
	for i := 0; i < len(n.scheduled); i++ {
		s := n.scheduled[i]
		s.scheduled = false
		n.scheduled[i] = nil
		if s.here() {
			n.serve(s)
		}
	}
	n.scheduled = n.scheduled[:0]
	n.trimBacklogs()
}

// serve releases every chunk that is due in a session's streams, fetches what they lack, and sends
// the client what its window allows.
func (n *Node) serve(s *session) {
	for again := true; again; {
		again = false
		// The list may grow during the loop.
		for i := 0; i < len(s.behind); i++ {
			st := s.behind[i]
			for len(st.queue) > 0 && n.due(st) {
				n.release(s, st.queue[0])
				again = true
			}
		}
	}
	s.behind = slices.DeleteFunc(s.behind, func(st *stream) bool {
		st.behind = !n.catchUp(st)
		return !st.behind
	})
	n.sendBacklog(s)
	n.trimBacklog(s, n.limits.Backlog)
	n.confirmTakenIfReady(s)
}

// marked yields the session's streams that a chunk belongs to.
func (s *session) marked(p *Chunk) iter.Seq2[*stream, Mark] {
	return func(yield func(*stream, Mark) bool) {
		if s.subs.len() < len(p.Marks) {
			for sub := range s.subs.all() {
				if m, ok := p.mark(sub.group.Group); ok && sub.started && !yield(sub.stream(p.Origin), m) {
					return
				}
			}
			return
		}
		for _, m := range p.Marks {
			if sub := s.subs.get(m.Group); sub != nil && sub.started && !yield(sub.stream(p.Origin), m) {
				return
			}
		}
	}
}

// due reports whether the session has had all that comes before the first chunk in a stream's queue.
func (n *Node) due(first *stream) bool {
	s := first.sub.session
	p := first.queue[0]
	if first.checked.chunk != p || first.checked.starts != s.starts {
		first.checked = checkProgress{chunk: p, starts: s.starts}
	}
	if n.mustWaitForSpace(s, p) || !n.awaitLate(s, p.Origin, p.Seq-1) {
		return false
	}
	for st, m := range s.marked(p) {
		// The mark does not name the chunks of a run that the origin has forgotten.
		hasEarlier := len(st.queue) > 0 && st.queue[0].Seq < p.Seq
		if hasEarlier || !n.await(st, m.Seq, p.At) {
			return false
		}
	}
	for ; first.checked.trails < len(p.After); first.checked.trails++ {
		if !n.awaitTrail(s, &p.After[first.checked.trails]) {
			return false
		}
	}
	return true
}

// A checkProgress spares a chunk that waits the checks that it has passed.
type checkProgress struct {
	chunk *Chunk
	// starts is the session's count at the time, because a new subscription makes the checks void.
	starts int
	trails int
}

// An originState spares a session the checks of one origin that all its streams have passed.
type originState struct {
	floor   int64
	settled bool // settled says that none of the streams has a late part.
}

func (s *session) stateOf(origin string) *originState {
	state := s.origins.get(origin)
	if state == nil {
		state = &originState{}
		s.origins.put(origin, state)
	}
	return state
}

// forgetChecks follows a change that the checks passed so far did not allow for.
func (s *session) forgetChecks() {
	s.starts++
	s.origins = table[string, *originState]{}
}

// groupBit sorts the groups into 64 classes, so that most of those that a session is not in are
// ruled out without a search. A group's name ends in the digits of a hash.
func groupBit(group string) uint64 {
	if len(group) < 2 {
		return 1
	}
	return 1 << ((group[len(group)-1] + 7*group[len(group)-2]) % 64)
}

// awaitTrail reports whether a session has had all that a trail names in the session's own groups.
func (n *Node) awaitTrail(s *session, t *Trail) bool {
	for _, step := range t.Steps {
		if s.groupBits&groupBit(step.Group) == 0 {
			continue
		}
		sub := s.subs.get(step.Group)
		if sub == nil || !sub.started {
			continue
		}
		if !n.await(sub.stream(t.Origin), step.Seq, t.At) {
			return false
		}
	}
	state := s.stateOf(t.Origin)
	if t.Floor > state.floor {
		if !n.awaitFloor(s, t) {
			return false
		}
		state.floor = t.Floor
	}
	return state.settled || n.awaitLate(s, t.Origin, t.latest())
}

// await reports whether the stream has passed one of its chunks, or given it up.
func (n *Node) await(st *stream, seq, at int64) bool {
	switch {
	case st.passed(seq):
		return true
	case len(st.queue) > 0:
		return false
	case n.isOverdue(st.Origin, at):
		n.giveUp(st, seq, 1, at)
		return true
	}
	st.want = max(st.want, seq)
	st.watch()
	return false
}

// awaitFloor is await for all the session's streams from one origin. As most have
// nothing below the floor, it first has the origin vouch for their heads.
func (n *Node) awaitFloor(s *session, t *Trail) bool {
	reached := func(st *stream) bool {
		if !st.passed(t.Floor) && len(st.queue) == 0 && n.isOverdue(t.Origin, t.At) {
			n.giveUp(st, t.Floor, 0, t.At)
		}
		return st.passed(t.Floor)
	}
	if t.Origin == n.origin || n.vouched[t.Origin] >= t.Floor {
		return !slices.ContainsFunc(s.behind, func(st *stream) bool {
			if st.Origin != t.Origin {
				return false
			}
			hasMore := len(st.queue) > 0 || st.lacks()
			return hasMore && !reached(st)
		})
	}
	for sub := range s.subs.all() {
		if sub.started && !reached(sub.stream(t.Origin)) {
			n.ask(question{origin: t.Origin}, Message{Probe: &Probe{t.Origin, n.vouched[t.Origin]}})
			return false
		}
	}
	return true
}

func (n *Node) onVouch(from *peer, v *Vouch) {
	delete(from.asked, question{origin: v.Origin})
	for _, grown := range v.Grown {
		if g := n.groups.get(grown.Group); g != nil && len(grown.Heads) == 1 {
			g.raise(grown.Heads[0])
			n.recheckGroup(g, v.Origin, false)
		}
	}
	// The answer is of no use if a group has been added since the probe.
	if before := n.vouched[v.Origin]; v.After <= before {
		n.vouched[v.Origin] = max(before, v.Through)
		if v.Through <= before {
			return // Asking again at once would not help.
		}
	}
	for s := range n.sessions.all() {
		if len(s.behind) > 0 {
			n.schedule(s)
		}
	}
}

// isOverdue reports whether it is time to stop waiting for what an origin published then.
func (n *Node) isOverdue(origin string, at int64) bool {
	if _, gone := n.gone[origin]; gone {
		return true
	}
	if n.peer(nameOf(origin)) == nil {
		return n.since(time.Unix(at, 0)) > n.limits.Hold
	}
	return n.missing(nameOf(origin), n.limits.Hold)
}

// release moves all the chunk's streams past it at once, so that subscriptions
// that overlap give it once.
func (n *Node) release(s *session, p *Chunk) {
	whole := false
	for st, m := range s.marked(p) {
		if len(st.queue) > 0 && st.queue[0].Seq == p.Seq {
			st.queue = dropFirst(st.queue)
			s.held -= p.size()
			whole = true
		}
		if st.Seq < p.Seq {
			if !st.Loose && !st.Uncounted {
				n.addGap(s, m.Count-st.Count)
			}
			st.moveTo(p.head(m).Position)
			st.Late = p.Seq < st.lateEnd
			n.markChanged(st.sub)
			whole = true
		}
	}
	late := n.passLate(s, p)
	if whole {
		n.deliver(s, p, Batch{})
	} else {
		n.releaseLate(s, p, late)
	}
}

// deliver adds some of a chunk's events to the backlog, or with none given all of them.
func (n *Node) deliver(s *session, p *Chunk, some Batch) {
	s.Clock.add(p)
	if s.plain {
		n.plain.add(p)
	}
	count := cmp.Or(int64(len(some.Events)), p.Count)
	switch {
	case !s.Fence.holds(p):
		if count < p.Count {
			p = n.privateChunk(p, some)
		}
		n.append(s, p)
	// The gap at the restore stands for it.
	case s.Fence.isCertain(p.Origin):
		n.markChanged(s)
	default:
		n.addGap(s, count)
	}
}
