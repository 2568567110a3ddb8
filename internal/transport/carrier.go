package transport

import (
	"context"
	"time"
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

// A Carry gives an executable its carrier.
type Carry func(Carrier) (Tenant, error)

// A Carried connection is one that a [Carrier] has made. It needs no heartbeats.
type Carried interface {
	Conn

	// Identity is that of all the carrier's traffic, in an access list.
	Identity() string

	// Watch has the connection fail if the other end is silent while engaged says that
	// something here depends on it.
	Watch(engaged func() bool)
}

// A Tenant is an executable whose names are only lent to it.
type Tenant interface {
	// HoldNames has its listed objects and its agents served until then, and no longer.
	HoldNames(until time.Time)

	// Yield says whether a name belongs to another executable. What has it here is then
	// reached only as name@executable.
	Yield(name string, yielded bool)

	// ClaimThrough has what comes by a link for a name wait until it is known whose that is.
	ClaimThrough(c Claimant)
}

// A Claimant asks for a [Tenant]'s names.
type Claimant interface {
	// Pending reports, at once, whether the name is here and its claim unanswered.
	Pending(name string) bool

	// Claim returns when those that are pending now have been claimed or yielded.
	Claim(ctx context.Context) error
}
