package dispatch

import (
	"maps"

	"github.com/bondkqml/bond/internal/rule"
)

// A session is served by one dispatcher at a time. The old one freezes it, and
// offers it on each new channel until the new one says that it has taken it. Then
// the old one keeps only a note of where it went.

// An arrival is the backlog of a session that is still on its way here.
type arrival struct {
	Transfer
	from    string
	entries []Entry
}

// A debt is the word that a session has been taken. It waits until this dispatcher
// is in the session's groups, so that they do not end in between.
type debt struct {
	Transfer
	to string
}

func (n *Node) handOver(s *session, to string) {
	n.payDebt(s)
	s.Leaving = to
	n.relist(s)
	n.note(s)
	n.sendPiece(s, 0)
}

// thaw takes back a session whose new dispatcher has lost its data.
func (n *Node) thaw(s *session) {
	s.Leaving = ""
	n.note(s)
	for sub := range s.subs.all() {
		n.awaken(sub)
	}
}

func (n *Node) sendPiece(s *session, after int64) {
	piece := &Piece{Transfer: Transfer{s.Client, s.Move + 1, after}, To: s.Leaving}
	rest := s.after(after)
	for size := 0; len(rest) > 0 && size < pieceBytes; rest = rest[1:] {
		piece.Entries = append(piece.Entries, Entry{rest[0].first, rest[0].at, rest[0].parcel.Parcel})
		size += rest[0].parcel.bytes
	}
	if len(rest) == 0 {
		state := s.State
		state.Move, state.Leaving, state.Clock = piece.Move, "", s.Clock.clone()
		piece.State = &state
		for sub := range s.subs.all() {
			piece.Subscriptions = append(piece.Subscriptions, sub.state())
		}
	}
	n.send(nameOf(s.Leaving), Message{Piece: piece})
}

// leaving returns the session that a transfer to a peer is about, or nil.
func (n *Node) leaving(t *Transfer, to *peer) *session {
	if s := n.sessions.get(t.Client); s != nil && s.Leaving != "" && nameOf(s.Leaving) == to.name && s.Move+1 == t.Move {
		return s
	}
	return nil
}

func (n *Node) onMore(from *peer, t *Transfer) {
	if s := n.leaving(t, from); s != nil {
		n.sendPiece(s, t.After)
	}
}

func (n *Node) onTaken(from *peer, t *Transfer) {
	if s := n.leaving(t, from); s != nil {
		n.empty(s)
		s.State = State{Client: s.Client, Digest: s.Digest, Move: t.Move, Absent: n.now, Left: from.name}
		n.note(s)
	}
}

func (n *Node) onPiece(from *peer, p *Piece) {
	if !n.is(p.To, from) {
		return
	}
	if s := n.sessions.get(p.Client); s != nil && s.Move >= p.Move {
		if s.debt == nil || s.debt.Move != p.Move {
			n.send(from.name, Message{Taken: &Transfer{Client: p.Client, Move: p.Move}})
		}
		return
	}
	a := n.arrivals[p.Client]
	if p.After == 0 {
		a = &arrival{Transfer: p.Transfer, from: from.name}
		n.arrivals[p.Client] = a
	} else if a == nil || a.Transfer != p.Transfer {
		return
	}
	for _, e := range p.Entries {
		if e.Parcel.sound() && e.First > a.After {
			a.entries, a.After = append(a.entries, e), e.First+e.Parcel.Count-1
		}
	}
	if p.State == nil {
		n.send(from.name, Message{More: new(a.Transfer)})
	} else {
		delete(n.arrivals, p.Client)
		n.install(a, p)
	}
	for m := range n.moves.all() {
		if m.ticket.Client == p.Client {
			if m.since = n.now; p.State != nil {
				n.pursue(m)
			}
		}
	}
}

func (n *Node) install(a *arrival, last *Piece) {
	old := n.sessions.get(a.Client)
	if old != nil {
		if old.present() {
			n.host.Evict(old.Client, old.Move)
		}
		n.end(old)
	}
	s := &session{State: *last.State, debt: &debt{Transfer{Client: a.Client, Move: a.Move}, a.from}}
	s.Client, s.Absent, s.Clock = a.Client, n.now, s.Clock.clone()
	n.sessions.put(s.Client, s)
	n.noteIfIdle(s)
	n.note(s)
	for _, e := range a.entries {
		n.stock(s, e)
	}
	for _, state := range last.Subscriptions {
		if f, err := rule.Parse(state.Filter); err == nil {
			n.resume(s, state, f)
		} else { // from a later release, whose language is larger
			n.lose(s, 1)
		}
	}
	n.stir(s)
}

func (n *Node) abandonArrivals(from string) {
	maps.DeleteFunc(n.arrivals, func(_ string, a *arrival) bool { return a.from == from })
}

func (n *Node) settleDebt(s *session) {
	if s.debt == nil {
		return
	}
	for sub := range s.subs.all() {
		if !sub.group.ready {
			return
		}
	}
	n.payDebt(s)
}

func (n *Node) payDebt(s *session) {
	if s.debt != nil {
		n.send(s.debt.to, Message{Taken: &s.debt.Transfer})
		s.debt = nil
	}
}
