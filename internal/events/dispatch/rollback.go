package dispatch

import (
	"time"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// This file lets a client carry on whose ticket is newer than this dispatcher's data. Nobody
// knows what it received in the forgotten run. So it gets an unknown gap, and after that only
// the events that it cannot have had.

// clockSlack is how far apart two dispatchers' clocks are taken to be at most, where nothing
// better is known.
const clockSlack = time.Minute

// A Fence stands after all the chunks that a client may have had in a forgotten run.
type Fence struct {
	// Floors say how far each origin had come when this dispatcher first met it again.
	Floors Clock `kqml:",omitempty"`
	Until  int64 // Until is the Unix time that stands in for that, at the origins that it has not met.
}

// fence returns a fence after all that came before this dispatcher started. If it is another that was
// restored, all that is known is that the forgotten run is over.
func (n *Node) fence() *Fence {
	if !n.wasRestored() {
		return &Fence{Until: n.now.Add(clockSlack).Unix()}
	}
	f := &Fence{Floors: n.horizon.clone(), Until: n.started.Add(clockSlack).Unix()}
	f.Floors.trail(n.origin, n.now.Unix()).raiseFloor(n.run)
	return f
}

// holds reports whether a chunk is before the fence, or may be.
func (f *Fence) holds(p *Chunk) bool {
	if f == nil {
		return false
	}
	if i, found := f.Floors.find(p.Origin); found {
		return p.Seq <= f.Floors[i].Floor
	}
	return p.At <= f.Until
}

// isCertain reports whether the fence is exact for an origin. If not, what it holds back may be
// new, and must be counted.
func (f *Fence) isCertain(origin string) bool {
	_, found := f.Floors.find(origin)
	return found
}

// isAhead reports whether a ticket comes from a run that this dispatcher has forgotten. The session
// may be from the backup, or have been handed over again by one that had not heard that it was taken.
func (n *Node) isAhead(t Ticket, s *session) bool {
	plausible := t.Move < maxSeq && t.Received >= 0 && t.Received < maxSeq
	mayBeOld := s.stored || n.wasRestored()
	isNewer := mayBeOld && t.Move > s.Move
	return plausible && (isNewer || s.isPassedOver(t))
}

// isMeeting reports whether a move had better wait, until the fence is as exact as it can be.
func (n *Node) isMeeting() bool { return n.since(n.started) < StartTimeout && !n.Settled() }

func (n *Node) errMeeting() error {
	return fault.Errorf(object.ErrUnreachable, "%s has been restored from a backup, and is still meeting the other dispatchers; try again", n.self.name)
}

// rollForward brings a session from a backup up to its client's ticket.
func (n *Node) rollForward(s *session, t Ticket) {
	if !n.wasRestored() && t.Move > s.Move {
		n.report(restoreOf(n.origin, n.run))
	}
	if s.present() {
		n.host.Evict(s.Client, s.Move)
		n.detach(s)
	}
	if s.Leaving != "" {
		n.cancelHandOver(s)
	}
	s.Copied = true
	fence := n.fence()
	// Unless the client is past that number, the backup holds all that it has had.
	if t.Received >= s.Sound {
		s.Fence = fence
	}
	var backedUp, fresh []Entry
	for _, e := range s.entries {
		given := Entry{First: e.first, At: e.at, Chunk: e.chunk.Chunk}
		if e.last() <= s.Sound && e.last() > t.Received {
			backedUp = append(backedUp, given)
		} else if e.last() > s.Sound && !s.Fence.holds(given.Chunk) {
			fresh = append(fresh, given)
		}
	}
	n.trimBacklog(s, -1)
	n.resumeAfterLoss(s, t, fence)
	// These entries keep their places, after the gap.
	for _, e := range backedUp {
		if had := t.Received + 1 - e.First; had > 0 {
			e.First += had
			e.Chunk = n.privateChunk(e.Chunk, e.Chunk.Batch().From(had))
		}
		e.First += RestoreGap
		n.addEntry(s, e)
	}
	s.Last = max(s.Last, s.Sound+RestoreGap)
	for _, e := range fresh {
		n.append(s, e.Chunk)
	}
}

// resumeAfterLoss has a session with no backlog go on from a ticket, with an unknown gap.
func (n *Node) resumeAfterLoss(s *session, t Ticket, fence *Fence) {
	s.Move = t.Move
	s.Restored = t.Move + 1
	s.Received = t.Received
	s.Last = t.Received
	s.Unknown = nil
	n.addUnknown(s, RestoreGap)
	// What the client publishes must still come after all that it had received.
	for _, floor := range fence.Floors {
		s.Clock.trail(floor.Origin, floor.At).raiseFloor(floor.Floor)
	}
}

// reopen starts a new session for a client whose own has gone with a forgotten run.
func (n *Node) reopen(m *pendingMove, fence *Fence) {
	t := m.ticket
	if t.Move < 0 || t.Move >= maxSeq || t.Received < 0 || t.Received >= maxSeq {
		n.fail(m, fault.Errorf(object.ErrBadArgument, "the ticket's numbers are out of range"))
		return
	}
	if err := n.makeRoom(); err != nil {
		n.fail(m, err)
		return
	}
	s := &session{State: State{Client: m.replacement.Client, Digest: Digest(m.replacement.Token)}}
	s.Fence = fence
	n.sessions.put(s.Client, s)
	n.resumeAfterLoss(s, t, fence)
	n.moves.remove(m.call)
	m.done(n.attach(s, m.replacement.Token), nil)
}
