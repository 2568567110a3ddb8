package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/bondkqml/bond/directory/facilitator"
	"github.com/bondkqml/bond/directory/internal/facilitation"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
)

const (
	// An executable with more patterns than this is sent every message, and sorts them itself.
	maxPatternBytes = 64 << 10
	anyMessage      = "(* . *)"

	// A sender waits this long for a link, and then passes the executable over for as long again.
	reachTimeout = 2 * time.Second
)

// federation carries a facilitator's patterns to the others, in its member's listing.
type federation struct {
	c     *Cluster
	stale atomic.Bool
	dials singleflight.Group

	mu        sync.Mutex
	own       *facilitation.Federation // This is nil until Federate is called.
	unreached map[string]time.Time
}

// Federate lets the patterns at f see the messages at every facilitator of the cluster, and theirs
// see those at f.
func (c *Cluster) Federate(f *facilitator.Facilitator) error {
	x := &c.federation
	changed := func() {
		x.stale.Store(true)
		c.claims.rounds.Request()
	}
	own, err := (*facilitation.Facilitator)(f).Federate(changed, x.reach)
	if errors.Is(err, object.ErrNameTaken) {
		return errors.New("the facilitator is federated already")
	}
	if err != nil {
		return err
	}
	x.mu.Lock()
	x.own = own
	x.mu.Unlock()
	for name := range c.memberList.present() {
		x.learn(name)
	}
	changed()
	return nil
}

// patterns returns the patterns to put in the member's listing. If they have not changed, it
// returns last.
func (x *federation) patterns(last []string) []string {
	x.mu.Lock()
	own := x.own
	x.mu.Unlock()
	if own == nil || !x.stale.Swap(false) {
		return last
	}
	patterns := own.Patterns()
	if size := len(encode(patterns)); size > maxPatternBytes || x.c.fits("", size+headerRoom, object.ErrLimit) != nil {
		return []string{anyMessage}
	}
	return patterns
}

// learn gives the facilitator the patterns that another executable has listed.
func (x *federation) learn(executable string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.unreached, fold.Case(executable))
	if x.own != nil && fold.Case(executable) != fold.Case(x.c.exe.Name()) {
		l, _ := x.c.memberList.named(executable)
		x.own.Set(executable, l.Patterns)
	}
}

// reach returns a link to an executable, which it dials if need be. It returns nil if that fails.
func (x *federation) reach(executable string) *core.Link {
	exe := x.c.exe
	if l := inside.Executable(exe).Peer(executable); l != nil {
		return l
	}
	x.mu.Lock()
	failed := x.unreached[executable]
	x.mu.Unlock()
	if time.Since(failed) < reachTimeout {
		return nil
	}
	_, _, _ = x.dials.Do(executable, func() (any, error) {
		ctx, cancel := context.WithTimeout(x.c.ctx, reachTimeout)
		defer cancel()
		if _, err := inside.DialShared(ctx, exe, x.c.urlOf(executable), executable); err != nil {
			x.c.log.Warn("messages for subscribers are lost", "at", executable, "cause", err)
			x.mu.Lock()
			defer x.mu.Unlock()
			x.unreached[executable] = time.Now()
		}
		return nil, nil
	})
	return inside.Executable(exe).Peer(executable)
}
