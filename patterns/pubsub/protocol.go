package pubsub

import (
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/kqml"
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

// What clients ask the object named dispatcher.
var (
	serving = object.NewSubprotocol("pubsub")

	// moveIn answers ready with a welcome, and then tells each delivery.
	moveIn      = object.Achieve[Ticket, dispatch.Welcome](serving, "move-in")
	moveOut     = object.Achieve[receipt, struct{}](serving, "move-out")
	end         = object.Achieve[badge, struct{}](serving, "end")
	acknowledge = object.Achieve[receipt, struct{}](serving, "acknowledge")
	subscribe   = object.Achieve[interest, struct{}](serving, "subscribe")
	unsubscribe = object.Achieve[interest, struct{}](serving, "unsubscribe")
	publish     = object.Achieve[publication, struct{}](serving, "publish")
)

// A badge names a client that has moved in on the same link.
type badge struct {
	Client string `kqml:",required"`
	Move   int64  `kqml:",required"`
}

type receipt struct {
	badge
	Received int64 `kqml:",required"`
}

type interest struct {
	badge
	Filter kqml.Value `kqml:",required"` // a pattern, or a rule in a string
}

// A publication without a client is neither numbered nor safe to repeat.
type publication struct {
	Client string     `kqml:",omitempty"`
	Move   int64      `kqml:",omitempty"`
	First  int64      `kqml:",omitempty"`
	Events kqml.Value `kqml:",required"`
}

// A delivery is (events :first N :publisher P :events (...)) or (gap :first N :count C).
const (
	eventsWord = "events"
	gapWord    = "gap"
)

// peersName is the object that other dispatchers talk to. It is apart so that an
// access list can tell them from clients, and so that it works while clients wait.
const peersName = dispatch.Name + ".peers"

var exchange = object.Achieve[bundle, struct{}](object.NewSubprotocol("dispatching"), "exchange")

// A bundle is the next messages on a channel. An empty one opens a new channel.
type bundle struct {
	From     string             `kqml:",required"`
	Messages []dispatch.Message `kqml:",omitempty"`
}
