package dispatch

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"time"

	"github.com/bondkqml/bond/object"
)

// The ways in which a client is refused, beside those of package object.
const (
	ErrStale   object.Code = "stale"
	ErrExpired object.Code = "expired"
	ErrMoved   object.Code = "moved"
)

// A Ticket is what a client shows to move in.
type Ticket struct {
	Client   string
	Token    string
	Home     string // where it last moved in
	Move     int64  // the number that it was given there
	Received int64
}

// A Welcome answers a client that has moved in.
type Welcome struct {
	Ticket
	Published     int64
	Subscriptions []string
}

// A State is a session without its subscriptions and backlog.
type State struct {
	Client string
	Digest string // of the token

	// Move rises each time that the client moves in, or the session is handed over.
	// As the client may not hear of it, tickets stay good from Oldest on, which is
	// the last number that it is known to have.
	Move, Oldest int64

	Published      int64
	Received, Last int64
	Clock          Clock     `kqml:",omitempty"`
	Absent         time.Time `kqml:",omitempty"` // since when
	Heard          []Heard   `kqml:",omitempty"` // in order of type; replaced, never changed

	Leaving string `kqml:",omitempty"` // the origin to which it is being handed
	Left    string `kqml:",omitempty"` // the dispatcher that has taken it
}

type session struct {
	State
	backlog
	subs   table[string, *subscription]
	behind []*stream // those that have or lack something
	held   int       // bytes in their queues

	plain    bool  // it ends when its client leaves, and is never stored
	debt     *debt // to the dispatcher that it came from
	unlisted bool  // the page has no room for it
	stirred  bool
	ended    bool
}

// here reports whether this dispatcher is the one that serves the session.
func (s *session) here() bool { return !s.ended && s.Leaving == "" && s.Left == "" }

func (s *session) present() bool { return s.Absent.IsZero() }

func (n *Node) clockOf(s *session) *Clock {
	if s.plain {
		return &n.plain
	}
	return &s.Clock
}

// Digest is what is stored of a token.
func Digest(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) }

// Open starts a session, whose client is present. With no token, it is a plain one.
func (n *Node) Open(client, token string) (Welcome, error) {
	defer n.step()()
	if err := n.makeRoom(); err != nil {
		return Welcome{}, err
	}
	s := &session{State: State{Client: client, Digest: Digest(token)}, plain: token == ""}
	n.sessions.put(client, s)
	return n.attach(s, token), nil
}

// makeRoom ends, if need be, the longest absent client that has no events to lose.
func (n *Node) makeRoom() error {
	if n.sessions.len() < n.limits.Clients {
		return nil
	}
	var longest *session
	for s := range n.idle.all() {
		if s.present() || s.subs.len() > 0 {
			n.idle.remove(s.Client)
		} else if len(s.entries) == 0 && (longest == nil || s.Absent.Before(longest.Absent)) {
			longest = s
		}
	}
	if longest == nil {
		return object.ErrLimit.Errorf("too many clients: the limit for %s is %d", n.self.name, n.limits.Clients)
	}
	n.end(longest)
	return nil
}

func (n *Node) noteIfIdle(s *session) {
	if !s.present() && s.subs.len() == 0 {
		n.idle.put(s.Client, s)
	}
}

func (n *Node) attach(s *session, token string) Welcome {
	s.Move++
	s.Absent, s.sent = time.Time{}, s.Received
	n.trimBacklog(s, n.limits.Backlog)
	n.note(s)
	n.stir(s)
	n.relist(s)
	w := Welcome{Ticket: Ticket{s.Client, token, n.self.name, s.Move, s.Received}, Published: s.Published}
	for sub := range s.subs.all() {
		w.Subscriptions = append(w.Subscriptions, sub.filter.String())
	}
	return w
}

func (n *Node) detach(s *session) {
	if !s.present() {
		return
	}
	s.Absent, s.flights, s.inFlight = n.now, nil, 0
	for sub := range s.subs.all() {
		sub.answer(errMoved)
	}
	n.noteIfIdle(s)
	n.relist(s)
	n.note(s)
}

var errMoved = ErrMoved.Errorf("the client is not here under that move: it must move in again")

// present returns the session of a client that has moved in, and has evidently
// heard that it did.
func (n *Node) present(client string, move int64) (*session, error) {
	s := n.sessions.get(client)
	if s == nil || !s.present() || s.Move != move {
		return nil, errMoved
	}
	if s.Oldest < move {
		s.Oldest = move
		n.note(s)
	}
	return s, nil
}

// MoveOut says that a client has gone, whether or not it said so.
func (n *Node) MoveOut(client string, move int64) {
	defer n.step()()
	if s := n.sessions.get(client); s != nil && s.plain {
		n.end(s)
	} else if s != nil && s.Move == move {
		n.detach(s)
	}
}

// End ends a client's session, with its subscriptions and backlog.
func (n *Node) End(client string, move int64) error {
	defer n.step()()
	s, err := n.present(client, move)
	if err == nil {
		n.end(s)
	}
	return err
}

func (n *Node) end(s *session) {
	n.empty(s)
	n.sessions.remove(s.Client)
	n.idle.remove(s.Client)
	n.erase(s)
	s.ended = true
}

func (n *Node) empty(s *session) {
	n.detach(s)
	n.payDebt(s)
	for sub := range s.subs.all() {
		n.unsubscribe(sub)
	}
	n.trimBacklog(s, -1)
}

func (n *Node) checkToken(s *session, t Ticket) error {
	switch {
	case s == nil:
		return ErrExpired.Errorf("%s has no such client: it has ended, stayed away for over %v, or was kept without --data", n.self.name, n.limits.Away)
	case s.plain:
		return t.CheckToken("")
	}
	return t.CheckToken(s.Digest)
}

// CheckToken refuses a ticket unless its token has that digest.
func (t Ticket) CheckToken(digest string) error {
	if subtle.ConstantTimeCompare([]byte(digest), []byte(Digest(t.Token))) != 1 {
		return object.ErrDenied.Errorf("the token is not that of client %.80s", t.Client)
	}
	return nil
}

// CheckMove refuses a ticket unless it is from one of the moves between those two.
func (t Ticket) CheckMove(oldest, latest int64) error {
	if t.Move < oldest {
		return ErrStale.Errorf("the ticket is stale: it is from move %d, and the client has since made move %d", t.Move, oldest)
	} else if t.Move > latest {
		return object.ErrDenied.Errorf("the ticket is from move %d, which the client has not made", t.Move)
	}
	return nil
}

// admit applies a ticket whose token is right, and turns out any present client.
func (n *Node) admit(s *session, t Ticket) error {
	if err := t.CheckMove(s.Oldest, s.Move); err != nil {
		return err
	} else if err := s.checkReceived(t.Received); err != nil {
		return err
	}
	if s.present() {
		n.host.Evict(s.Client, s.Move)
		n.detach(s)
	}
	s.Oldest = t.Move
	n.acknowledge(s, t.Received)
	return nil
}

func (s *session) checkReceived(received int64) error {
	if received > s.Last {
		return object.ErrBadArgument.Errorf("the client cannot have received event %d: its last is %d", received, s.Last)
	}
	return nil
}

func (n *Node) tickSession(s *session) {
	if !s.present() && n.since(s.Absent) > n.limits.Away {
		n.end(s)
		return
	}
	n.trimBacklog(s, n.limits.Backlog)
	n.hurry(s)
}
