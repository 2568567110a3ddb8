package dispatch

import "maps"

// A session is served by one dispatcher at a time. The old one freezes it, and
// offers it on each new channel until the new one says that it has taken it. Then
// the old one keeps only a note of where it went.

// An incomingSession is the backlog of a session that is still on its way here.
type incomingSession struct {
	Transfer
	from    string
	entries []Entry
}

// A pendingTaken is a Taken message that has yet to be sent. It waits until this dispatcher is in the
// session's groups, so that they do not end in between.
type pendingTaken struct {
	Transfer
	to string
}

// handOver freezes a session, and starts to send it to another origin.
func (n *Node) handOver(s *session, to string) {
	n.confirmTaken(s)
	s.Leaving = to
	s.Told = n.lossIDs()
	n.relist(s)
	n.markChanged(s)
	n.sendPiece(s, 0)
}

// cancelHandOver takes back a session whose new dispatcher has lost its data.
func (n *Node) cancelHandOver(s *session) {
	s.Leaving = ""
	n.markChanged(s)
	for sub := range s.subs.all() {
		n.recheckStreams(sub)
	}
	n.tellMissedLosses(s)
}

// sendPiece sends the next part of a leaving session's backlog. The last part has the rest of the
// session.
func (n *Node) sendPiece(s *session, after int64) {
	piece := &Piece{Transfer: Transfer{Client: s.Client, Move: s.Move + 1, After: after}, To: s.Leaving}
	rest := s.after(after)
	for size := 0; len(rest) > 0 && size < pieceBytes; rest = rest[1:] {
		piece.Entries = append(piece.Entries, Entry{
			First: rest[0].first,
			At:    rest[0].at,
			Chunk: rest[0].chunk.Chunk,
		})
		size += rest[0].chunk.bytes
	}
	if len(rest) == 0 {
		state := s.State
		state.Move = piece.Move
		state.Leaving = ""
		state.Clock = s.Clock.clone()
		piece.State = &state
		for sub := range s.subs.all() {
			piece.Subscriptions = append(piece.Subscriptions, sub.state())
		}
	}
	n.send(nameOf(s.Leaving), Message{Piece: piece})
}

// leaving returns the session that a transfer to a peer is about, or nil.
func (n *Node) leaving(t *Transfer, to *peer) *session {
	s := n.sessions.get(t.Client)
	if s == nil || s.Leaving == "" {
		return nil
	}
	if nameOf(s.Leaving) != to.name || s.Move+1 != t.Move {
		return nil
	}
	return s
}

func (n *Node) onMore(from *peer, t *Transfer) {
	if s := n.leaving(t, from); s != nil {
		n.sendPiece(s, t.After)
	}
}

func (n *Node) onTaken(from *peer, t *Transfer) {
	if s := n.leaving(t, from); s != nil {
		n.leaveForwardingAddress(s, from.name, t.Move)
	}
}

// leaveForwardingAddress keeps of a session only where it has gone.
func (n *Node) leaveForwardingAddress(s *session, to string, move int64) {
	n.empty(s)
	s.State = State{
		Client:   s.Client,
		Digest:   s.Digest,
		Move:     move,
		Oldest:   s.Oldest,
		Absent:   n.now,
		Left:     to,
		Recovery: Recovery{Jumped: s.Jumped},
	}
	n.markChanged(s)
}

// makesNeedless reports whether the session here is the one that a piece brings, or a later one.
func (s *session) makesNeedless(p *Piece) bool {
	if p.State != nil && p.State.isOfOtherCopy(s.Oldest) {
		return true
	}
	return s.Move >= p.Move && (!s.isOfOtherCopy(p.Move) || s.Oldest > s.Jumped.Last)
}

// onPiece collects a session that is on its way here, and asks for more until it is whole.
func (n *Node) onPiece(from *peer, p *Piece) {
	if !n.checkOrigin(p.To, from) {
		return
	}
	if s := n.sessions.get(p.Client); s != nil && s.makesNeedless(p) {
		if s.pendingTaken == nil || s.pendingTaken.Move != p.Move {
			n.send(from.name, Message{Taken: &Transfer{Client: p.Client, Move: p.Move}})
		}
		return
	}
	a := n.incoming[p.Client]
	if p.After == 0 {
		a = &incomingSession{Transfer: p.Transfer, from: from.name}
		n.incoming[p.Client] = a
	} else if a == nil || a.Transfer != p.Transfer {
		return
	}
	for _, e := range p.Entries {
		if e.Chunk.isValid() && e.First > a.After {
			a.entries = append(a.entries, e)
			a.After = e.First + e.Chunk.Count - 1
		}
	}
	if p.State == nil {
		n.send(from.name, Message{More: new(a.Transfer)})
	} else {
		delete(n.incoming, p.Client)
		n.install(a, p)
	}
	for m := range n.moves.all() {
		if m.ticket.Client == p.Client {
			m.since = n.now
			if p.State != nil {
				n.advanceMove(m)
			}
		}
	}
}

// discard ends a session whose client has another.
func (n *Node) discard(s *session) {
	if s.present() {
		n.host.Evict(s.Client, s.Move)
	}
	n.end(s)
}

// install makes a session of what has been handed over.
func (n *Node) install(a *incomingSession, last *Piece) {
	if old := n.sessions.get(a.Client); old != nil {
		n.discard(old)
	}
	s := &session{State: *last.State, pendingTaken: &pendingTaken{Transfer{Client: a.Client, Move: a.Move}, a.from}}
	s.Client = a.Client
	s.Absent = n.now
	s.Clock = s.Clock.clone()
	n.sessions.put(s.Client, s)
	n.noteIfIdle(s)
	n.markChanged(s)
	for _, e := range a.entries {
		n.addEntry(s, e)
	}
	for _, state := range last.Subscriptions {
		state.Since -= int64(clockSlack) // The time comes from another dispatcher's clock.
		if f, err := n.filterOf(state); err == nil {
			n.resume(s, state, f)
		} else {
			// The filter is from a later release, whose language is larger.
			n.noteUnknownLoss(s)
		}
	}
	// A session that no client here waits for may have been taken before, in a forgotten run.
	if n.wasRestored() && !n.isAwaited(s.Client) {
		s.Copied = true
	}
	if s.Copied || s.isUnchosen() {
		n.noteCopy(s)
	}
	n.tellMissedLosses(s)
	n.schedule(s)
}

func (n *Node) abandonIncoming(from string) {
	maps.DeleteFunc(n.incoming, func(_ string, a *incomingSession) bool { return a.from == from })
}

// confirmTakenIfReady confirms a hand-over once this dispatcher is in all the session's groups.
func (n *Node) confirmTakenIfReady(s *session) {
	if s.pendingTaken == nil {
		return
	}
	for sub := range s.subs.all() {
		if !sub.group.ready {
			return
		}
	}
	n.confirmTaken(s)
}

// confirmTaken tells the session's last dispatcher that it has been taken, unless that has been done.
func (n *Node) confirmTaken(s *session) {
	if s.pendingTaken != nil {
		n.send(s.pendingTaken.to, Message{Taken: &s.pendingTaken.Transfer})
		s.pendingTaken = nil
	}
}
