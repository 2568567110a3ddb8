package pubsub

import (
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/object"
)

// The ways in which a move is refused. A forged ticket gets [object.ErrDenied].
// While the client's last dispatcher is out of reach, it is [object.ErrUnreachable].
const (
	ErrStale   = dispatch.ErrStale   // the client has moved since the ticket was taken
	ErrExpired = dispatch.ErrExpired // it has ended, or has stayed away too long
)

// A Ticket is all that a client needs to come back, at any dispatcher. Whoever has
// it can take the client's place. Each MoveIn replaces it.
type Ticket struct {
	Client   string
	Token    string
	Home     string // the dispatcher where it last moved in
	Move     int64
	Received int64 // how many events it has had, lost ones included
}

// peersName is the object that other dispatchers talk to. It is apart so that an
// access list can tell them from clients, and so that it works while clients wait.
const peersName = dispatch.Name + ".peers"

var exchange = object.Achieve[bundle, struct{}](object.NewSubprotocol("dispatching"), "exchange")

// A bundle is the next messages on a channel. An empty one opens a new channel.
type bundle struct {
	From     string             `kqml:",required"`
	Messages []dispatch.Message `kqml:",omitempty"`
}
