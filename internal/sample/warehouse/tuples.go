package warehouse

import (
	"context"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/patterns/tuplespace"
)

// A Hull is a hull projection: ground that one vehicle is to drive over, or stands on.
type Hull struct {
	Vehicle string  `json:"vehicle"`
	ID      string  `json:"id"`
	Polygon Polygon `json:"polygon,omitempty"`
}

// A Task is what a vehicle is doing.
type Task string

// A vehicle with a transport first fetches its load, and then carries it.
const (
	Cruising Task = "cruising"
	Fetching Task = "fetching"
	Carrying Task = "carrying"
)

// What the parts of a vehicle put in its tuplespace. The requester and the voter also keep
// the requested and the locked hulls there.
type (
	// The driver puts wanted, and the requester replaces it with outcome.
	wanted struct {
		Hulls    []Hull
		Priority int
	}
	outcome struct{ Locked bool }

	// The carrier trades idle for a transport. The driver answers with delivered, and idle.
	idle      struct{}
	transport struct{ ID, Pickup, Drop int }
	delivered struct{ ID int }

	// There is one motion at a time, once the vehicle is placed.
	motion struct {
		From, To int
		Since    time.Time
		Takes    time.Duration
		Task     Task
		Goal     int // where a vehicle that is not cruising is bound
	}
)

var (
	anyWanted    = kqml.MustPattern("(wanted . *)")
	anyOutcome   = kqml.MustPattern("(outcome . *)")
	anyIdle      = kqml.MustPattern("(idle)")
	anyTransport = kqml.MustPattern("(transport . *)")
	anyDelivered = kqml.MustPattern("(delivered . *)")
	anyMotion    = kqml.MustPattern("(motion . *)")
	anyRequested = kqml.MustPattern("(requested . *)")
	anyLocked    = kqml.MustPattern("(locked . *)")
)

func take[T any](ctx context.Context, space *tuplespace.Space, template kqml.Pattern) (result T, err error) {
	tuple, err := space.Take(ctx, template)
	if err == nil {
		err = kqml.Unmarshal(tuple, &result)
	}
	return result, err
}

// replace puts a tuple in the place of the one that matches, if there is one.
func replace(space *tuplespace.Space, old kqml.Pattern, tuple any) error {
	return space.Update(func(tx *tuplespace.Tx) error {
		tx.Take(old)
		return tx.Put(tuple)
	})
}
