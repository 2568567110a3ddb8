package cluster

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/directory/internal/claiming"
	"github.com/bondkqml/bond/internal/base/fold"
)

// claims keeps the directory told of what an executable has. One goroutine makes all its writes
// about names, so those for one name never cross.
type claims struct {
	c            *Cluster
	rounds       *claiming.Rounds
	yieldWatcher yieldWatcher

	// outdated says that the directory may have lost what has been written to it.
	outdated atomic.Bool

	// These belong to the goroutine that runs the rounds.
	holder   holder
	all      map[string]*claim // The keys are folded names.
	listing  listing           // This is what was last written.
	listed   bool
	failures claiming.FailureLog

	mu       sync.Mutex
	changed  claiming.Changes[change]
	settling claiming.Changes[change] // The current round has taken these from changed.
	yielded  map[string]rival
}

func (t *claims) init(c *Cluster) {
	t.c = c
	t.yieldWatcher.c = c
	t.all = map[string]*claim{}
	t.changed = claiming.Changes[change]{}
	t.yielded = map[string]rival{}
	t.rounds = claiming.NewRounds(claiming.Config{
		Executable:  c.exe.Name(),
		Closed:      c.ctx.Done(),
		TimeoutText: "JetStream did not take the claims in time",
		CatchUp:     t.runRound,
		RetryAfter:  func(error) time.Duration { return c.lease.period() },
	})
}

// A change is the news about a name since it was last settled.
type change struct {
	name    string
	noted   bool // The executable has said whether it is present.
	present bool
	pending bool // Messages from outside wait for the outcome.
	storeNews
}

// storeNews is the part of a change that concerns the executable's store.
type storeNews struct {
	reported bool   // What the store has under the name may have changed.
	from     string // The object has just moved here from this executable.
	clashed  bool   // The directory lists this store in a clash over the name.
}

func (n *storeNews) add(more storeNews) {
	n.reported = n.reported || more.reported
	n.from = cmp.Or(more.from, n.from)
	n.clashed = n.clashed || more.clashed
}

// A claim is a name that is here, or is being settled.
type claim struct {
	name    string
	present bool // An active object or an agent has the name.
	// revision is that of the name record. It is 0 unless the name is known to be owned here.
	revision  uint64
	stored    bool // The object is stored in JetStream.
	storeNews      // The news is kept until the claim is settled.
}

// amend changes the news about a name, and has it settled.
func (t *claims) amend(name string, f func(*change)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ch := t.changed.Of(name)
	ch.name = cmp.Or(ch.name, name)
	f(&ch)
	t.changed.Set(name, ch)
	t.rounds.Request()
}

func (t *claims) note(name string, present bool) {
	t.amend(name, func(ch *change) { ch.setPresent(name, present) })
}

func (ch *change) setPresent(name string, present bool) {
	ch.name = name
	ch.noted = true
	ch.present = present
	ch.pending = present
}

// report has the store asked about a name again.
func (t *claims) report(name string, news storeNews) {
	news.reported = true
	t.amend(name, func(ch *change) { ch.add(news) })
}

// noteAll notes the names that the executable had before it joined.
func (t *claims) noteAll() {
	for _, name := range claiming.LocalNames(t.c.exe) {
		t.amend(name, func(ch *change) {
			if !ch.noted {
				ch.setPresent(name, true)
			}
		})
	}
}

// isPending reports whether a name that is here may yet prove to be another's.
func (t *claims) isPending(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.changed.Of(name).pending || t.settling.Of(name).pending
}

// isUnsettled reports whether there is news about a name that the directory has yet to hear.
func (t *claims) isUnsettled(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.changed.Of(name).noted || t.settling.Of(name).noted
}

// sync returns once the names that are here now have been claimed, or yielded.
func (t *claims) sync(ctx context.Context) error {
	return t.rounds.Await(ctx)
}

func (t *claims) maintain(ctx context.Context) {
	defer t.yieldWatcher.stop()
	t.rounds.Run(ctx)
}

func (t *claims) runRound(ctx context.Context) error {
	err := t.catchUp(ctx)
	if t.failures.IsNew(err) && ctx.Err() == nil {
		t.c.log.Warn("names are not claimed; will keep trying", "cause", err)
	}
	return err
}

func (t *claims) catchUp(ctx context.Context) error {
	h, _ := t.c.lease.current()
	if h == (holder{}) {
		return errEnded
	}
	if t.outdated.Swap(false) || h != t.holder {
		if err := t.beginLease(ctx, h); err != nil {
			t.outdated.Store(true)
			return err
		}
	}
	if err := t.list(ctx); err != nil {
		return err
	}
	due := t.takeDue()
	err := t.settleAll(ctx, due)
	if err != nil {
		t.postpone(due)
	} else {
		t.retire(due)
	}
	t.c.local.saveYielded()
	t.mu.Lock()
	t.settling = nil
	t.mu.Unlock()
	t.yieldWatcher.setNames(t.yieldedNames(maxWatched + 1))
	if err == nil {
		t.c.lease.serve(h)
	}
	return err
}

// startOver has every name claimed again, as at the start of a lease.
func (t *claims) startOver() {
	t.outdated.Store(true)
	t.rounds.Request()
}

// beginLease has every name settled again, since anything may have happened between two leases.
func (t *claims) beginLease(ctx context.Context, h holder) error {
	confirming, cancel := context.WithTimeout(ctx, t.c.taskTimeout())
	defer cancel()
	if err := t.c.retry(confirming, func(ctx context.Context) error { return t.c.lease.confirm(ctx, h) }); err != nil {
		return err
	}
	if err := t.c.checkpoints.reclaim(ctx, t.isActive); err != nil {
		return err
	}
	t.holder = h
	t.listed = false
	t.yieldWatcher.stop() // Its watch may be waiting for revisions that the bucket no longer has.
	for _, cl := range t.all {
		cl.revision = 0
	}
	t.postpone(slices.Collect(maps.Values(t.all)))
	t.c.audit.request()
	return nil
}

// isActive reports whether a name has been claimed, or is about to be.
func (t *claims) isActive(key string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.all[key] != nil || t.changed[key].present
}

// postpone leaves claims for the next round, without waking the goroutine.
func (t *claims) postpone(due []*claim) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, cl := range due {
		key := fold.Case(cl.name)
		ch := t.changed[key]
		if !ch.noted {
			ch.name = cl.name
			ch.pending = ch.pending || cl.present || t.settling[key].pending
		}
		t.changed[key] = ch
	}
}

// retire forgets what no longer matters about claims that have been settled.
func (t *claims) retire(settled []*claim) {
	for _, cl := range settled {
		cl.storeNews = storeNews{}
		if !cl.present && cl.revision == 0 {
			delete(t.all, fold.Case(cl.name))
		}
	}
}

// takeDue applies the changes to the claims, and returns those that this round must settle.
func (t *claims) takeDue() (due []*claim) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, ch := range t.changed {
		cl := t.all[key]
		matters := ch.present || ch.reported || t.yielded[key].exists()
		if cl == nil && !matters {
			continue // The name came and went before the directory heard of it.
		}
		if cl == nil {
			cl = &claim{name: ch.name}
			t.all[key] = cl
		}
		if ch.noted {
			cl.name = ch.name
			cl.present = ch.present
		}
		cl.add(ch.storeNews)
		due = append(due, cl)
	}
	t.settling = t.changed.Take()
	return due
}

// list writes the member's listing, if that has changed.
func (t *claims) list(ctx context.Context) error {
	now := listing{
		holder:   t.holder,
		Patterns: t.c.federation.patterns(t.listing.Patterns),
		Auditing: t.c.audit.isLong(),
		Families: t.c.local.hosted(),
		Wakes:    t.c.waker.isStarted(),
		Leaving:  t.c.closing.Load() && t.c.handsOver(),
	}
	if t.listed && reflect.DeepEqual(now, t.listing) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, t.c.taskTimeout())
	defer cancel()
	err := t.c.writeListing(ctx, t.holder, encode(now))
	t.listing = now
	t.listed = err == nil
	return err
}

// writeListing writes a member's listing, or erases it if value is nil.
func (c *Cluster) writeListing(ctx context.Context, h holder, value []byte) error {
	return c.retry(ctx, func(ctx context.Context) error {
		found, err := c.names.read(ctx, memberKey(h))
		var listed listing
		isAnothers := decode(found.value, &listed) == nil && listed.holder != h // Terms repeat after a loss.
		mayErase := found.value != nil && !isAnothers
		if err == nil && (value != nil || mayErase) {
			_, err = c.names.write(ctx, memberKey(h), value, found.revision)
		}
		return err
	})
}

// leave releases the name records, once the goroutine has ended. It reports whether any are left for
// another member to see to.
func (t *claims) leave(ctx context.Context) (left bool) {
	t.takeDue()
	var due []*claim
	for _, cl := range t.all {
		if cl.stored && cl.present {
			left = true
		} else {
			due = append(due, cl)
		}
	}
	return inParallel(ctx, due, t.c.taskTimeout(), t.dropNameRecord) != nil || left
}
