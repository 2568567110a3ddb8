package dispatch

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// This file has what a client shows to move in, and how that is checked.

// A Ticket is what a client shows to move in. Package pubsub converts it to its own Ticket, which
// documents the fields.
type Ticket struct {
	Client   string
	Token    string
	Home     string // Home names the dispatcher where it last moved in.
	Move     int64  // Move is the number that it was given there.
	Received int64
}

// A Welcome answers a client that has moved in.
type Welcome struct {
	Ticket
	Published     int64
	Subscriptions []string

	// Restored is the move at which the dispatcher last found that it had lost part of the
	// client's past, as it does after a restore from a backup. It is news to a client whose
	// ticket is from an earlier move. Such a welcome has the ticket's own Received and a higher
	// Move, and an unknown gap of [RestoreGap] numbers follows it. The client takes Published
	// as it is given, and puts its subscriptions right.
	Restored int64 `kqml:",omitempty"`

	// Traces tells a client that has asked for trace contexts that the dispatcher takes them too.
	Traces bool `kqml:",omitempty"`
}

// RestoreGap is how many numbers the gap after a restore takes up. A client passes over the
// first if it had an event in hand, since it expects that one to come again.
const RestoreGap = 2

// Digest is what is stored of a token.
func Digest(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) }

func (n *Node) checkToken(s *session, t Ticket) error {
	switch {
	case s == nil:
		return fault.Errorf(ErrExpired, "%s has no such client: it has ended, stayed away for over %v, or was kept without --data", n.self.name, n.limits.Away)
	case s.plain:
		return t.CheckToken("")
	}
	return t.CheckToken(s.Digest)
}

// CheckToken refuses a ticket unless its token has that digest.
func (t Ticket) CheckToken(digest string) error {
	if subtle.ConstantTimeCompare([]byte(digest), []byte(Digest(t.Token))) != 1 {
		return fault.Errorf(object.ErrDenied, "the token is not that of client %.80s", t.Client)
	}
	return nil
}

// CheckMove refuses a ticket unless it is from one of the moves between those two.
func (t Ticket) CheckMove(oldest, latest int64) error {
	if t.Move < oldest {
		return fault.Errorf(ErrStale, "the ticket is stale: it is from move %d, and the client has since made move %d", t.Move, oldest)
	}
	if t.Move > latest {
		return fault.Errorf(object.ErrDenied, "the ticket is from move %d, which the client has not made", t.Move)
	}
	return nil
}
