package dispatch

import (
	"cmp"
	"time"
)

// Limits bound what a node keeps. A zero field takes its default. Package pubsub converts its own
// Limits to these, and documents the fields.
type Limits struct {
	Backlog  int // Backlog is the bytes kept for one client.
	Backlogs int // Backlogs is the bytes kept for all clients.
	Log      int // Log is the bytes kept for dispatchers that have missed events.
	Clients  int

	Age  time.Duration // Age is how long an event is kept.
	Away time.Duration // Away is how long an absent client or dispatcher is remembered.
	Hold time.Duration // Hold is how long events wait for earlier ones that cannot be fetched.
}

func (l Limits) orDefaults() Limits {
	return Limits{
		Backlog:  cmp.Or(l.Backlog, 64<<20),
		Backlogs: cmp.Or(l.Backlogs, 256<<20),
		Log:      cmp.Or(l.Log, 64<<20),
		Clients:  cmp.Or(l.Clients, 100_000),
		Age:      cmp.Or(l.Age, 24*time.Hour),
		Away:     cmp.Or(l.Away, 48*time.Hour),
		Hold:     cmp.Or(l.Hold, time.Minute),
	}
}

// Config describes a node.
type Config struct {
	Name    string // Name is in lower case.
	Epoch   string // Epoch must never have been used under that name. Restored records override it.
	URLs    []string
	Limits  Limits
	Durable bool // Durable has the node note its changes.
	Now     func() time.Time

	// MaxBytes, if not 0, is the size of the store.
	MaxBytes int

	// Seal is something beside the store that no copy of it can have, and OldSeals are those that
	// earlier starts have left there. Records whose seal is not among them come from a backup.
	Seal     string
	OldSeals []string
}
