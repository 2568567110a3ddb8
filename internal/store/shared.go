package store

import (
	"context"
	"sync"
)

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

	// TakeOver makes this the holder if the last one has died, or has bequeathed it the key.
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
}

// A Handle carries a [Shared] through the public API, without making its methods part of that.
type Handle struct{ shared Shared }

// Wrap returns a handle on s.
func Wrap(s Shared) *Handle { return &Handle{s} }

// Unwrap returns what h was made of, or nil for a nil one.
func Unwrap(h *Handle) Shared {
	if h == nil {
		return nil
	}
	return h.shared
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

func (shared) keys(string) ([]string, error)  { return nil, nil }
func (shared) close() error                   { return nil }
func (s shared) apply(changes []Change) error { return s.applyEach([][]Change{changes})[0] }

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
	var writing sync.WaitGroup
	places := make(chan struct{}, maxSharedWrites)
	for key, puts := range byKey {
		places <- struct{}{}
		writing.Go(func() {
			defer func() { <-places }()
			for _, p := range puts { // a write has one key in the bucket
				if p.First {
					outcomes[p.write] = s.Create(key, p.Value)
				} else {
					outcomes[p.write] = s.Put(key, p.Value)
				}
			}
		})
	}
	writing.Wait()
	return outcomes
}
