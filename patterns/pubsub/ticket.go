package pubsub

import "github.com/bondkqml/bond/internal/events/dispatch"

// The ways in which a move is refused. A forged ticket gets [object.ErrDenied].
// While the client's last dispatcher is out of reach, it is [object.ErrUnreachable].
const (
	ErrStale   = dispatch.ErrStale   // The client has moved since the ticket was taken.
	ErrExpired = dispatch.ErrExpired // It has ended, or has stayed away too long.
)

// A Ticket is all that a client needs to come back, at any dispatcher. Whoever has
// it can take the client's place. Each MoveIn replaces it.
type Ticket struct {
	Client   string // Client is the client's name.
	Token    string // Token is its secret.
	Home     string // Home names the dispatcher where it last moved in.
	Move     int64  // Move is the number of that move.
	Received int64  // Received counts the events that it has had, lost ones included.
}
