package store

import (
	"context"
	"time"
)

// SharedNotes keeps small values beside the records of a [Shared] store. Any executable may read and
// write any note. The methods wait for the network, and are safe for concurrent use.
type SharedNotes interface {
	// Note returns the latest value that was put under the key, or nil. It never gives an older one
	// than a PutNote that has returned, on any executable.
	Note(group, key string) ([]byte, error)

	// PutNote stores a value, unless the key has one of the same or a later version. The note is
	// deleted after life, or never if that is 0.
	PutNote(group, key string, version uint64, value []byte, life time.Duration) error

	// DeleteNotes deletes all the notes of a group.
	DeleteNotes(group string) error
}

// SharedWakes has the objects of a [Shared] store woken at set times, wherever they are by then. The
// methods wait for the network, and are safe for concurrent use.
type SharedWakes interface {
	// ServeWakes is called once. From then on, wake is called for each wake that is due, on the
	// executable that holds its key. If the holder has died or closed, another first takes the key over.
	// That is repeated, with pauses, until the wake is cleared. A bounded number of calls run at once.
	ServeWakes(wake func(ctx context.Context, key string, at time.Time) error)

	// SetWake returns once the wake is stored. A key may have several, and their times are in whole
	// milliseconds. It is called before the key's record is written, and perhaps before that is created.
	SetWake(key string, at time.Time) error

	// ClearWake does nothing if there is no such wake.
	ClearWake(key string, at time.Time) error

	// OverdueWakes counts those that were due before the given time, as far as this executable has
	// seen them and is the one to serve them. It does not wait.
	OverdueWakes(before time.Time) int
}
