package dispatch

import (
	"fmt"
	"slices"
	"time"
)

// This file reports the losses that nobody can count. The dispatcher that finds one tells all the
// others, and each gives its subscribers a gap whose count is unknown.

const (
	// maxLosses bounds the losses that a dispatcher remembers. Each is kept for Limits.Away at most.
	maxLosses = 256
	// maxUnknown bounds the unknown gaps that wait for one client. Beyond it, the oldest looks
	// like a gap of one event.
	maxUnknown = 32
)

// A Loss says that a dispatcher may have acknowledged events which can no longer be had.
type Loss struct {
	ID string // ID is the same wherever the loss is found.
	At int64  // At is Unix time at the dispatcher that found it.

	// Origin is set if it has lost data. Run begins a run that it has forgotten, if that
	// is ahead of its clock.
	Origin string `kqml:",omitempty"`
	Run    int64  `kqml:",omitempty"`
}

// A Span is some of a session's numbers.
type Span struct {
	First, Last int64
}

// report acts on a loss that this dispatcher has found.
func (n *Node) report(l Loss) {
	l.At = n.now.Unix()
	n.onLoss(n.self, l)
}

// onLoss remembers a loss that is new here, passes it on, and gives a gap to the sessions that it
// concerns.
func (n *Node) onLoss(from *peer, l Loss) {
	if n.knowsLoss(l.ID) || n.isOld(l) {
		return
	}
	if n.losses.len() == maxLosses {
		oldest := slices.MinFunc(slices.Collect(n.losses.all()), func(a, b *Loss) int { return int(a.At - b.At) })
		// An older loss is ignored, or two of them could displace each other for ever.
		if l.At <= oldest.At && from != n.self {
			return
		}
		n.dropLoss(oldest)
	}
	n.losses.put(l.ID, &l)
	n.markChanged(&l)
	for p := range n.peers.all() {
		if p != from {
			n.send(p.name, Message{Loss: &l})
		}
	}
	if l.Origin == n.origin {
		n.noteRestore(l.Run)
	}
	for s := range n.sessions.all() {
		if s.here() && n.concerns(s, &l) {
			n.noteUnknownLoss(s)
		}
	}
}

func (n *Node) knowsLoss(id string) bool { return n.losses.get(id) != nil }

func (n *Node) isOld(l Loss) bool { return n.since(time.Unix(l.At, 0)) > n.limits.Away }

func (n *Node) dropLoss(l *Loss) {
	n.losses.remove(l.ID)
	n.markDeleted(l)
}

func (n *Node) tickLosses() {
	for l := range n.losses.all() {
		if n.isOld(*l) {
			n.dropLoss(l)
		}
	}
}

// concerns reports whether a session may have been owed what was lost. What this dispatcher lost
// before it started is not owed to a subscription made since.
func (n *Node) concerns(s *session, l *Loss) bool {
	beforeStart := nameOf(l.Origin) == n.self.name
	for sub := range s.subs.all() {
		if sub.started && (!beforeStart || s.stored || !sub.since.After(n.started)) {
			return true
		}
	}
	return false
}

// lossIDs returns what a session that is here has been told of.
func (n *Node) lossIDs() (ids []string) {
	for l := range n.losses.all() {
		ids = append(ids, l.ID)
	}
	return ids
}

// tellMissedLosses is for a session that was in transit, and so has heard of none since it left.
func (n *Node) tellMissedLosses(s *session) {
	for l := range n.losses.all() {
		if !slices.Contains(s.Told, l.ID) && n.concerns(s, l) {
			n.noteUnknownLoss(s)
		}
	}
	s.Told = nil
}

// noteUnknownLoss gives a session an unknown gap, unless it has just been given one that is yet to be sent.
func (n *Node) noteUnknownLoss(s *session) {
	if s.unsentGap == 0 || s.unsentGap != s.Last {
		n.addUnknown(s, 1)
	}
}

// addUnknown uses up some of a session's numbers for a gap whose count is unknown.
func (n *Node) addUnknown(s *session, numbers int64) {
	kept := s.Unknown[max(0, len(s.Unknown)+1-maxUnknown):]
	s.Unknown = append(slices.Clone(kept), Span{s.Last + 1, s.Last + numbers})
	s.Last += numbers
	s.unsentGap = s.Last
	n.markChanged(s)
	n.schedule(s)
}

// nextGap returns the first gap in a hole of the backlog.
func (s *session) nextGap(hole Span) Delivery {
	for _, unknown := range s.Unknown {
		if unknown.Last < hole.First {
			continue
		}
		if unknown.First <= hole.First {
			return Delivery{First: hole.First, Lost: min(unknown.Last, hole.Last) - hole.First + 1, Unknown: true}
		}
		hole.Last = min(hole.Last, unknown.First-1)
		break
	}
	return Delivery{First: hole.First, Lost: hole.Last - hole.First + 1}
}

// restoreOf names the loss that an origin has come back with in a run.
func restoreOf(origin string, run int64) Loss {
	return Loss{ID: fmt.Sprint(origin, " restored in ", run), Origin: origin}
}

// checkHistory compares a peer's greeting with what is known of it, and reports what it has lost.
func (n *Node) checkHistory(p *peer, greeting *Greeting) {
	runs := greeting.Runs
	switch {
	case p.origin == "":
	case p.origin != greeting.Origin:
		n.report(Loss{ID: fmt.Sprint(p.origin, " replaced in ", p.run), Origin: p.origin})
	case len(runs) > 0 && p.run > runs.current():
		n.report(Loss{ID: fmt.Sprint(p.origin, " behind ", p.run), Origin: p.origin, Run: p.run})
	case runs.skipped(p.run) || p.run < runs.current() && n.hasHeadIn(p.origin, runs.skipped):
		n.report(restoreOf(p.origin, runs.current()))
	}
}

// hasHeadIn reports whether any stream from an origin ends at such a number. A snapshot can lack
// just the end of a run.
func (n *Node) hasHeadIn(origin string, is func(seq int64) bool) bool {
	for g := range n.groups.all() {
		if is(g.headOf(origin).Seq) {
			return true
		}
	}
	return false
}
