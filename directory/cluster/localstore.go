package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"

	"github.com/bondkqml/bond/directory/internal/scatter"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/storednames"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// localStore is the executable's store, as far as its names go.
type localStore struct {
	c *Cluster

	mu    sync.Mutex
	store storednames.Store // This is nil if the executable has no store.
	// saved has the owners of yielded names, as the store has recorded them.
	saved   map[string]string
	unsaved map[string]string // These are the changes to saved.
}

func (l *localStore) current() storednames.Store {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.store
}

// isLasting reports whether the executable keeps objects in a data directory.
func (l *localStore) isLasting() bool {
	s := l.current()
	return s != nil && s.Lasting()
}

// lookup reports false if the disk has failed. Nothing may then be given up.
func (l *localStore) lookup(name string) (here storednames.Name, known bool) {
	s := l.current()
	if s == nil {
		return storednames.Name{Name: name}, true
	}
	here, err := s.Lookup(name)
	if err != nil && !errors.Is(err, object.ErrClosed) {
		l.c.log.Warn("cannot tell whether a name is stored here", "name", name, "cause", err)
	}
	here.Name = cmp.Or(here.Name, name)
	return here, err == nil
}

// noteYielded has saveYielded record who owns the name of an object here. An empty owner means that
// nobody else does.
func (l *localStore) noteYielded(name, owner string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := fold.Case(name)
	if l.saved[key] == owner {
		delete(l.unsaved, key)
	} else {
		l.unsaved[key] = owner
	}
}

// saveYielded lets the store keep to name@executable from the first moment of its next run.
func (l *localStore) saveYielded() {
	l.mu.Lock()
	s := l.store
	changes := maps.Clone(l.unsaved)
	l.mu.Unlock()
	if len(changes) == 0 {
		return
	}
	if err := s.SetYielded(changes); err != nil {
		l.c.log.Debug("cannot record which names are another's; will try again", "cause", err)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.unsaved)
	for key, owner := range changes {
		if owner == "" {
			delete(l.saved, key)
		} else {
			l.saved[key] = owner
		}
	}
}

func (r registry) Attach(s storednames.Store) {
	owners, err := s.Yielded()
	if err != nil {
		r.log.Warn("cannot read which names are another's", "cause", err)
	}
	r.local.mu.Lock()
	r.local.store = s
	maps.Copy(r.local.saved, owners)
	r.local.mu.Unlock()
	for name, owner := range owners {
		r.claims.yield(name, rival{executable: owner, stores: true})
	}
	r.audit.request()
	r.claims.rounds.Request() // The member's listing names the store's families.
}

func (r registry) Changed(name, from string) { r.claims.report(name, storeNews{from: from}) }

func (r registry) Flush(ctx context.Context) {
	if r.nats.IsConnected() {
		_ = r.claims.sync(ctx) // What is not passed on now is passed on in a later round.
	}
}

func (r registry) Reserve(ctx context.Context, name string) error {
	if _, serving := r.lease.current(); !serving || !r.nats.IsConnected() {
		return fault.Errorf(object.ErrUnreachable, "cannot tell whether the name %s is free: %s has lost touch with the cluster", name, r.exe.Name())
	}
	if err := r.checkCreation(ctx, name); err != nil {
		return err
	}
	other := r.unauditedRival(ctx, name)
	var err error
	if !other.exists() {
		other, err = r.tryToReserve(ctx, name)
	}
	if err == nil && other.stores && r.hasGivenUp(ctx, other, name) {
		other, err = r.tryToReserve(ctx, name)
	}
	switch {
	case errors.Is(err, object.ErrTimeout):
		return fault.Errorf(object.ErrUnreachable, "cannot tell whether the name %s is free: %v", name, err)
	case err != nil:
		return err
	case other.stores:
		return fault.Errorf(object.ErrNameTaken, "the name %s is that of a stored object in %s", name, other.executable)
	case other.exists():
		return fault.Errorf(object.ErrNameTaken, "the name %s is held by %s", name, other.executable)
	}
	return nil
}

// checkCreation returns why the cluster takes no new stored object, or nil.
func (c *Cluster) checkCreation(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, c.taskTimeout())
	defer cancel()
	if c.checkpoints.isInUse() {
		if err := c.retry(ctx, c.history.check); err != nil {
			return err
		}
		if loss := c.history.problem(); loss != nil {
			return fault.Errorf(ErrDataLost, "%.80s cannot be created: %v", name, loss)
		}
	}
	return c.retry(ctx, func(ctx context.Context) error {
		return c.namesQuota.spend(ctx, 2*len(name)+entryOverhead, func() error { return nil })
	})
}

// tryToReserve relies on the store, which says that the name is being reserved when it is settled.
func (c *Cluster) tryToReserve(ctx context.Context, name string) (rival, error) {
	c.claims.report(name, storeNews{})
	if err := c.claims.sync(ctx); err != nil {
		return rival{}, err
	}
	return c.claims.yieldedTo(name), nil
}

// hasGivenUp reports whether a rival that is up says that it has no such object. It has then
// erased any reservation that a crash left behind.
func (c *Cluster) hasGivenUp(ctx context.Context, other rival, name string) bool {
	if _, listed := c.memberList.named(other.executable); !listed {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, scatter.Timeout)
	defer cancel()
	_, err := c.askMember(ctx, kqml.Symbol(other.executable), askRecheck, name)
	return errors.Is(err, object.ErrSorry)
}

// unauditedRival asks the members that may have stored names which they have yet to reserve.
func (c *Cluster) unauditedRival(ctx context.Context, name string) rival {
	ask := func(ctx context.Context, l listing) (holder, error) {
		return c.askMember(ctx, l.Executable, askHas, name)
	}
	for h := range scatter.Ask(ctx, c.memberList.auditing(), ask) {
		return rival{executable: string(h.Executable)}
	}
	return rival{}
}

// recheck settles a name that the directory has for this executable, and then answers as has does.
func (c *Cluster) recheck(ctx context.Context, name string) (holder, error) {
	if !c.local.isLasting() {
		return holder{}, fault.Errorf(object.ErrUnreachable, "%.80s is stored in the data directory of %s, which is running without that", name, c.exe.Name())
	}
	c.claims.report(name, storeNews{})
	if err := c.claims.sync(ctx); err != nil {
		return holder{}, err
	}
	return c.has(ctx, name)
}
