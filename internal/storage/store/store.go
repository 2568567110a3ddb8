// Package store keeps an executable's own data: checksummed values in named
// buckets, in one bbolt file, with writes grouped into shared commits.
package store

import (
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// The ways in which a store fails.
const (
	ErrFull    object.Code = "disk-full"
	ErrDamaged object.Code = "damaged"
	ErrNewer   object.Code = "newer-format"
	ErrInUse   object.Code = "in-use"
	ErrDisk    object.Code = "disk" // ErrDisk is any other failure of the file.
)

// A Change puts a value under a key, or deletes the key if Value is nil.
type Change struct {
	Bucket, Key string
	Value       []byte
	First       bool // First makes a [Shared] store create the key.

	// A Shared store calls these, unless they are nil, around the write of the key. If Before fails,
	// so does the write. After is called only if that has succeeded.
	Before func() error
	After  func()
}

type backend interface {
	get(bucket, key string) ([]byte, error)
	keys(bucket, after string, limit int) ([]string, error)
	apply([]Change) error
	close() error
}

// A Store is safe for concurrent use. One goroutine, which Close joins, makes
// all its commits.
type Store struct {
	backend backend
	wake    chan struct{}
	stopped chan struct{}

	mu      sync.Mutex
	queue   []write // queue is bounded, because each caller queues one write at a time.
	closed  bool
	killed  bool
	failure error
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

const noLimit = math.MaxInt

// Keys returns all the keys of a bucket, in order.
func (s *Store) Keys(bucket string) ([]string, error) { return s.KeysAfter(bucket, "", noLimit) }

// KeysAfter returns the first limit keys of a bucket that are greater than after, in order.
// Start with "", and go on from the last key of each page. A short page is the last.
// A [Shared] store lists nothing.
func (s *Store) KeysAfter(bucket, after string, limit int) ([]string, error) {
	if limit <= 0 {
		return nil, nil
	}
	return s.backend.keys(bucket, after, limit)
}

// firstKeys sorts keys and returns at most limit of them.
func firstKeys(keys []string, limit int) []string {
	slices.Sort(keys)
	return keys[:min(limit, len(keys))]
}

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
	s.queue = append(s.queue, write{begin, end})
	if len(s.queue) == 1 {
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
	return nil
}

var errClosed = fault.Errorf(object.ErrClosed, "the store is closed")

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
		outcomes := s.apply(writes)
		s.noteFailure(writes, outcomes)
		for i, err := range outcomes {
			batch[i].end(err)
		}
	}
}

// Failure returns why the latest commit could not write, if the disk was at fault.
// It is nil again after a commit that succeeds.
func (s *Store) Failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}

func (s *Store) noteFailure(writes [][]Change, outcomes []error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, err := range outcomes {
		switch {
		case errors.Is(err, ErrFull), errors.Is(err, ErrDisk), errors.Is(err, ErrDamaged):
			s.failure = err
			return
		case err == nil && len(writes[i]) > 0:
			s.failure = nil
		}
	}
}

// apply returns the outcome of each write. One with no changes cannot fail.
func (s *Store) apply(writes [][]Change) []error {
	if s.isKilled() {
		return slices.Repeat([]error{errClosed}, len(writes))
	}
	if b, ok := s.backend.(shared); ok {
		return b.applyEach(writes)
	}
	outcomes := make([]error, len(writes))
	changes := slices.Concat(writes...)
	if len(changes) == 0 {
		return outcomes
	}
	err := s.backend.apply(changes)
	mayBeOneWrite := errors.Is(err, ErrFull) || errors.Is(err, ErrDamaged)
	if mayBeOneWrite && len(writes) > 1 {
		// A write that does not fit, or that meets damage, must not fail the others.
		half := len(writes) / 2
		return append(s.apply(writes[:half]), s.apply(writes[half:])...)
	}
	for i, own := range writes {
		if len(own) > 0 {
			outcomes[i] = err
		}
	}
	return outcomes
}

// Kill fails every commit that has not begun, as if the process had died. Close must still follow.
func (s *Store) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.killed = true
}

func (s *Store) isKilled() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.killed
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
