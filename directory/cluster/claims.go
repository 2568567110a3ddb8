package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	nameKeys = "name.*"

	// maxWrites bounds the requests that one task has under way at once.
	maxWrites = 64
)

func nameKey(name string) string { return "name." + token(name) }

// A deed says who owns a name, for as long as that one's lease lasts.
type deed struct {
	Name kqml.Symbol
	holder
	Stored bool `kqml:",omitempty"` // in JetStream
}

// claims keeps the directory told of what an executable has.
type claims struct {
	c    *Cluster
	wake chan struct{}
	line line

	// These belong to its goroutine.
	holder   holder
	all      map[string]*claim // by folded name
	patterns []string          // as listed
	listed   bool

	mu       sync.Mutex
	changed  map[string]change
	settling map[string]change // what its goroutine has taken from changed
	retry    []string          // folded names that may have come free
	waiters  []chan<- error
	yielded  map[string]bool
}

type change struct {
	name    string
	present bool
}

type claim struct {
	change
	revision uint64 // of its deed; 0 unless it is known to own the name
	stored   bool
}

func (t *claims) note(name string, present bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.changed[fold(name)] = change{name, present}
	blocking.Nudge(t.wake)
}

// noteAll is for the names that were there before the directory.
func (t *claims) noteAll() {
	var names []string
	for o := range t.c.exe.Objects() {
		names = append(names, o.Name())
	}
	for _, l := range t.c.exe.Links() {
		names = append(names, l.Names()...)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range names {
		if _, newer := t.changed[fold(name)]; !newer {
			t.changed[fold(name)] = change{name, true}
		}
	}
}

// tryAgain has yielded names claimed again: those given, or all.
func (t *claims) tryAgain(names ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if names == nil {
		t.retry = slices.Collect(maps.Keys(t.yielded))
	}
	for _, name := range names {
		if t.yielded[name] && len(t.retry) < 2*len(t.yielded) {
			t.retry = append(t.retry, name)
		}
	}
	if len(t.retry) > 0 {
		blocking.Nudge(t.wake)
	}
}

func (t *claims) isYielded(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.yielded[fold(name)]
}

// isPending reports whether a name that is here may yet prove to be another's.
func (t *claims) isPending(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.changed[fold(name)].present || t.settling[fold(name)].present
}

// sync returns once the names that are here now have been claimed, or yielded.
func (t *claims) sync(ctx context.Context) error {
	done := make(chan error, 1)
	t.mu.Lock()
	t.waiters = append(t.waiters, done)
	t.mu.Unlock()
	blocking.Nudge(t.wake)
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return object.ErrTimeout.Errorf("JetStream did not take the claims in time: %v", context.Cause(ctx))
	case <-t.c.ctx.Done():
		return object.ErrClosed.Errorf("%s is closed", t.c.exe.Name())
	}
}

func (t *claims) maintain(ctx context.Context) {
	defer t.line.stop()
	var again <-chan time.Time
	for complaint := ""; ; {
		select {
		case <-t.wake:
		case <-again:
		case <-ctx.Done():
			return
		}
		t.mu.Lock()
		waiters := t.waiters
		t.waiters = nil
		t.mu.Unlock()
		err := t.catchUp(ctx)
		for _, w := range waiters {
			w <- err
		}
		if again = nil; err == nil {
			complaint = ""
		} else if again = time.After(t.c.lease.period()); err.Error() != complaint && ctx.Err() == nil {
			complaint = err.Error()
			t.c.log.Warn("names are not claimed; will keep trying", "cause", err)
		}
	}
}

func (t *claims) catchUp(ctx context.Context) error {
	h, _ := t.c.lease.current()
	if h == (holder{}) {
		return errEnded
	} else if h != t.holder {
		if err := t.c.checkpoints.reclaim(ctx, func(key string) bool { return t.all[key] != nil }); err != nil {
			return err
		}
		t.holder, t.listed = h, false
		t.postpone(slices.Collect(maps.Values(t.all)))
	}
	if err := t.list(ctx); err != nil {
		return err
	}
	due := t.takeDue()
	err := t.settleAll(ctx, due)
	if err != nil {
		t.postpone(due)
	}
	for _, cl := range due {
		if !cl.present && err == nil {
			delete(t.all, fold(cl.name))
		}
	}
	t.mu.Lock()
	yielded := slices.Sorted(maps.Keys(t.yielded))
	t.settling = nil
	t.mu.Unlock()
	if t.line.standFor(yielded); err == nil {
		t.c.lease.serve(h)
	}
	return err
}

// inParallel gives each item so long, and stops at the first error.
func inParallel[T any](ctx context.Context, items []T, patience time.Duration, f func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxWrites)
	for _, item := range items {
		group.Go(func() error {
			if ctx.Err() != nil {
				return object.ErrTimeout.Errorf("%v", ctx.Err())
			}
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			return f(ctx, item)
		})
	}
	return group.Wait()
}

func (t *claims) postpone(due []*claim) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, cl := range due {
		if _, newer := t.changed[fold(cl.name)]; !newer {
			t.changed[fold(cl.name)] = cl.change
		}
	}
}

func (t *claims) takeDue() (due []*claim) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range t.retry {
		if _, newer := t.changed[key]; !newer && t.all[key] != nil {
			t.changed[key] = t.all[key].change
		}
	}
	for key, ch := range t.changed {
		if t.all[key] == nil && ch.present {
			t.all[key] = new(claim)
		}
		if cl := t.all[key]; cl != nil {
			cl.change, due = ch, append(due, cl)
		}
	}
	t.settling, t.changed, t.retry = t.changed, map[string]change{}, nil
	return due
}

// list writes the member's listing, if that has changed.
func (t *claims) list(ctx context.Context) error {
	patterns := t.c.federation.patterns(t.patterns)
	if t.listed && slices.Equal(patterns, t.patterns) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, t.c.patience())
	defer cancel()
	err := t.c.writeListing(ctx, t.holder, encode(listing{holder: t.holder, Patterns: patterns}))
	t.patterns, t.listed = patterns, err == nil
	return err
}

func (c *Cluster) writeListing(ctx context.Context, h holder, value []byte) error {
	return c.insist(ctx, func(ctx context.Context) error {
		found, err := c.names.read(ctx, memberKey(h))
		if err == nil && (value != nil || found.value != nil) {
			_, err = c.names.write(ctx, memberKey(h), value, found.revision)
		}
		return err
	})
}

// settleAll yields the names of stored objects, which have no deed while they are passive.
func (t *claims) settleAll(ctx context.Context, due []*claim) error {
	isNew := func(cl *claim) bool { return cl.present && cl.revision == 0 && !t.c.checkpoints.holds(fold(cl.name)) }
	var anyStored bool
	if slices.ContainsFunc(due, isNew) {
		if err := t.c.within(ctx, func(ctx context.Context) error {
			return t.c.insist(ctx, func(ctx context.Context) error {
				last, err := t.c.checkpoints.bucket.read(ctx, "*")
				anyStored = last.revision != 0
				return err
			})
		}); err != nil {
			return err
		}
	}
	return inParallel(ctx, due, t.c.patience(), func(ctx context.Context, cl *claim) error {
		if anyStored && isNew(cl) {
			if h, err := t.c.checkpoints.holderOf(ctx, fold(cl.name)); err == nil && h.Run != t.c.run {
				t.yield(cl, deed{kqml.Symbol(cl.name), h, true})
				return nil
			} else if errors.Is(err, object.ErrUnreachable) {
				return err
			}
		}
		return t.settle(ctx, cl)
	})
}

// settle claims a name or releases it. It first guesses the revision, which saves a read.
func (t *claims) settle(ctx context.Context, cl *claim) error {
	key, found, guessed := nameKey(cl.name), cell{revision: cl.revision}, true
	var wanted []byte
	if cl.present {
		cl.stored = t.c.checkpoints.holds(fold(cl.name))
		wanted = encode(deed{kqml.Symbol(cl.name), t.holder, cl.stored})
	}
	var rival deed
	err := t.c.insist(ctx, func(ctx context.Context) (err error) {
		if rival = (deed{}); !guessed || !cl.present && cl.revision == 0 {
			if found, err = t.c.names.read(ctx, key); err != nil {
				return err
			} else if rival, err = t.rival(ctx, cl, found); err != nil || rival.Name != "" || !cl.present && found.value == nil {
				return err
			}
		}
		guessed = false
		cl.revision, err = t.c.names.write(ctx, key, wanted, found.revision)
		return err
	})
	if err != nil || rival.Name != "" || !cl.present {
		cl.revision = 0
	}
	if err == nil {
		t.yield(cl, rival)
	}
	return err
}

// rival returns the deed that keeps cl from being settled, or the zero one.
func (t *claims) rival(ctx context.Context, cl *claim, found cell) (d deed, err error) {
	switch {
	case found.value == nil || decode(found.value, &d) != nil || d.Run == t.c.run:
		return deed{}, nil
	case !cl.present:
		return d, nil
	case cl.stored && d.Stored: // its record has changed hands, and that decides
		return deed{}, nil
	}
	if alive, err := t.c.lease.alive(ctx, d.holder); !alive {
		return deed{}, err
	}
	return d, nil
}

func (t *claims) yield(cl *claim, rival deed) {
	key, yielded := fold(cl.name), cl.present && rival.Name != ""
	if t.isYielded(key) == yielded {
		return
	}
	t.c.tenant.Yield(key, yielded)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.yielded[key] = true; !yielded {
		delete(t.yielded, key)
	} else if len(t.yielded) <= 10 {
		t.c.log.Warn("the directory refused a name; until it is free, add this executable's name to reach it", "name", cl.name, "owner", rival.Executable)
	}
}

// leave releases the names, once the goroutine has ended. It reports whether any are left for
// another member to see to.
func (t *claims) leave(ctx context.Context) (left bool) {
	t.takeDue()
	var due []*claim
	for _, cl := range t.all {
		if cl.stored && cl.present {
			left = true
		} else {
			cl.present, due = false, append(due, cl)
		}
	}
	return inParallel(ctx, due, t.c.patience(), t.settle) != nil || left
}
