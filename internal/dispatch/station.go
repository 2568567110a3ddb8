package dispatch

import "github.com/bondkqml/bond/object"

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
