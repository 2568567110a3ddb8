package dispatcher

import (
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/object"
)

// peersName is the object that other dispatchers talk to. It is apart so that an
// access list can tell them from clients, and so that it works while clients wait.
const peersName = dispatch.Name + ".peers"

var (
	dispatching = object.NewSubprotocol("dispatching")

	introduce = object.Achieve[introduction, introduction](dispatching, "introduce")
	identify  = object.Ask[struct{}, introduction](dispatching, "identify")
	exchange  = object.Achieve[bundle, struct{}](dispatching, "exchange")
)

// An introduction comes before a channel is opened, and is answered with one.
type introduction struct {
	dispatch.Identity
	Version int
}

// A bundle is the next messages on a channel. An empty one opens a new channel.
type bundle struct {
	From     string             `kqml:",required"`
	Instance string             `kqml:",omitempty"` // Instance is the one that the sender introduced itself with.
	Messages []dispatch.Message `kqml:",omitempty"`
}
