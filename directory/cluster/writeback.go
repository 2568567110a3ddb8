package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// After a loss, a member looks at each record that it holds before it uses that again. If the record
// has gone back and the object is in memory, the member writes it again. Otherwise it lets go of it.

// A doubt is what a member knew of a record when it learnt of a loss.
type doubt struct {
	value []byte // This is nil if the object was not in memory.

	// knowsBetter says that the member has met revisions that the bucket has lost. Another's record
	// is then no later than its own, whatever the revision.
	knowsBetter bool
}

func (s *checkpoints) doubtAll(knowsBetter bool) {
	s.mu.Lock()
	holder := s.holder
	s.mu.Unlock()
	if holder == nil {
		return
	}
	values := holder.Remembered()
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, held := range s.held {
		knewBetter := held.doubt != nil && held.doubt.knowsBetter
		held.doubt = &doubt{value: values[key], knowsBetter: knowsBetter || knewBetter}
		s.held[key] = held
	}
}

// readHeld reads a record that is held here. It never gives one from before the last write.
func (s *checkpoints) readHeld(ctx context.Context, key string) (cell, error) {
	if err := s.resolveDoubt(ctx, key); err != nil {
		return cell{}, err
	}
	found, err := s.bucket.read(ctx, token(key))
	if err != nil {
		return cell{}, err
	}
	if found.revision >= s.revision(key) && s.isOwn(key, found) {
		return found, nil
	}
	if err := s.c.history.check(ctx); err != nil {
		return cell{}, err
	}
	held := s.heldRecord(key)
	if held.doubt != nil {
		return cell{}, errAgain
	}
	if found.revision == 0 || found.revision >= held.revision {
		return found, nil
	}
	return cell{}, s.reportRollback(ctx, key, found)
}

func (s *checkpoints) isOwn(key string, record cell) bool {
	t, _, err := parseRecord(key, record.value)
	return err == nil && t.Run == s.c.run
}

// reportRollback is for a record that is older than the one that was written here, although the
// bucket as a whole shows no loss. Writing it again as it is proves that no deposed leader gave it.
func (s *checkpoints) reportRollback(ctx context.Context, key string, found cell) error {
	h := &s.c.history
	err := h.exclusively(ctx, func() error {
		if _, err := s.bucket.write(ctx, token(key), found.value, found.revision); err != nil {
			return err
		}
		h.unreported = causeRolledBack
		s.doubtAll(true)
		return h.updateLoss(ctx)
	})
	return errors.Join(err, errAgain)
}

// resolveDoubt makes sure that the revision which is remembered for a key is one that the bucket
// has had. Otherwise it gives the key up, and fails with errLost.
func (s *checkpoints) resolveDoubt(ctx context.Context, key string) error {
	if err := s.c.history.checkIfReconnected(ctx); err != nil {
		return err
	}
	held := s.heldRecord(key)
	if held.doubt == nil {
		return nil
	}
	found, err := s.bucket.read(ctx, token(key))
	if err != nil {
		return err
	}
	isOwn := s.isOwn(key, found)
	isIntact := isOwn && found.revision == held.revision
	isTakenOver := !isOwn && found.revision >= held.revision && !held.doubt.knowsBetter
	if isIntact || isTakenOver {
		s.clearDoubt(key)
		return nil
	}
	l := s.c.history.latestLoss()
	hasGoneOn := l.Accepted && found.revision > l.revision && !isOwn
	mayWrite := held.doubt.value != nil && !hasGoneOn
	if mayWrite {
		mayWrite, err = s.claimLatest(ctx, key, writeBack{Loss: l.Number, Revision: held.revision})
		if err != nil {
			return err
		}
	}
	if !mayWrite {
		s.lose(key)
		return fault.Errorf(errLost, "the record of %s that %s held is gone: %v", key, s.c.exe.Name(), l)
	}
	self, _ := s.c.lease.current()
	if err := s.c.lease.confirm(ctx, self); err != nil {
		return retryable(err)
	}
	// The object's wake may have been lost too. Once woken, it sets the one that it needs.
	if s.c.waker.isStarted() {
		if err := s.setWake(ctx, wakeAt(key, time.Now())); err != nil {
			return err
		}
	}
	err = s.write(ctx, key, ownerHeader{holder: self}.record(key, held.doubt.value), found.revision)
	if last, _, unreadable := parseRecord(key, found.value); unreadable == nil && !isOwn {
		s.c.spawn(func() { s.displace(key, last.holder) }) // Even a write that has failed may have happened.
	}
	return err
}

// displace has a member read a record that it held, and that has been written over. It would
// otherwise serve the object from memory until it next saves that.
func (s *checkpoints) displace(key string, last holder) {
	c := s.c
	for {
		err := c.within(c.ctx, func(ctx context.Context) error {
			alive, err := c.isAlive(ctx, last)
			if alive {
				_, err = c.askMember(ctx, last.Executable, askTakeOver, key)
			}
			return err
		})
		mayNotHaveHeard := errors.Is(err, object.ErrUnreachable) || errors.Is(err, object.ErrBusy)
		if !mayNotHaveHeard || blocking.Sleep(c.ctx, c.lease.period()) != nil {
			return
		}
	}
}

func (s *checkpoints) clearDoubt(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if held, found := s.held[key]; found {
		held.doubt = nil
		s.held[key] = held
	}
}

// A writeBack says which lost revision of a record has been written again. Two members may remember
// one object, if one of them was cut off when the other took it over.
type writeBack struct {
	Loss     int
	Revision uint64
}

const writeBackLife = 24 * time.Hour

// claimLatest reports whether no other member has come forward with a later state of an object.
func (s *checkpoints) claimLatest(ctx context.Context, key string, own writeBack) (bool, error) {
	key = "written-back." + token(key)
	found, err := s.bucket.read(ctx, key)
	if err != nil {
		return false, err
	}
	var other writeBack
	if decode(found.value, &other) == nil && other.Loss == own.Loss && other.Revision > own.Revision {
		return false, nil
	}
	_, err = s.bucket.writeFor(ctx, key, encode(own), found.revision, writeBackLife)
	return err == nil, err
}
