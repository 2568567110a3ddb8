package dispatch

import (
	"cmp"
	"time"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// The ways in which a client is refused, beside those of package object.
const (
	ErrStale   object.Code = "stale"
	ErrExpired object.Code = "expired"
	ErrMoved   object.Code = "moved"
)

// A State is a session without its subscriptions and backlog.
type State struct {
	Client string
	Digest string // Digest is that of the token.

	// Move rises each time that the client moves in, or the session is handed over.
	// As the client may not hear of it, tickets stay good from Oldest on, which is
	// the last number that it is known to have.
	Move, Oldest int64

	Published      int64
	Received, Last int64
	Clock          Clock     `kqml:",omitempty"`
	Absent         time.Time `kqml:",omitempty"` // Absent is when the client left.
	Heard          []Heard   `kqml:",omitempty"` // Heard is in order of type. It is replaced, and never changed.

	Leaving string `kqml:",omitempty"` // Leaving is the origin to which it is being handed.
	Left    string `kqml:",omitempty"` // Left is the dispatcher that has taken it.

	Recovery
}

// Recovery is what a session knows of losses that cannot be counted.
type Recovery struct {
	// Unknown holds the numbers of its unknown gaps. It is replaced, and never changed.
	Unknown []Span `kqml:",omitempty"`
	// Told holds, while it is leaving, the losses that it has been told of.
	Told []string `kqml:",omitempty"`

	// Copied says that it comes from a backup, and its client has yet to come back.
	Copied bool `kqml:",omitempty"`
	// Sound is the last number that is known to have been in that backup.
	Sound int64 `kqml:",omitempty"`
	// Jumped holds the moves that it left to any other copy, when the client came.
	Jumped Span `kqml:",omitempty"`

	Restored int64  `kqml:",omitempty"` // Restored is as in a Welcome.
	Fence    *Fence `kqml:",omitempty"` // Fence is never changed.
}

// A session is all that a dispatcher keeps for one client, whether it is present or away.
type session struct {
	State
	backlog
	subs   table[string, *subscription]
	behind []*stream // behind holds the streams that have something queued, or lack something.
	held   int       // held counts the bytes in their queues.

	origins   table[string, *originState]
	starts    int    // starts rises whenever a subscription starts.
	groupBits uint64 // groupBits has the bit of each group that the session has been in.

	stored bool // stored says that it was read from the store, and its client has not come since.
	plain  bool // plain says that it ends when its client leaves, and is never stored.
	// pendingTaken is the confirmation that is owed to the dispatcher that it came from.
	pendingTaken *pendingTaken
	unlisted     bool // unlisted says that the page has no room for it.
	scheduled    bool
	ended        bool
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

// Open starts a session, whose client is present. With no token, it is a plain one.
func (n *Node) Open(client, token string) (Welcome, error) {
	defer n.step()()
	if err := cmp.Or(n.CheckSpace(0), n.makeRoom()); err != nil {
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
		return fault.Errorf(object.ErrLimit, "too many clients: the limit for %s is %d", n.self.name, n.limits.Clients)
	}
	n.end(longest)
	return nil
}

func (n *Node) noteIfIdle(s *session) {
	if !s.present() && s.subs.len() == 0 {
		n.idle.put(s.Client, s)
	}
}

// attach marks a session's client as present under a new move, and returns its welcome.
func (n *Node) attach(s *session, token string) Welcome {
	s.Move++
	s.Absent = time.Time{}
	s.sent = s.Received
	n.trimBacklog(s, n.limits.Backlog)
	n.markChanged(s)
	n.schedule(s)
	n.relist(s)
	w := Welcome{
		Ticket:    Ticket{Client: s.Client, Token: token, Home: n.self.name, Move: s.Move, Received: s.Received},
		Published: s.Published,
		Restored:  s.Restored,
	}
	for sub := range s.subs.all() {
		w.Subscriptions = append(w.Subscriptions, sub.filter.String())
	}
	return w
}

// detach marks a session's client as absent. What it has not acknowledged will be sent again.
func (n *Node) detach(s *session) {
	if !s.present() {
		return
	}
	s.Absent = n.now
	s.unacked = nil
	s.inFlight = 0
	for sub := range s.subs.all() {
		sub.answer(errMoved)
	}
	n.noteIfIdle(s)
	n.relist(s)
	n.markChanged(s)
}

var errMoved = fault.Errorf(ErrMoved, "the client is not here under that move: it must move in again")

// present returns the session of a client that has moved in, and has evidently
// heard that it did.
func (n *Node) present(client string, move int64) (*session, error) {
	s := n.sessions.get(client)
	if s == nil || !s.present() || s.Move != move {
		return nil, errMoved
	}
	if s.Oldest < move {
		n.confirmMove(s, move)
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
	n.markDeleted(s)
	s.ended = true
}

// empty ends a session's subscriptions and drops its backlog.
func (n *Node) empty(s *session) {
	n.detach(s)
	n.confirmTaken(s)
	for sub := range s.subs.all() {
		n.unsubscribe(sub)
	}
	n.trimBacklog(s, -1)
}

// admit applies a ticket whose token is right, and turns out any present client.
func (n *Node) admit(s *session, t Ticket) error {
	if n.isAhead(t, s) {
		n.rollForward(s, t)
	}
	if err := t.CheckMove(s.Oldest, s.Move); err != nil {
		return err
	}
	if err := s.checkReceived(t.Received); err != nil {
		return err
	}
	if s.present() {
		n.host.Evict(s.Client, s.Move)
		n.detach(s)
	}
	n.confirmMove(s, t.Move)
	if s.Copied {
		n.takeUpCopy(s)
	}
	s.Copied = false
	s.Sound = 0
	s.stored = false
	n.acknowledge(s, t.Received)
	return nil
}

func (s *session) checkReceived(received int64) error {
	if received > s.Last {
		return fault.Errorf(object.ErrBadArgument, "the client cannot have received event %d: its last is %d", received, s.Last)
	}
	return nil
}

func (n *Node) tickSession(s *session) {
	if !s.present() && n.since(s.Absent) > n.limits.Away {
		n.end(s)
		return
	}
	n.trimBacklog(s, n.limits.Backlog)
	n.fetchMissing(s)
}
