package store

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/bondkqml/bond/object"
)

// ErrDataLost says that a shared store has been emptied or rolled back, and that no operator has
// accepted that yet.
const ErrDataLost object.Code = "data-lost"

// Shared keeps values where any executable of a cluster can take them over. Each has one holder,
// and is neither read nor written by another. Package cluster has one. Its methods wait for the
// network, and are safe for concurrent use.
type Shared interface {
	// Serve is called once, first.
	Serve(h Holder)

	// Get returns nil, at once, unless the key is held here.
	Get(key string) ([]byte, error)

	// Create takes a key that is free. Otherwise it fails with [object.ErrNameTaken], even if the
	// key is held here, for it may just have been taken over.
	Create(key string, value []byte) error

	// Put is Create unless the key is held here. A nil value deletes a key that is.
	Put(key string, value []byte) error

	// TakeOver makes this the holder if the last one has died, or has bequeathed it the key. It fails
	// with [ErrDataLost] if the value may be lost or out of date.
	TakeOver(ctx context.Context, key string) error

	// Bequeath writes a value, and asks another executable to take it over. After an error the
	// key is still held here, unless undecided: then the Holder is told in time if it is not.
	Bequeath(ctx context.Context, key string, value []byte, heir string) (undecided bool, err error)
}

// A Holder is the executable's side of [Shared].
type Holder interface {
	// Accepts returns why it cannot serve a value, or nil.
	Accepts(value []byte, bequeathed bool) error

	// Gained follows a take-over. Lost says that another may now hold the key.
	Gained(key string)
	Lost(key string)

	// Remembered returns the values that it has in memory, by key, as they were last written or
	// are being written. They replace those that the shared store has lost.
	Remembered() map[string][]byte
}

// OpenShared returns a store that has only the given bucket. Writes are not atomic across keys.
func OpenShared(s Shared, bucket string) *Store { return start(shared{s, bucket}) }

type shared struct {
	Shared
	bucket string
}

const maxSharedWrites = 256

func (s shared) get(bucket, key string) ([]byte, error) {
	if bucket != s.bucket {
		return nil, nil
	}
	return s.Get(key)
}

func (shared) keys(string, string, int) ([]string, error) { return nil, nil }
func (shared) close() error                               { return nil }
func (s shared) apply(changes []Change) error             { return s.applyEach([][]Change{changes})[0] }

// applyEach writes different keys at once, and each fails or succeeds by itself.
func (s shared) applyEach(writes [][]Change) []error {
	type put struct {
		Change
		write int
	}
	byKey := map[string][]put{}
	for i, changes := range writes {
		for _, c := range changes {
			if c.Bucket == s.bucket {
				byKey[c.Key] = append(byKey[c.Key], put{c, i})
			}
		}
	}
	outcomes := make([]error, len(writes))
	var writing errgroup.Group
	writing.SetLimit(maxSharedWrites)
	for _, puts := range byKey {
		writing.Go(func() error {
			// A write has only one key in the bucket, so no two goroutines set the same outcome.
			for _, p := range puts {
				outcomes[p.write] = s.applyOne(p.Change)
			}
			return nil
		})
	}
	_ = writing.Wait() // The errors are in outcomes.
	return outcomes
}

func (s shared) applyOne(c Change) error {
	if c.Before != nil {
		if err := c.Before(); err != nil {
			return err
		}
	}
	write := s.Put
	if c.First {
		write = s.Create
	}
	err := write(c.Key, c.Value)
	if err == nil && c.After != nil {
		c.After()
	}
	return err
}
