package dispatch

import (
	"errors"
	"fmt"
	"time"

	"github.com/bondkqml/bond/object"
)

// This file finds the session of a client that moves in. handover.go brings it.

const (
	// movePatience is how long a move may make no progress.
	movePatience = 10 * time.Second
	maxMoves     = 10_000
)

// A move is a client that waits for its session.
type move struct {
	call     int64
	ticket   Ticket
	at       string // the dispatcher that is thought to have it
	obstacle error  // why that does not give it up
	since    time.Time
	done     func(Welcome, error)
}

// MoveIn lets a client in under its ticket. done is called, in this step or a later
// one, and before any delivery. It must not call the node.
func (n *Node) MoveIn(t Ticket, done func(Welcome, error)) {
	defer n.step()()
	var err error
	if n.moves.len() >= maxMoves {
		err = object.ErrBusy.Errorf("too many clients are moving in: the limit is %d", maxMoves)
	} else if n.sessions.get(t.Client) == nil {
		err = n.makeRoom()
	}
	if err != nil {
		done(Welcome{}, err)
		return
	}
	n.lastMove++
	m := &move{call: n.lastMove, ticket: t, at: t.Home, since: n.now, done: done}
	n.moves.put(m.call, m)
	n.pursue(m)
}

// pursue takes a move as far as it can go now. It is safe to repeat.
func (n *Node) pursue(m *move) {
	t := m.ticket
	switch s := n.sessions.get(t.Client); {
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
	case n.since(m.since) < movePatience:
		n.send(m.at, Message{Claim: &Claim{t, m.call, n.origin}})
	case m.obstacle != nil:
		n.fail(m, m.obstacle)
	case n.peer(m.at) == nil:
		n.fail(m, object.ErrUnreachable.Errorf("%s has not heard of %.80s, which had the client's events: "+
			"it is down, is in another network, or has restarted under another name and lost them", n.self.name, m.at))
	default:
		n.fail(m, object.ErrUnreachable.Errorf("%s cannot reach %.80s, which has the client's events; try again when it can", n.self.name, m.at))
	}
}

func (n *Node) fail(m *move, err error) {
	n.moves.remove(m.call)
	m.done(Welcome{}, err)
}

func (n *Node) onClaim(from *peer, c *Claim) {
	s := n.sessions.get(c.Client)
	err := n.checkToken(s, c.Ticket)
	switch {
	case err != nil:
	case s.Left != "":
		n.send(from.name, Message{Refusal: &Refusal{Call: c.Call, Ask: s.Left}})
		return
	case s.Leaving != "":
		err = object.ErrUnreachable.Errorf("%s is still handing the client's events to %s; try again when that is within reach", n.self.name, nameOf(s.Leaving))
	case from == n.self && s.Move >= c.Move:
		return // it has come meanwhile, and been pursued
	default:
		if err = n.admit(s, c.Ticket); err == nil {
			n.handOver(s, c.Origin)
			return
		}
	}
	code, _ := errors.AsType[object.Code](err)
	n.send(from.name, Message{Refusal: &Refusal{Call: c.Call, Code: string(code), Comment: fmt.Sprint(err)}})
}

func (n *Node) onRefusal(from *peer, r *Refusal) {
	m := n.moves.get(r.Call)
	switch err := (&object.Error{Code: object.Code(r.Code), Comment: r.Comment}); {
	case m == nil || m.at != from.name:
	case r.Ask != "":
		m.at, m.obstacle = r.Ask, nil
		n.pursue(m)
	case err.Code == object.ErrUnreachable:
		m.obstacle = err
	default:
		n.fail(m, err)
	}
}
