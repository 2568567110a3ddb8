package checkpoint

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// maxLeaving is how far activations may run ahead of the disk.
	maxLeaving = 2048
	// roomPatience bounds an activation's wait for others to leave.
	roomPatience = 5 * time.Second
	// evictionTries bounds the work of one activation when many objects are busy.
	evictionTries = 8
	// sweepPause is how long objects that were busy keep the set too large.
	sweepPause = 500 * time.Millisecond
)

// An activeSet holds the entries whose state is in memory, and passivates the
// least recently used when there are too many.
type activeSet struct {
	limit int

	mu      sync.Mutex
	recent  *simplelru.LRU[*entry, struct{}]
	leaving map[*entry]struct{} // asked to passivate, and out of recent
	left    chan struct{}       // if not nil, closed when leaving has room
	sweep   *time.Timer         // runs while there are too many
	closed  bool
	stuck   error // why an entry could not be saved, until one leaves
}

func (a *activeSet) init(limit int) {
	a.limit, a.leaving = limit, map[*entry]struct{}{}
	a.recent, _ = simplelru.NewLRU[*entry, struct{}](math.MaxInt, nil) // fails only for a bad size
}

func (a *activeSet) full() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.recent.Len() >= a.limit
}

// close returns all the entries, and passivates no more.
func (a *activeSet) close() []*entry {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed = true; a.sweep != nil {
		a.sweep.Stop()
	}
	all := a.recent.Keys()
	for e := range a.leaving {
		all = append(all, e)
	}
	return all
}

// makeRoom waits while the disk is behind. While it is failing, so that changed
// objects cannot leave, it refuses to let them fill the memory.
func (a *activeSet) makeRoom(ctx context.Context) error {
	a.mu.Lock()
	switch {
	case a.stuck != nil && a.recent.Len() > a.limit+maxLeaving:
		defer a.mu.Unlock()
		return a.stuck
	case len(a.leaving) < maxLeaving:
		a.mu.Unlock()
		return nil
	case a.left == nil:
		a.left = make(chan struct{})
	}
	left := a.left
	a.mu.Unlock()
	select {
	case <-left:
	case <-time.After(roomPatience):
	case <-ctx.Done():
	}
	return nil
}

func (a *activeSet) add(e *entry) {
	a.mu.Lock()
	a.recent.Add(e, struct{}{})
	a.mu.Unlock()
	if e.store.onDisk {
		a.evict(evictionTries)
	}
}

func (a *activeSet) evict(tries int) {
	for range tries {
		a.mu.Lock()
		if a.closed || a.recent.Len() <= a.limit {
			a.mu.Unlock()
			return
		}
		oldest, _, _ := a.recent.RemoveOldest()
		a.leaving[oldest] = struct{}{}
		a.mu.Unlock()
		if !oldest.object.Passivate() {
			a.stay(oldest, nil)
		}
	}
}

// takeBack returns a leaving entry to the set, and sees that others leave later
// even if nothing more is activated.
func (a *activeSet) takeBack(e *entry) {
	if !a.stopLeaving(e) {
		return
	}
	if a.recent.Add(e, struct{}{}); a.sweep == nil && !a.closed {
		a.sweep = time.AfterFunc(sweepPause, func() {
			a.mu.Lock()
			excess := a.recent.Len() - a.limit
			a.sweep = nil
			a.mu.Unlock()
			a.evict(excess)
		})
	}
}

// touch notes a use of e.
func (a *activeSet) touch(e *entry) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, found := a.recent.Get(e); !found {
		a.takeBack(e)
	}
}

// stay takes back an entry that was asked to leave. If saving it failed, cause
// says why.
func (a *activeSet) stay(e *entry, cause error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.takeBack(e); cause != nil {
		if a.stuck == nil {
			e.store.exe.Logger().Error("an idle object cannot be saved, and stays in memory", "object", e.object.Name(), "error", cause)
		}
		a.stuck = cause
	}
}

func (a *activeSet) isLeaving(e *entry) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	_, leaving := a.leaving[e]
	return leaving
}

func (a *activeSet) remove(e *entry) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.recent.Remove(e); a.stopLeaving(e) {
		a.stuck = nil
	}
}

func (a *activeSet) stopLeaving(e *entry) (was bool) {
	_, was = a.leaving[e]
	if delete(a.leaving, e); a.left != nil && len(a.leaving) < maxLeaving/2 {
		close(a.left)
		a.left = nil
	}
	return was
}
