package pubsub

import (
	"time"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/internal/dispatcher"
)

// Config describes a dispatcher.
type Config struct {
	// Neighbors holds the URLs of the dispatchers next to this one. They need not be
	// up yet, nor list this one. Any connected graph will do.
	Neighbors []string

	// Advertise holds the URLs at which other dispatchers can reach this one, if
	// those are not the ones that it listens on.
	Advertise []string

	// Dir, if not empty, keeps events and clients across a crash, in a folder named
	// dispatcher. The executable must then keep its name.
	Dir string

	// MaxBytes, if not 0, bounds the file there. The log gives way to it. While backlogs
	// fill the file, or the disk is full, the dispatcher accepts no events.
	MaxBytes int

	// NoWait has Host return before it has met the other dispatchers. It is for an
	// executable that does not yet accept links.
	NoWait bool

	Limits Limits
}

// Limits bound what a dispatcher keeps. Past a size or an age the oldest events go, and their
// subscribers get a [Gap]. A zero field takes the default given here.
type Limits struct {
	Backlog  int // Backlog is the bytes kept for one client: 64 MiB.
	Backlogs int // Backlogs is the bytes kept for all clients, with shared events counted once: 256 MiB.
	Log      int // Log is the bytes published here that are kept for dispatchers that missed them: 64 MiB.
	Clients  int // Clients is the number of clients: 100,000.

	Age  time.Duration // Age is how long an event stays in a backlog or the log: 24 h.
	Away time.Duration // Away is how long an absent client or dispatcher is remembered: 48 h.
	Hold time.Duration // Hold is how long events wait for earlier ones whose dispatcher is out of reach: 1 min.
}

// Host makes exe a dispatcher, until it closes. It returns when the dispatchers that
// are up know of it: after a quarter of a second if it finds none, and two at most.
func Host(exe *object.Executable, config Config) error {
	return dispatcher.Host(exe, dispatcher.Config{
		Neighbors: config.Neighbors,
		Advertise: config.Advertise,
		Dir:       config.Dir,
		MaxBytes:  config.MaxBytes,
		NoWait:    config.NoWait,
		Limits:    dispatch.Limits(config.Limits),
	})
}
