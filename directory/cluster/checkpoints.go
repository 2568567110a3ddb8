package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// checkpoints keeps stored objects in JetStream. An object's record names its holder, and each
// write names the revision that it replaces. Taking over is a write, so from then on the last
// holder's writes fail, whatever its clock says.
type checkpoints struct {
	c      *Cluster
	bucket *bucket

	mu     sync.Mutex
	holder store.Holder // holder is nil if the executable keeps no objects here.
	held   map[string]heldRecord
	busy   map[string]chan struct{}
}

// A heldRecord is what a member remembers of a record that it holds.
type heldRecord struct {
	revision uint64
	size     int    // size is that of the value, without the owner header.
	doubt    *doubt // doubt is set while the record has yet to be looked at after a loss.
}

func (s *checkpoints) Serve(h store.Holder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holder = h
}

// isInUse reports whether the executable keeps its objects in JetStream.
func (s *checkpoints) isInUse() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.holder != nil
}

func (s *checkpoints) heldRecord(key string) heldRecord {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held[key]
}

func (s *checkpoints) revision(key string) uint64 { return s.heldRecord(key).revision }
func (s *checkpoints) holds(key string) bool      { return s.revision(key) != 0 }

// note remembers a record that is held here.
func (s *checkpoints) note(key string, record cell) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, value, _ := bytes.Cut(record.value, []byte("\n"))
	s.held[key] = heldRecord{revision: record.revision, size: len(value)}
}

func (s *checkpoints) forget(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.held, key)
}

// write replaces a revision of a record, which is then held here. A nil record erases it.
func (s *checkpoints) write(ctx context.Context, key string, record []byte, revision uint64) error {
	written, err := s.bucket.write(ctx, token(key), record, revision)
	if err != nil {
		return err
	}
	s.c.history.hasWritten.Store(true)
	if record == nil {
		s.forget(key)
	} else {
		s.note(key, cell{record, written})
	}
	return nil
}

// exclusively calls f when nothing else is working on the key. No such work lasts longer than the
// task timeout.
func (s *checkpoints) exclusively(ctx context.Context, key string, f func(context.Context) error) error {
	done := make(chan struct{})
	s.mu.Lock()
	before := s.busy[key]
	s.busy[key] = done
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		close(done)
		if s.busy[key] == done {
			delete(s.busy, key)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, s.c.taskTimeout())
	defer cancel()
	if before != nil {
		<-before
	}
	// Without this check, closing would wait for each object in turn.
	if _, serving := s.c.lease.current(); !serving && !s.c.nats.IsConnected() {
		return s.c.errUnreachable()
	}
	return f(ctx)
}

const errLost object.Code = "taken-over"

// check reads a record that is held here, and gives the key up if it no longer is.
func (s *checkpoints) check(ctx context.Context, key string) (t ownerHeader, value []byte, err error) {
	found, err := s.readHeld(ctx, key)
	if err != nil {
		return t, nil, err
	}
	if found.value != nil {
		if t, value, err = parseRecord(key, found.value); err != nil {
			return t, nil, err
		}
	}
	if t.Run == s.c.run {
		s.note(key, found)
		return t, value, nil
	}
	s.lose(key)
	return t, nil, fault.Errorf(errLost, "%s has been taken over, or destroyed, by %s", key, cmp.Or(t.Executable, "another executable"))
}

func (s *checkpoints) lose(key string) {
	s.forget(key)
	s.holder.Lost(key)
}

// abandonBlank gives up an object that has no record.
func (s *checkpoints) abandonBlank(key string) {
	if s.isInUse() {
		s.holder.Lost(key)
	}
}

// load returns the value of a record that is held here. It also calls off a handover that was left
// undecided, and renews an owner header from an earlier lease.
func (s *checkpoints) load(ctx context.Context, key string) (value []byte, err error) {
	var t ownerHeader
	err = s.c.retry(ctx, func(ctx context.Context) (err error) {
		t, value, err = s.check(ctx, key)
		return err
	})
	if self, _ := s.c.lease.current(); err == nil && t != (ownerHeader{holder: self}) {
		err = s.rewrite(ctx, key, value, "")
	}
	return value, err
}

// rewrite replaces a record that is held here, or with a nil value erases it.
func (s *checkpoints) rewrite(ctx context.Context, key string, value []byte, heir string) error {
	return s.c.retry(ctx, func(ctx context.Context) error {
		if err := s.resolveDoubt(ctx, key); err != nil {
			return err
		}
		// The lease may have changed meanwhile, and a record that named the old one would be anyone's to take.
		self, _ := s.c.lease.current()
		var record []byte
		if self == (holder{}) {
			return errAgain
		}
		if value != nil {
			record = ownerHeader{holder: self, Heir: kqml.Symbol(heir)}.record(key, value)
		}
		held := s.heldRecord(key)
		growth := len(value) - held.size
		err := s.c.objectsQuota.spend(ctx, growth, func() error { return s.write(ctx, key, record, held.revision) })
		if !errors.Is(err, errConflict) {
			return err
		}
		t, _, err := s.check(ctx, key) // The conflict may be with an earlier attempt of its own.
		if value == nil && t == (ownerHeader{}) && errors.Is(err, errLost) {
			return nil
		}
		if value == nil && errors.Is(err, store.ErrDamaged) {
			return s.eraseDamaged(ctx, key)
		}
		return cmp.Or(err, errConflict)
	})
}

// eraseDamaged destroys a record whose holder cannot be told.
func (s *checkpoints) eraseDamaged(ctx context.Context, key string) error {
	found, err := s.bucket.read(ctx, token(key))
	if err != nil {
		return err
	}
	if _, _, err := parseRecord(key, found.value); !errors.Is(err, store.ErrDamaged) {
		return errAgain
	}
	return s.write(ctx, key, nil, found.revision)
}

func (s *checkpoints) Get(key string) (value []byte, err error) {
	if !s.holds(key) {
		return nil, nil
	}
	err = s.exclusively(s.c.ctx, key, func(ctx context.Context) (err error) {
		if s.holds(key) {
			value, err = s.load(ctx, key)
		}
		return err
	})
	switch {
	case errors.Is(err, errLost):
		return nil, nil
	case err != nil:
		return []byte{}, err
	}
	return value, nil
}

func (s *checkpoints) fits(key string, value []byte) error {
	return s.c.fits("the record of "+key+",", len(value)+3*len(s.c.exe.Name()), object.ErrLimit)
}

func (s *checkpoints) Create(key string, value []byte) error {
	if err := s.fits(key, value); err != nil {
		return err
	}
	return s.exclusively(s.c.ctx, key, func(ctx context.Context) error { return s.create(ctx, key, value) })
}

func (s *checkpoints) Put(key string, value []byte) error {
	if err := s.fits(key, value); err != nil {
		return err
	}
	return s.exclusively(s.c.ctx, key, func(ctx context.Context) error {
		if s.holds(key) {
			return s.rewrite(ctx, key, value, "")
		}
		if value == nil {
			return nil
		}
		return s.create(ctx, key, value)
	})
}

func (s *checkpoints) create(ctx context.Context, key string, value []byte) error {
	var tried []byte
	return s.c.retry(ctx, func(ctx context.Context) error {
		if err := s.c.history.check(ctx); err != nil {
			return err
		}
		self, serving := s.c.lease.current()
		found, err := s.bucket.read(ctx, token(key))
		loss := s.c.history.problem()
		switch {
		case err != nil || !serving:
			return cmp.Or(err, errAgain)
		case found.value == nil && loss != nil: // The name may be that of an object that was lost.
			return fault.Errorf(object.ErrNameTaken, "the name %s cannot be used: %v", key, loss)
		case found.value == nil && s.c.local.hosts(key) && s.c.claims.isYielded(key):
			return fault.Errorf(errLost, "%s has been made by %s", key, s.c.claims.yieldedTo(key).executable)
		case found.value == nil:
			tried = ownerHeader{holder: self}.record(key, value)
			size := len(key) + len(tried) + entryOverhead
			return s.c.objectsQuota.spend(ctx, size, func() error { return s.write(ctx, key, tried, found.revision) })
		case !bytes.Equal(found.value, tried):
			t, _, err := parseRecord(key, found.value)
			if err != nil {
				return fault.Errorf(object.ErrNameTaken, "the name %s cannot be used: %v", key, err)
			}
			return fault.Errorf(object.ErrNameTaken, "the cluster already has a stored object named %s, last held by %s", key, t.Executable)
		}
		s.note(key, found)
		return nil
	})
}

func errNotStored(key string) error {
	return fault.Errorf(object.ErrSorry, "the cluster has no stored object named %.80s", key)
}

func (s *checkpoints) holderOf(ctx context.Context, key string) (h holder, err error) {
	err = s.c.retry(ctx, func(ctx context.Context) error {
		found, err := s.bucket.read(ctx, token(key))
		if err != nil || found.value == nil {
			return cmp.Or(err, errNotStored(key))
		}
		t, _, err := parseRecord(key, found.value)
		h = t.holder
		return err
	})
	return h, err
}
