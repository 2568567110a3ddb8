package roles

import (
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Nodes say these to a location server. It answers with placed and members.
var (
	locating = object.NewSubprotocol("locations")

	tellPlace   = object.Tell[placing](locating, "place")
	tellWatch   = object.Tell[watching](locating, "watch")
	tellUnwatch = object.Tell[unwatching](locating, "unwatch")
	askForget   = object.Achieve[forgetting, kqml.Symbol](locating, "forget")
)

type placing struct {
	record
	Epoch int64 `kqml:",omitempty"` // Epoch is that of the first server that the node knew.
	Run   int64 `kqml:",omitempty"` // Run tells one run of the node from another.
}

// A receipt says which version of the node's record the server has.
type receipt struct {
	Placed int64
	Run    int64 `kqml:",omitempty"` // This run of the node placed it.
	Epoch  int64 // Epoch tells one run of the server from another.
}

// watching places the node and, in the same step, begins or renews a watch.
type watching struct {
	placing
	Watch string `kqml:",required"`
	Zone  string `kqml:",omitempty"`
	// Without a Zone, the node wants all nodes that have these Dimensions, and their locations.
	Dimensions []kqml.Symbol `kqml:",omitempty"`
	Heard      int64         `kqml:",omitempty"` // This is the last Number that the node heard.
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
	Partial bool          `kqml:",omitempty"` // The server may not know of every node.

	// Forgetful says why it is partial for this node, and will stay so.
	Forgetful bool `kqml:",omitempty"`
}

type unwatching struct {
	Watch string `kqml:",required"`
}

type forgetting struct {
	Node kqml.Symbol `kqml:",required"`
}
