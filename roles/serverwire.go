package roles

import (
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// What nodes say to a location server. It answers with placed and members.
var (
	locating = object.NewSubprotocol("locations")

	tellPlace   = object.Tell[placing](locating, "place")
	tellWatch   = object.Tell[watching](locating, "watch")
	tellUnwatch = object.Tell[unwatching](locating, "unwatch")
	askForget   = object.Achieve[forgetting, kqml.Symbol](locating, "forget")
)

type placing struct {
	record
	Epoch int64 `kqml:",omitempty"` // of the first server that the node knew
	Run   int64 `kqml:",omitempty"` // tells one run of the node from another
}

// A receipt says which version of the node's record the server has.
type receipt struct {
	Placed int64
	Run    int64 `kqml:",omitempty"` // that placed it
	Epoch  int64 // tells one run of the server from another
}

// watching places the node and, in the same step, begins or renews a watch.
type watching struct {
	placing
	Watch      string        `kqml:",required"`
	Zone       string        `kqml:",omitempty"`
	Dimensions []kqml.Symbol `kqml:",omitempty"` // without a zone: the node wants all that have these, and their locations
	Heard      int64         `kqml:",omitempty"` // the last Number
	LeaseMS    int64         `kqml:"lease-ms,omitempty"`
}

// members lists the changes since the message numbered After, or without one the whole zone.
type members struct {
	receipt
	Watch   string
	Number  int64
	After   int64         `kqml:",omitempty"`
	Inside  []record      `kqml:",omitempty"`
	Outside []kqml.Symbol `kqml:",omitempty"`
	Partial bool          `kqml:",omitempty"` // the server may not know of every node
}

type unwatching struct {
	Watch string `kqml:",required"`
}

type forgetting struct {
	Node kqml.Symbol `kqml:",required"`
}
