package dispatch

import (
	"slices"
	"time"
)

// A backup can hold a session that has since gone to another dispatcher, so that there are two
// copies. The client goes on with whichever it reaches. If that is the backup's, its moves jump
// over all that the other can make, so a ticket always shows which copy it is for.
//
// The other copy would fill its backlog until it expired. So a restored dispatcher tells the
// others which sessions it has got back, and the copy that the client has left behind is dropped.

const (
	// moveJump is more moves than the other copy is taken to make.
	moveJump = 1 << 20
	// maxCopies bounds the sessions that one message names.
	maxCopies = 4096
	// copyReminders is how often a copy is named, a second apart. Once is not enough, since a
	// session on its way from one dispatcher to another can be missed at both.
	copyReminders = 3
	// choiceTimeout is how long that goes on while the client may yet choose the other copy.
	choiceTimeout = 5 * time.Second
)

// A Copy says how far a session has come at the sender, in the terms of a [State].
type Copy struct {
	Client       string
	Move, Oldest int64

	Reply bool `kqml:",omitempty"` // Reply says that this answers a copy that the receiver sent.
}

// A reminder is for a session that a backup has brought back.
type reminder struct {
	Copy
	since time.Time
	left  int // left counts the times that it is still to be sent.
}

func (s *session) asCopy() Copy { return Copy{Client: s.Client, Move: s.Move, Oldest: s.Oldest} }

// isOfOtherCopy reports whether a move is one that this session has jumped over.
func (s *State) isOfOtherCopy(move int64) bool {
	return s.Jumped.Last > 0 && s.Jumped.First <= move && move <= s.Jumped.Last
}

// isUnchosen reports whether the session has jumped, and its client is not known to have come along.
func (s *session) isUnchosen() bool { return s.Oldest < s.Jumped.First }

// isPassedOver reports whether a ticket shows that the client has used another copy instead.
func (s *session) isPassedOver(t Ticket) bool { return s.isUnchosen() && s.isOfOtherCopy(t.Move) }

// confirmMove notes that the client is known to have a ticket from that move.
func (n *Node) confirmMove(s *session, move int64) {
	wasUnchosen := s.isUnchosen()
	s.Oldest = move
	n.markChanged(s)
	if wasUnchosen {
		n.noteCopy(s)
	}
}

// isLeftBehind reports whether the client has gone on with another copy, or can still do so.
func (s *session) isLeftBehind(other Copy) bool {
	isUsed := other.Oldest > s.Move || s.isOfOtherCopy(other.Oldest)
	// A jump does not count as being further.
	isFurther := other.Move > s.Move && other.Move-other.Oldest < moveJump
	return isUsed || s.Copied && isFurther
}

// takeUpCopy is called when the client comes for a session from a backup.
func (n *Node) takeUpCopy(s *session) {
	s.Jumped = Span{s.Move + 1, s.Move + moveJump}
	s.Move = s.Jumped.Last
	n.noteCopy(s)
}

// noteCopy has the other dispatchers told of a session.
func (n *Node) noteCopy(s *session) {
	n.copies.put(s.Client, &reminder{Copy: s.asCopy(), since: n.now, left: copyReminders})
}

// repeatCopies is for a dispatcher that has come within reach.
func (n *Node) repeatCopies() {
	for r := range n.copies.all() {
		r.left = copyReminders
	}
}

func (n *Node) tickCopies() {
	if n.since(n.copiesNamed) < repairDelay {
		return
	}
	n.copiesNamed = n.now
	var due []Copy
	for r := range n.copies.all() {
		s := n.sessions.get(r.Client)
		if s != nil && s.here() && s.isUnchosen() && n.since(r.since) < choiceTimeout {
			r.left = copyReminders
		}
		if r.left > 0 {
			r.left--
			due = append(due, r.Copy)
		} else if n.since(r.since) > n.limits.Away {
			n.copies.remove(r.Client)
		}
	}
	for p := range n.peers.all() {
		n.sendCopies(p.name, due)
	}
}

func (n *Node) sendCopies(to string, copies []Copy) {
	for some := range slices.Chunk(copies, maxCopies) {
		n.send(to, Message{Copies: some})
	}
}

func (n *Node) onCopies(from *peer, copies []Copy) {
	var later []Copy
	for _, theirs := range copies {
		// The dispatcher that has the chosen copy may crash before it has reached all the others.
		if r := n.copies.get(theirs.Client); r != nil && theirs.Reply && theirs.Oldest > r.Oldest {
			r.Move = theirs.Move
			r.Oldest = theirs.Oldest
			r.left = copyReminders
		}
		s := n.sessions.get(theirs.Client)
		if s == nil || s.plain || s.Left != "" || nameOf(s.Leaving) == from.name {
			continue
		}
		if s.isLeftBehind(theirs) {
			if s.present() {
				n.host.Evict(s.Client, s.Move)
			}
			n.leaveForwardingAddress(s, from.name, theirs.Move)
		} else if !theirs.Reply && (s.Move > theirs.Move || s.Oldest > theirs.Oldest) {
			reply := s.asCopy()
			reply.Reply = true
			later = append(later, reply)
		}
	}
	n.sendCopies(from.name, later)
}
