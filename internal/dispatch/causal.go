package dispatch

import (
	"iter"
	"slices"
	"time"
)

// This file moves parcels from a session's streams to its backlog, each after all
// that came before it.

// stir has the session served before the step ends.
func (n *Node) stir(s *session) {
	if !s.stirred {
		s.stirred, n.stirred = true, append(n.stirred, s)
	}
}

func (n *Node) serveStirred() {
	for i := 0; i < len(n.stirred); i++ {
		s := n.stirred[i]
		if s.stirred, n.stirred[i] = false, nil; s.here() {
			n.serve(s)
		}
	}
	n.stirred = n.stirred[:0]
	n.trimBacklogs()
}

func (n *Node) serve(s *session) {
	for again := true; again; {
		again = false
		for i := 0; i < len(s.behind); i++ { // which may grow
			for st := s.behind[i]; len(st.queue) > 0 && n.due(s, st.queue[0]); again = true {
				n.release(s, st.queue[0])
			}
		}
	}
	s.behind = slices.DeleteFunc(s.behind, func(st *stream) bool {
		st.behind = !n.catchUp(st)
		return !st.behind
	})
	n.pump(s)
	n.trimBacklog(s, n.limits.Backlog)
	n.settleDebt(s)
}

// marked yields the session's streams that a parcel belongs to.
func (s *session) marked(p *Parcel) iter.Seq2[*stream, Mark] {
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

// due reports whether the session has had all that comes before a parcel.
func (n *Node) due(s *session, p *Parcel) bool {
	for st, m := range s.marked(p) {
		if !n.await(st, m.Seq, p.At) {
			return false
		}
	}
	for _, t := range p.After {
		for _, step := range t.Steps {
			if sub := s.subs.get(step.Group); sub != nil && sub.started && !n.await(sub.stream(t.Origin), step.Seq, t.At) {
				return false
			}
		}
		if t.Floor > 0 && !n.awaitFloor(s, t) {
			return false
		}
	}
	return true
}

// await reports whether the stream has passed one of its parcels, or given it up.
func (n *Node) await(st *stream, seq, at int64) bool {
	switch {
	case st.passed(seq):
		return true
	case len(st.queue) > 0:
		return false
	case n.lost(st.Origin, at):
		n.skip(st, seq, 1)
		return true
	}
	st.want = max(st.want, seq)
	st.watch()
	return false
}

// awaitFloor is await for all the session's streams from one origin. As most have
// nothing below the floor, it first has the origin vouch for their heads.
func (n *Node) awaitFloor(s *session, t Trail) bool {
	reached := func(st *stream) bool {
		if !st.passed(t.Floor) && len(st.queue) == 0 && n.lost(t.Origin, t.At) {
			n.skip(st, t.Floor, 0)
		}
		return st.passed(t.Floor)
	}
	if t.Origin == n.origin || n.vouched[t.Origin] >= t.Floor {
		return !slices.ContainsFunc(s.behind, func(st *stream) bool {
			return st.Origin == t.Origin && (len(st.queue) > 0 || st.lacks()) && !reached(st)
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
			n.alert(g, v.Origin, false)
		}
	}
	if before := n.vouched[v.Origin]; v.After <= before { // else a group has been added since
		if n.vouched[v.Origin] = max(before, v.Through); v.Through <= before {
			return // asking again at once would not help
		}
	}
	for s := range n.sessions.all() {
		if len(s.behind) > 0 {
			n.stir(s)
		}
	}
}

// lost reports whether it is time to stop waiting for what an origin published then.
func (n *Node) lost(origin string, at int64) bool {
	if _, gone := n.gone[origin]; gone {
		return true
	} else if n.peer(nameOf(origin)) == nil {
		return n.since(time.Unix(at, 0)) > n.limits.Hold
	}
	return n.missing(nameOf(origin), n.limits.Hold)
}

// release moves all the parcel's streams past it at once, so that subscriptions
// that overlap give it once.
func (n *Node) release(s *session, p *Parcel) {
	for st, m := range s.marked(p) {
		if len(st.queue) > 0 && st.queue[0].Seq == p.Seq {
			st.queue, s.held = dropFirst(st.queue), s.held-p.size()
		}
		if st.Seq < p.Seq {
			if !st.Loose {
				n.lose(s, m.Count-st.Count)
			}
			st.Position, st.Loose = p.head(m).Position, false
			n.note(st.sub)
		}
	}
	n.clockOf(s).add(p)
	n.append(s, p)
}
