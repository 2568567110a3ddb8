package checkpoint

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/bondkqml/bond/internal/service/inside"
)

const (
	// maxLeaving is how far activations may run ahead of the disk.
	maxLeaving = 2048
	// roomTimeout bounds an activation's wait for others to leave.
	roomTimeout = 5 * time.Second
	// evictionTries bounds the work of one activation when many objects are busy.
	evictionTries = 8
	// sweepPause is how long objects that were busy keep the set too large.
	sweepPause = 500 * time.Millisecond
)

// An activeSet holds the entries whose state is in memory, and passivates the
// least recently used when there are too many.
type activeSet struct {
	limit int

	mu     sync.Mutex
	recent *simplelru.LRU[*entry, struct{}]

	// blanks holds those of the recent ones that have no record, in a store with no data directory.
	// They are the only ones there that may leave.
	blanks *simplelru.LRU[*entry, struct{}]

	// leaving holds the entries that have been asked to passivate. They are not in recent.
	leaving map[*entry]struct{}

	left    chan struct{} // left, if not nil, is closed when leaving has room.
	sweep   *time.Timer   // sweep runs while too many entries are active.
	closed  bool
	saveErr error // saveErr says why an entry could not be saved, until one leaves.
}

func (a *activeSet) init(limit int) {
	a.limit = limit
	a.leaving = map[*entry]struct{}{}
	a.recent, _ = simplelru.NewLRU[*entry, struct{}](math.MaxInt, nil) // This fails only for an invalid size.
	a.blanks, _ = simplelru.NewLRU[*entry, struct{}](math.MaxInt, nil)
}

func (a *activeSet) full() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.recent.Len() >= a.limit
}

func (a *activeSet) isClosed() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.closed
}

// close returns all the entries, and passivates no more.
func (a *activeSet) close() []*entry {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	if a.sweep != nil {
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
	case a.saveErr != nil && a.recent.Len() > a.limit+maxLeaving:
		defer a.mu.Unlock()
		return a.saveErr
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
	case <-time.After(roomTimeout):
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

// noteBlank keeps objects that were only read from filling a store with no data directory.
func (a *activeSet) noteBlank(e *entry) {
	if e.store.onDisk {
		return
	}
	a.mu.Lock()
	a.blanks.Add(e, struct{}{})
	oldest, _, _ := a.blanks.GetOldest()
	isExcess := a.blanks.Len() > max(1, a.limit/10)
	if isExcess {
		a.blanks.Get(oldest) // If it cannot leave, another is tried next.
		a.recent.Remove(oldest)
		a.leaving[oldest] = struct{}{}
	}
	a.mu.Unlock()
	if isExcess && !inside.Object(oldest.object).Passivate() {
		a.cancelEviction(oldest, nil)
	}
}

func (a *activeSet) noteStored(e *entry) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.blanks.Remove(e)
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
		if !inside.Object(oldest.object).Passivate() {
			a.cancelEviction(oldest, nil)
		}
	}
}

// takeBack returns a leaving entry to the set, and sees that others leave later
// even if nothing more is activated.
func (a *activeSet) takeBack(e *entry) {
	if !a.stopLeaving(e) {
		return
	}
	a.recent.Add(e, struct{}{})
	if a.sweep == nil && !a.closed {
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

// cancelEviction takes back an entry that was asked to leave. If saving it failed, cause
// says why.
func (a *activeSet) cancelEviction(e *entry, cause error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.takeBack(e)
	if cause != nil {
		if a.saveErr == nil {
			e.store.exe.Logger().Error("an idle object cannot be saved, and stays in memory", "object", e.object.Name(), "error", cause)
		}
		a.saveErr = cause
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
	a.recent.Remove(e)
	a.blanks.Remove(e)
	if a.stopLeaving(e) {
		a.saveErr = nil
	}
}

func (a *activeSet) stopLeaving(e *entry) (was bool) {
	_, was = a.leaving[e]
	delete(a.leaving, e)
	if a.left != nil && len(a.leaving) < maxLeaving/2 {
		close(a.left)
		a.left = nil
	}
	return was
}
