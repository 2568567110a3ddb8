package dispatch

import (
	"context"

	"github.com/bondkqml/bond/object"
)

// A Station is a running dispatcher, as package agvent builds on it. The state of the
// object called [Name] is one.
type Station interface {
	// Use calls f with the node to itself. f must not block.
	Use(f func(*Node) error) error

	// The rest may be called only by such an f, or by what the node calls.

	// Failure returns why the dispatcher cannot store for now, or nil.
	Failure() error

	// Later has do called once the node's changes so far are safe. do must not block.
	Later(do func())

	// ClientLink returns the link of a client that is present. A local one has none.
	ClientLink(client string) (link *object.Link, present bool)

	// PeerLink returns the link to another dispatcher, or nil if that is out of reach.
	PeerLink(name string) *object.Link
}

// A Rider is a protocol that goes along with a client, as that of agvents does. It is called each
// time that the client has moved in, by itself too, before it publishes or takes anything there.
// An error fails that move.
type Rider func(context.Context, Visit) error

// A Visit lets a [Rider] talk to the executable where the client is.
type Visit struct {
	Client  string
	Link    *object.Link    // the client's own; nil at its executable's dispatcher
	Context context.Context // ends when the client leaves, or the link breaks
}
