package cluster

import (
	"context"
	"math"
	"strings"
	"sync"

	"github.com/bondkqml/bond/directory/internal/claiming"
	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/storednames"
	"github.com/bondkqml/bond/internal/service/inside"
)

// auditPage is how many names an audit has settled at once. Other claims wait behind them.
const auditPage = 256

// An audit compares a data directory's names with the cluster's, in the background, at the start
// of each lease. It reserves those that are missing, and gives up those whose objects are gone.
type audit struct {
	c    *Cluster
	wake chan struct{}

	mu        sync.Mutex
	requested int             // This counts the requests.
	long      bool            // The store has more than one page of names.
	checked   map[string]bool // These were settled ahead of their turn.
}

// request begins an audit. The first page is reported at once, so that a Sync covers all of a
// small store.
func (a *audit) request() {
	if !a.c.local.isLasting() {
		return
	}
	names, next, err := a.c.local.current().Page("", auditPage)
	a.mu.Lock()
	a.requested++
	a.long = next != "" || err != nil // After an error, the audit meets it again, and logs it.
	a.checked = map[string]bool{}
	a.mu.Unlock()
	for _, here := range names {
		a.c.claims.amend(here.Name, (*change).awaitStore)
	}
	a.c.claims.rounds.Request() // The member's listing says whether an audit is under way.
	blocking.Nudge(a.wake)
}

// awaitStore has messages from outside wait until a stored name has been settled.
func (ch *change) awaitStore() {
	ch.reported = true
	ch.pending = true
}

// isLong reports whether there may be stored names that have been neither settled nor reported.
func (a *audit) isLong() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.long
}

// bringForward has the name of a stored object settled now, if the audit may not have reached it.
func (a *audit) bringForward(name string) {
	if !a.isLong() || strings.Contains(name, "@") {
		return
	}
	if o := a.c.exe.Object(name); o == nil || inside.Object(o).Keeper() == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.long && !a.checked[fold.Case(name)] {
		a.checked[fold.Case(name)] = true
		a.c.claims.amend(name, (*change).awaitStore)
	}
}

func (a *audit) maintain(ctx context.Context) {
	for {
		select {
		case <-a.wake:
		case <-ctx.Done():
			return
		}
		a.mu.Lock()
		request := a.requested
		a.mu.Unlock()
		var failures claiming.FailureLog
		for {
			err := a.run(ctx)
			if err == nil {
				break
			}
			if blocking.Sleep(ctx, a.c.lease.period()) != nil {
				return
			}
			if failures.IsNew(err) {
				a.c.log.Warn("the names of stored objects are not all reserved; will keep trying", "cause", err)
			}
		}
		a.finish(request)
	}
}

func (a *audit) finish(request int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if request == a.requested {
		a.long = false
		a.checked = nil
		a.c.claims.rounds.Request() // The member's listing says whether an audit is under way.
	}
}

func (a *audit) run(ctx context.Context) error {
	c := a.c
	unmet, err := c.keptFor(ctx, c.exe.Name())
	if err != nil {
		return err
	}
	for _, name := range c.claims.yieldedNames(math.MaxInt) {
		unmet[name] = true
	}
	reported := 0
	report := func(name string, clashed bool) error {
		c.claims.report(name, storeNews{clashed: clashed})
		reported++
		if reported%auditPage != 0 {
			return nil
		}
		return c.claims.sync(ctx)
	}
	for cursor, more := "", true; more; more = cursor != "" {
		var names []storednames.Name
		names, cursor, err = c.local.current().Page(cursor, auditPage)
		if err != nil {
			return err
		}
		for _, here := range names {
			clashed, kept := unmet[fold.Case(here.Name)]
			delete(unmet, fold.Case(here.Name))
			shouldBeKept := here.State != storednames.Moved
			if kept == shouldBeKept && !clashed {
				continue
			}
			if err := report(here.Name, clashed); err != nil {
				return err
			}
		}
	}
	for name, clashed := range unmet {
		if err := report(name, clashed); err != nil {
			return err
		}
	}
	return c.claims.sync(ctx)
}

// again begins another audit. It is for an executable whose names were being released when it came
// back.
func (a *audit) again(context.Context, string) (holder, error) {
	a.request()
	h, _ := a.c.lease.current()
	return h, nil
}
