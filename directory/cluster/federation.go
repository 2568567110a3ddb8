package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/bondkqml/bond/directory/facilitator"
	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/seam"
	"github.com/bondkqml/bond/object"
)

const (
	// An executable with more patterns than this is sent every message, and sorts them itself.
	maxPatternBytes = 64 << 10
	anyMessage      = "(* . *)"

	// A sender waits this long for a link, and then passes the executable over for as long again.
	reachPatience = 2 * time.Second
)

// federation carries a facilitator's patterns to the others, in its member's listing.
type federation struct {
	c     *Cluster
	stale atomic.Bool
	dials singleflight.Group

	mu        sync.Mutex
	own       patternTable // nil until Federate
	unreached map[string]time.Time
}

// A patternTable is the facilitator's side.
type patternTable interface {
	Patterns() []string
	Set(executable string, patterns []string)
}

// Federate lets the patterns at f see the messages at every facilitator of the cluster, and theirs
// see those at f.
func (c *Cluster) Federate(f *facilitator.Facilitator) error {
	x := &c.federation
	changed := func() {
		x.stale.Store(true)
		blocking.Nudge(c.claims.wake)
	}
	own, err := (*seam.Of(f))(changed, x.reach)
	if errors.Is(err, object.ErrNameTaken) {
		return errors.New("the facilitator is federated already")
	} else if err != nil {
		return err
	}
	x.mu.Lock()
	x.own = own
	x.mu.Unlock()
	for name := range c.roll.present() {
		x.learn(name)
	}
	changed()
	return nil
}

// patterns returns those to list, which are last unless they have changed.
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

func (x *federation) learn(executable string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if delete(x.unreached, fold(executable)); x.own != nil && fold(executable) != fold(x.c.exe.Name()) {
		l, _ := x.c.roll.named(executable)
		x.own.Set(executable, l.Patterns)
	}
}

func (x *federation) reach(executable string) *object.Link {
	exe := x.c.exe
	if l := exe.Peer(executable); l != nil {
		return l
	}
	x.mu.Lock()
	failed := x.unreached[executable]
	x.mu.Unlock()
	if time.Since(failed) < reachPatience {
		return nil
	}
	_, _, _ = x.dials.Do(executable, func() (any, error) {
		ctx, cancel := context.WithTimeout(x.c.ctx, reachPatience)
		defer cancel()
		if _, err := exe.Dial(ctx, x.c.urlOf(executable)); err != nil {
			x.c.log.Warn("messages for subscribers are lost", "at", executable, "cause", err)
			x.mu.Lock()
			defer x.mu.Unlock()
			x.unreached[executable] = time.Now()
		}
		return nil, nil
	})
	return exe.Peer(executable)
}
