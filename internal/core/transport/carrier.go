package transport

import (
	"context"
)

// A Carrier makes an executable's links over a medium that many executables share, and
// reaches them by name. Package cluster has one.
type Carrier interface {
	// URL is where others reach the executable. It is empty if that only dials.
	URL() string
	Dial(ctx context.Context, a Address) (Carried, error)

	// Accept lets others in, and Refuse stops that. Neither blocks.
	Accept()
	Refuse()

	// Close is called once the executable has no more use for it.
	Close()
}

// A Carried connection is one that a [Carrier] has made. It needs no heartbeats.
type Carried interface {
	Conn

	// Identity is that of all the carrier's traffic, in an access list.
	Identity() string

	// Watch has the connection fail if the other end is silent while engaged says that
	// something here depends on it.
	Watch(engaged func() bool)
}
