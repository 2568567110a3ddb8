package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/bondkqml/bond/internal/store"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A stored object's record names its holder, and each write names the revision that it replaces.
// Taking over is a write, so from then on the last holder's fail, whatever its clock says.

// A title is the first line of a record. The store's own bytes follow.
type title struct {
	holder
	Heir kqml.Symbol `kqml:",omitempty"` // who may take it over although the holder lives
}

func (t title) record(value []byte) []byte { return slices.Concat(encode(t), []byte("\n"), value) }

func (c cell) titled() (t title, value []byte, err error) {
	line, value, _ := bytes.Cut(c.value, []byte("\n"))
	err = decode(line, &t)
	return t, value, err
}

type checkpoints struct {
	c      *Cluster
	bucket *bucket

	mu     sync.Mutex
	holder store.Holder      // nil if the executable keeps no objects here
	held   map[string]uint64 // the revision, by key
	busy   map[string]chan struct{}
}

// Checkpoints returns the value for the Shared field of a checkpoint.Config, which keeps its
// objects in JetStream. When this executable dies or closes, another that has their kinds takes
// them over.
func (c *Cluster) Checkpoints() *store.Handle { return store.Wrap(&c.checkpoints) }

func (s *checkpoints) Serve(h store.Holder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holder = h
}

func (s *checkpoints) revision(key string) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held[key]
}

func (s *checkpoints) holds(key string) bool { return s.revision(key) != 0 }

func (s *checkpoints) note(key string, revision uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held[key] = revision; revision == 0 {
		delete(s.held, key)
	}
}

// alone calls f when nothing else is working on the key. That is never for longer than a patience.
func (s *checkpoints) alone(ctx context.Context, key string, f func(context.Context) error) error {
	done := make(chan struct{})
	s.mu.Lock()
	before := s.busy[key]
	s.busy[key] = done
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if close(done); s.busy[key] == done {
			delete(s.busy, key)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, s.c.patience())
	defer cancel()
	if before != nil {
		<-before
	}
	if _, serving := s.c.lease.current(); !serving && !s.c.nats.IsConnected() { // or closing would wait for each object in turn
		return s.c.errUnreachable()
	}
	return f(ctx)
}

const errLost object.Code = "taken-over"

// check reads a record that is held here, and gives the key up if it no longer is.
func (s *checkpoints) check(ctx context.Context, key string) (t title, value []byte, err error) {
	found, err := s.bucket.read(ctx, token(key))
	switch {
	case err != nil:
		return t, nil, err
	case found.revision != 0 && found.revision < s.revision(key):
		return t, nil, errAgain
	case found.value != nil:
		if t, value, err = found.titled(); err != nil {
			return t, nil, err
		}
	}
	if t.Run == s.c.run {
		s.note(key, found.revision)
		return t, value, nil
	}
	s.lose(key)
	return t, nil, errLost.Errorf("%s has been taken over, or destroyed, by %s", key, cmp.Or(t.Executable, "another executable"))
}

func (s *checkpoints) lose(key string) {
	s.note(key, 0)
	s.holder.Lost(key)
}

// load also calls off a bequest that was left undecided, and renews a title from an earlier lease.
func (s *checkpoints) load(ctx context.Context, key string) (value []byte, err error) {
	var t title
	err = s.c.insist(ctx, func(ctx context.Context) (err error) {
		t, value, err = s.check(ctx, key)
		return err
	})
	if self, _ := s.c.lease.current(); err == nil && t != (title{holder: self}) {
		err = s.rewrite(ctx, key, value, "")
	}
	return value, err
}

// rewrite replaces a record that is held here, or with a nil value erases it.
func (s *checkpoints) rewrite(ctx context.Context, key string, value []byte, heir string) error {
	return s.c.insist(ctx, func(ctx context.Context) error {
		self, _ := s.c.lease.current()
		var record []byte
		if self == (holder{}) {
			return errAgain
		} else if value != nil {
			record = title{self, kqml.Symbol(heir)}.record(value)
		}
		revision, err := s.bucket.write(ctx, token(key), record, s.revision(key))
		switch {
		case errors.Is(err, errConflict): // perhaps with an earlier attempt of its own
			t, _, err := s.check(ctx, key)
			if value == nil && t == (title{}) && errors.Is(err, errLost) {
				return nil
			}
			return cmp.Or(err, errConflict)
		case err == nil && value == nil:
			s.note(key, 0)
		case err == nil:
			s.note(key, revision)
		}
		return err
	})
}

func (s *checkpoints) Get(key string) (value []byte, err error) {
	if !s.holds(key) {
		return nil, nil
	}
	err = s.alone(s.c.ctx, key, func(ctx context.Context) (err error) {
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
	return s.alone(s.c.ctx, key, func(ctx context.Context) error { return s.create(ctx, key, value) })
}

func (s *checkpoints) Put(key string, value []byte) error {
	if err := s.fits(key, value); err != nil {
		return err
	}
	return s.alone(s.c.ctx, key, func(ctx context.Context) error {
		if s.holds(key) {
			return s.rewrite(ctx, key, value, "")
		} else if value == nil {
			return nil
		}
		return s.create(ctx, key, value)
	})
}

func (s *checkpoints) create(ctx context.Context, key string, value []byte) error {
	var tried []byte
	return s.c.insist(ctx, func(ctx context.Context) error {
		self, serving := s.c.lease.current()
		found, err := s.bucket.read(ctx, token(key))
		switch {
		case err != nil || !serving:
			return cmp.Or(err, errAgain)
		case found.value == nil:
			tried = title{holder: self}.record(value)
			if found.revision, err = s.bucket.write(ctx, token(key), tried, found.revision); err != nil {
				return err
			}
		case !bytes.Equal(found.value, tried):
			t, _, _ := found.titled()
			return object.ErrNameTaken.Errorf("the cluster already has a stored object named %s, last held by %s", key, t.Executable)
		}
		s.note(key, found.revision)
		return nil
	})
}

func errNotStored(key string) error {
	return object.ErrSorry.Errorf("the cluster has no stored object named %.80s", key)
}

func (s *checkpoints) holderOf(ctx context.Context, key string) (h holder, err error) {
	err = s.c.insist(ctx, func(ctx context.Context) error {
		found, err := s.bucket.read(ctx, token(key))
		if err != nil || found.value == nil {
			return cmp.Or(err, errNotStored(key))
		}
		t, _, err := found.titled()
		h = t.holder
		return err
	})
	return h, err
}

func (s *checkpoints) TakeOver(ctx context.Context, key string) error {
	s.mu.Lock()
	taker := s.holder
	s.mu.Unlock()
	if _, serving := s.c.lease.current(); taker == nil || !serving {
		return object.ErrDenied.Errorf("%s keeps no objects in JetStream", s.c.exe.Name())
	}
	gained := false
	err := s.alone(ctx, key, func(ctx context.Context) error {
		if s.holds(key) {
			if _, err := s.load(ctx, key); !errors.Is(err, errLost) {
				return err
			}
		}
		gained = true
		return s.c.insist(ctx, func(ctx context.Context) error { return s.seize(ctx, key, taker) })
	})
	if err == nil && gained {
		taker.Gained(key)
	}
	return err
}

func (s *checkpoints) seize(ctx context.Context, key string, taker store.Holder) error {
	self, serving := s.c.lease.current()
	found, err := s.bucket.read(ctx, token(key))
	if err != nil || !serving {
		return cmp.Or(err, errAgain)
	} else if found.value == nil {
		return errNotStored(key)
	}
	t, value, err := found.titled()
	if err != nil {
		return err
	}
	bequeathed := fold(t.Heir) == fold(self.Executable)
	if !bequeathed && t.Run != self.Run {
		if alive, err := s.c.lease.alive(ctx, t.holder); err != nil || alive {
			return cmp.Or(err, object.ErrNameTaken.Errorf("%s is held by %s", key, t.Executable))
		}
	}
	if err := taker.Accepts(value, bequeathed); err != nil {
		return err
	}
	revision, err := s.bucket.write(ctx, token(key), title{holder: self}.record(value), found.revision)
	if err == nil {
		s.note(key, revision)
	}
	return err
}

func (s *checkpoints) Bequeath(ctx context.Context, key string, value []byte, heir string) (undecided bool, refusal error) {
	if err := cmp.Or(s.fits(key, value), s.c.roll.catchUp(ctx)); err != nil {
		return false, err
	} else if _, found := s.c.roll.named(heir); !found {
		return false, object.ErrUnknownReceiver.Errorf("no executable named %.80s is in the cluster", heir)
	}
	err := s.alone(s.c.ctx, key, func(patient context.Context) error {
		if !s.holds(key) {
			return errLost
		}
		if refusal = s.rewrite(ctx, key, value, heir); refusal == nil {
			_, refusal = s.c.askMember(ctx, kqml.Symbol(heir), askTakeOver, key)
		}
		if refusal == nil || !s.holds(key) {
			s.note(key, 0)
			return nil
		}
		return s.rewrite(patient, key, value, "") // which fails if the heir has it after all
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
	return inParallel(ctx, keys, s.c.patience(), func(ctx context.Context, key string) error {
		return s.alone(ctx, key, func(ctx context.Context) error {
			if !s.holds(key) {
				return nil
			} else if !active(key) {
				s.lose(key)
			} else if _, err := s.load(ctx, key); !errors.Is(err, errLost) {
				return err
			}
			return nil
		})
	})
}
