package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file has the ways in which a stored object changes hands.

func (s *checkpoints) TakeOver(ctx context.Context, key string) error {
	s.mu.Lock()
	taker := s.holder
	s.mu.Unlock()
	// This is no denial, which would be final for a keyed call or a post. The lease may soon be renewed.
	if _, serving := s.c.lease.current(); !serving {
		return fault.Errorf(object.ErrUnreachable, "%s cannot serve %.80s just now, as its lease has run out", s.c.exe.Name(), key)
	}
	if taker == nil {
		return fault.Errorf(object.ErrDenied, "%s keeps no objects in JetStream", s.c.exe.Name())
	}
	gained := false
	err := s.exclusively(ctx, key, func(ctx context.Context) error {
		if s.holds(key) {
			_, err := s.load(ctx, key)
			if errors.Is(err, store.ErrDamaged) {
				return nil
			}
			if !errors.Is(err, errLost) {
				return err
			}
		}
		gained = true
		return s.c.retry(ctx, func(ctx context.Context) error { return s.seize(ctx, key, taker) })
	})
	if err == nil && gained {
		taker.Gained(key)
		s.c.waker.gained(key)
	}
	return err
}

// seize makes one attempt to become the holder of a record. Its last holder must be dead, or must
// have named this executable as its heir.
func (s *checkpoints) seize(ctx context.Context, key string, taker store.Holder) error {
	self, serving := s.c.lease.current()
	found, err := s.bucket.read(ctx, token(key))
	if err != nil || !serving {
		return cmp.Or(err, errAgain)
	}
	if err := s.c.history.check(ctx); err != nil {
		return err
	}
	if loss := s.c.history.problemWith(found); loss != nil {
		return fault.Errorf(ErrDataLost, "%.80s may be lost or out of date: %v", key, loss)
	}
	if found.value == nil {
		return errNotStored(key)
	}
	t, value, err := parseRecord(key, found.value)
	if errors.Is(err, store.ErrDamaged) && s.c.exe.Local(key) == nil {
		// It is held as it is, without a write. Its messages then learn of the damage, and it
		// can be destroyed here.
		s.note(key, found)
		return nil
	}
	if err != nil {
		return err
	}
	bequeathed := fold.Case(t.Heir) == fold.Case(self.Executable)
	if !bequeathed && t.Run != self.Run {
		if alive, err := s.c.lease.alive(ctx, t.holder); err != nil || alive {
			return cmp.Or(err, fault.Errorf(object.ErrNameTaken, "%s is held by %s", key, t.Executable))
		}
	}
	if err := taker.Accepts(value, bequeathed); err != nil {
		return err
	}
	return s.write(ctx, key, ownerHeader{holder: self}.record(key, value), found.revision)
}

func (s *checkpoints) Bequeath(ctx context.Context, key string, value []byte, heir string) (undecided bool, refusal error) {
	if err := cmp.Or(s.fits(key, value), s.c.memberList.catchUp(ctx)); err != nil {
		return false, err
	}
	if _, found := s.c.memberList.named(heir); !found {
		return false, fault.Errorf(object.ErrUnknownReceiver, "no executable named %.80s is in the cluster", heir)
	}
	err := s.exclusively(s.c.ctx, key, func(bounded context.Context) error {
		if !s.holds(key) {
			return errLost
		}
		refusal = s.rewrite(ctx, key, value, heir)
		if refusal == nil {
			_, refusal = s.c.askMember(ctx, kqml.Symbol(heir), askTakeOver, key)
		}
		if refusal == nil || !s.holds(key) {
			s.forget(key)
			return nil
		}
		// This fails if the heir has the object after all.
		return s.rewrite(bounded, key, value, "")
	})
	switch {
	case errors.Is(err, errLost):
		return false, nil
	case err != nil:
		return true, err
	}
	return false, refusal
}

// reclaim follows a new lease. It keeps the active objects that nobody has taken meanwhile, and
// leaves the rest to whoever is next asked for them.
func (s *checkpoints) reclaim(ctx context.Context, active func(key string) bool) error {
	s.mu.Lock()
	keys := slices.Collect(maps.Keys(s.held))
	s.mu.Unlock()
	return inParallel(ctx, keys, s.c.taskTimeout(), func(ctx context.Context, key string) error {
		return s.exclusively(ctx, key, func(ctx context.Context) error {
			if !s.holds(key) {
				return nil
			}
			if !active(key) {
				s.lose(key)
				return nil
			}
			_, err := s.load(ctx, key)
			switch {
			case isUnreadable(err) || errors.Is(err, store.ErrFull):
				// One such record must not keep the rest from being served.
				s.lose(key)
			case !errors.Is(err, errLost):
				return err
			}
			return nil
		})
	})
}
