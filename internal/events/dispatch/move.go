package dispatch

import (
	"errors"
	"fmt"
	"time"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// This file finds the session of a client that moves in. handover.go brings it.

const (
	// moveTimeout is how long a move may make no progress.
	moveTimeout = 10 * time.Second
	maxMoves    = 10_000
)

// A pendingMove is a client that waits for its session.
type pendingMove struct {
	call        int64
	ticket      Ticket
	at          string // at names the dispatcher that is thought to have the session.
	lastRefusal error  // lastRefusal is why that dispatcher does not give it up.
	since       time.Time
	hops        int // hops counts how often the move has been sent on.
	// replacement has the name and token to go on under if the session is forgotten. It may be zero.
	replacement Ticket
	done        func(Welcome, error)
}

// MoveIn lets a client in under its ticket. done is called, in this step or a later
// one, and before any delivery. It must not call the node.
func (n *Node) MoveIn(t Ticket, done func(Welcome, error)) { n.Rejoin(t, "", "", done) }

// Rejoin is MoveIn for a client that can make its subscriptions again. If its session has gone
// in a restore, it gets a new one, with the given name and token.
func (n *Node) Rejoin(t Ticket, client, token string, done func(Welcome, error)) {
	defer n.step()()
	var err error
	if n.moves.len() >= maxMoves {
		err = fault.Errorf(object.ErrBusy, "too many clients are moving in: the limit is %d", maxMoves)
	} else if n.sessions.get(t.Client) == nil {
		err = n.makeRoom()
	}
	if err != nil {
		done(Welcome{}, err)
		return
	}
	n.lastMove++
	m := &pendingMove{
		call:        n.lastMove,
		ticket:      t,
		at:          t.Home,
		since:       n.now,
		replacement: Ticket{Client: client, Token: token},
		done:        done,
	}
	n.moves.put(m.call, m)
	n.advanceMove(m)
}

// advanceMove takes a move as far as it can go now. It is safe to repeat.
func (n *Node) advanceMove(m *pendingMove) {
	t := m.ticket
	s := n.sessions.get(t.Client)
	isWrongCopy := s != nil && s.here() && s.isPassedOver(t) && t.Home != n.self.name
	if isWrongCopy && n.checkToken(s, t) == nil {
		n.discard(s)
	}
	switch {
	case s != nil && s.here() && s.Move >= t.Move:
		err := n.checkToken(s, t)
		if err == nil {
			err = n.admit(s, t)
		}
		if err != nil {
			n.fail(m, err)
			return
		}
		n.moves.remove(m.call)
		m.done(n.attach(s, t.Token), nil)
	case n.since(m.since) < moveTimeout:
		n.send(m.at, Message{Claim: &Claim{Ticket: t, Call: m.call, Origin: n.origin}})
	case m.lastRefusal != nil:
		n.fail(m, m.lastRefusal)
	case n.peer(m.at) == nil:
		n.fail(m, fault.Errorf(object.ErrUnreachable, "%s has not heard of %.80s, which had the client's events: "+
			"it is down, is in another network, or has restarted under another name and lost them", n.self.name, m.at))
	default:
		n.fail(m, fault.Errorf(object.ErrUnreachable, "%s cannot reach %.80s, which has the client's events; try again when it can", n.self.name, m.at))
	}
}

func (n *Node) isAwaited(client string) bool {
	for m := range n.moves.all() {
		if m.ticket.Client == client {
			return true
		}
	}
	return false
}

func (n *Node) fail(m *pendingMove, err error) {
	n.moves.remove(m.call)
	m.done(Welcome{}, err)
}

// onClaim hands a session over to the dispatcher where its client has moved in, or says why it cannot.
func (n *Node) onClaim(from *peer, c *Claim) {
	s := n.sessions.get(c.Client)
	err := n.checkToken(s, c.Ticket)
	ahead := err == nil && n.isAhead(c.Ticket, s)
	mayBeForgotten := s == nil && n.wasRestored()
	refusal := &Refusal{Call: c.Call}
	switch {
	case (ahead || mayBeForgotten) && n.isMeeting():
		err = n.errMeeting()
	case ahead && s.Left != "", mayBeForgotten:
		err = fault.Errorf(ErrExpired, "%s has no such client: it has ended, or is not in the backup from which the dispatcher was restored", n.self.name)
		refusal.Forgotten = n.fence()
	case err != nil:
	case s.Left != "":
		refusal.Ask = s.Left
		// A restored note can lead in a circle, as the session may have come back since.
		if s.Copied {
			refusal.Forgotten = n.fence()
		}
	case s.Leaving != "" && !ahead:
		err = fault.Errorf(object.ErrUnreachable, "%s is still handing the client's events to %s; try again when that is within reach", n.self.name, nameOf(s.Leaving))
	case from == n.self && !ahead && s.Move >= c.Move:
		return // The session has come meanwhile, and the move has gone on.
	default:
		err = n.admit(s, c.Ticket)
		if err == nil {
			n.grant(s, from, c)
			return
		}
	}
	if err != nil {
		code, _ := errors.AsType[object.Code](err)
		refusal.Code = string(code)
		refusal.Comment = fmt.Sprint(err)
	}
	n.send(from.name, Message{Refusal: refusal})
}

// grant gives a session to the dispatcher that has claimed it, which may be this one.
func (n *Node) grant(s *session, to *peer, c *Claim) {
	if to != n.self {
		n.handOver(s, c.Origin)
	} else if m := n.moves.get(c.Call); m != nil {
		n.advanceMove(m)
	}
}

// onRefusal follows a session to where it has gone, starts a new one in place of one that is lost, or
// fails the move.
func (n *Node) onRefusal(from *peer, r *Refusal) {
	m := n.moves.get(r.Call)
	if m == nil || m.at != from.name {
		return
	}
	err := &object.Error{Code: object.Code(r.Code), Comment: r.Comment}
	circles := m.hops > 2*n.peers.len()+2 && r.Forgotten != nil
	switch {
	case r.Ask != "" && !circles:
		m.at = r.Ask
		m.lastRefusal = nil
		m.hops++
		n.advanceMove(m)
	case r.Forgotten != nil && m.replacement.Client != "":
		n.reopen(m, r.Forgotten)
	case circles:
		n.fail(m, fault.Errorf(ErrExpired, "the client's events went when %s was restored from a backup", from.name))
	case err.Code == object.ErrUnreachable:
		m.lastRefusal = err
	default:
		n.fail(m, err)
	}
}
