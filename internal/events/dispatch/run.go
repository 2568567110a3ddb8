package dispatch

import (
	"slices"
)

// This file keeps an origin's numbers rising even when its data goes back to a backup. A
// dispatcher cannot always tell that it has been restored, so every restart begins a new run of
// numbers, at the time in microseconds. That is beyond any that a forgotten run has used.

const (
	// maxRuns bounds the runs that an origin remembers.
	maxRuns = 64
	// runLength is more numbers than a run is taken to use, where the clock cannot be relied on.
	runLength = 1 << 40
	// maxSeq is far beyond any real number.
	maxSeq = 1 << 62
)

// Runs are the numbers that an origin knows that it has used, in order. The last is the current run.
type Runs []Span

func (r Runs) current() int64 {
	if len(r) == 0 {
		return 0
	}
	return r[len(r)-1].First
}

// skipped reports whether a number lies between two runs. It is then from one that the origin has forgotten.
func (r Runs) skipped(seq int64) bool {
	if len(r) == 0 || seq < r[0].First || seq >= r.current() {
		return false
	}
	return !slices.ContainsFunc(r, func(run Span) bool { return run.First <= seq && seq <= run.Last })
}

// isForgotten reports whether an origin is known to have forgotten the run that a number is from.
func (n *Node) isForgotten(origin string, seq int64) bool {
	p := n.peer(nameOf(origin))
	if p == n.self {
		return n.runs().skipped(seq)
	}
	return p != nil && p.runs.skipped(seq)
}

// runs returns this origin's runs, up to now.
func (n *Node) runs() Runs { return append(slices.Clone(n.pastRuns), Span{n.run, n.log.seq}) }

// beginRun has the next numbers follow first, or the last one used if that is higher.
func (n *Node) beginRun(first int64) {
	past := n.runs()
	n.pastRuns = past[max(0, len(past)-maxRuns):]
	n.run = max(first, n.log.seq+1)
	n.log.seq = n.run
	n.markChanged(n)
}

// noteRestore follows the news that this dispatcher has forgotten a run.
func (n *Node) noteRestore(forgotten int64) {
	n.restored = n.now
	n.markChanged(n)
	// If the forgotten run is ahead of this one, the clock has gone back as well.
	if forgotten > n.run && forgotten < maxSeq {
		n.beginRun(forgotten + runLength)
		for p := range n.peers.all() {
			n.greet(p)
		}
	}
	for s := range n.sessions.all() {
		if !s.stored {
			continue
		}
		s.Copied = true
		n.markChanged(s)
		if s.here() {
			n.noteCopy(s)
		}
	}
}

// wasRestored reports whether a client that this dispatcher has forgotten may yet come back.
func (n *Node) wasRestored() bool {
	return !n.restored.IsZero() && n.since(n.restored) <= n.limits.Away
}
