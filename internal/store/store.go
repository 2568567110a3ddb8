// Package store keeps an executable's own data: checksummed values in named
// buckets, in one bbolt file, with writes grouped into shared commits.
package store

import (
	"slices"
	"sync"

	"github.com/bondkqml/bond/object"
)

// The ways in which a store fails.
const (
	ErrFull    object.Code = "disk-full"
	ErrDamaged object.Code = "damaged"
	ErrNewer   object.Code = "newer-format"
	ErrInUse   object.Code = "in-use"
	ErrDisk    object.Code = "disk" // any other failure of the file
)

// A Change puts a value under a key, or deletes the key if Value is nil.
type Change struct {
	Bucket, Key string
	Value       []byte
	First       bool // a [Shared] store then creates the key
}

type backend interface {
	get(bucket, key string) ([]byte, error)
	keys(bucket string) ([]string, error)
	apply([]Change) error
	close() error
}

// A Store is safe for concurrent use. One goroutine, which Close joins, makes
// all its commits.
type Store struct {
	backend backend
	wake    chan struct{}
	stopped chan struct{}

	mu     sync.Mutex
	queue  []write // callers queue one write at a time each, which bounds it
	closed bool
}

type write struct {
	begin func() []Change
	end   func(error)
}

func start(b backend) *Store {
	s := &Store{backend: b, wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	go s.commit()
	return s
}

// Get returns the committed value of a key, or nil. It may wait for the disk.
// With an error, the value is empty if the key is known to be there.
func (s *Store) Get(bucket, key string) ([]byte, error) { return s.backend.get(bucket, key) }

// Keys returns all the keys of a bucket.
func (s *Store) Keys(bucket string) ([]string, error) { return s.backend.keys(bucket) }

// Queue has a write join the next commit. When that starts, begin gives the
// changes; when it is synced or has failed, end is called. Both run on the
// store's goroutine, in the order queued, and hold up every write while they
// do. Queue never blocks, and calls neither if it fails.
func (s *Store) Queue(begin func() []Change, end func(error)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	if s.queue = append(s.queue, write{begin, end}); len(s.queue) == 1 {
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
	return nil
}

var errClosed = object.ErrClosed.Errorf("the store is closed")

// Write makes all the changes or none, and returns once they are synced.
func (s *Store) Write(changes ...Change) error {
	done := make(chan error, 1)
	if err := s.Queue(func() []Change { return changes }, func(err error) { done <- err }); err != nil {
		return err
	}
	return <-done
}

// commit waits for no company: whatever is queued during one commit is the next.
func (s *Store) commit() {
	defer close(s.stopped)
	for range s.wake {
		s.mu.Lock()
		batch := s.queue
		s.queue = nil
		s.mu.Unlock()

		writes := make([][]Change, len(batch))
		for i, w := range batch {
			writes[i] = w.begin()
		}
		for i, err := range s.apply(writes) {
			batch[i].end(err)
		}
	}
}

// apply returns the outcome of each write. One with no changes cannot fail.
func (s *Store) apply(writes [][]Change) []error {
	if b, ok := s.backend.(shared); ok {
		return b.applyEach(writes)
	}
	outcomes := make([]error, len(writes))
	if changes := slices.Concat(writes...); len(changes) > 0 {
		err := s.backend.apply(changes)
		for i, own := range writes {
			if len(own) > 0 {
				outcomes[i] = err
			}
		}
	}
	return outcomes
}

// Close commits what is queued and releases the file.
func (s *Store) Close() error {
	s.mu.Lock()
	if !s.closed {
		s.closed = true
		close(s.wake)
	}
	s.mu.Unlock()
	<-s.stopped
	return s.backend.close()
}
