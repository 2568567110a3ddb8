package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
)

// maxQueuedWakes bounds the wakes that a member keeps in memory. The rest wait in JetStream.
const maxQueuedWakes = 16 << 10

// A wakeQueue has the wakes that are due, or nearly so. Its methods are safe for concurrent use.
type wakeQueue struct {
	added chan struct{}

	mu      sync.Mutex
	waiting []queuedWake      // They are in the order of their turns.
	known   map[wake]struct{} // These are waiting or being served.
	serving map[string]int    // This counts those being served, by the object's key.
	room    blocking.Signal
	// owed has those that are this member's to serve and have not been cleared, and when each was last seen.
	owed map[wake]time.Time
}

type queuedWake struct {
	wake
	turn int64 // This is when it is to be served, in the unit of wake.millis.
}

func (q *wakeQueue) init() {
	q.added = make(chan struct{}, 1)
	q.known = map[wake]struct{}{}
	q.serving = map[string]int{}
	q.owed = map[wake]time.Time{}
}

// offer adds a wake, unless it is known already. If the queue is full, it returns a channel that is
// closed when there may be room.
func (q *wakeQueue) offer(w wake, turn int64) (full <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if _, known := q.known[w]; known {
		return nil
	}
	if len(q.known) >= maxQueuedWakes {
		return q.room.Next()
	}
	q.known[w] = struct{}{}
	place, _ := slices.BinarySearchFunc(q.waiting, turn+1, func(other queuedWake, turn int64) int { return cmp.Compare(other.turn, turn) })
	q.waiting = slices.Insert(q.waiting, place, queuedWake{w, turn})
	blocking.Nudge(q.added)
	return nil
}

// add is like offer, but waits for room.
func (q *wakeQueue) add(ctx context.Context, w wake, turn int64) error {
	for {
		full := q.offer(w, turn)
		if full == nil {
			return nil
		}
		select {
		case <-full:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// next waits for a wake's turn. The caller must then call finish.
func (q *wakeQueue) next(ctx context.Context) (wake, error) {
	for ctx.Err() == nil {
		w, pause := q.take()
		if pause == 0 {
			return w, nil
		}
		select {
		case <-time.After(pause):
		case <-q.added:
		case <-ctx.Done():
		}
	}
	return wake{}, ctx.Err()
}

// take returns a wake whose turn has come, or else how long to wait.
func (q *wakeQueue) take() (wake, time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		q.waiting = nil
		return wake{}, time.Hour
	}
	first := q.waiting[0]
	if pause := time.Until(time.UnixMilli(first.turn)); pause > 0 {
		return wake{}, pause
	}
	q.waiting = q.waiting[1:]
	q.serving[first.key]++
	return first.wake, 0
}

func (q *wakeQueue) finish(w wake) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.known, w)
	q.serving[w.key]--
	if q.serving[w.key] == 0 {
		delete(q.serving, w.key)
	}
	q.room.Raise()
}

func (q *wakeQueue) isServing(key string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.serving[key] > 0
}

// own counts a wake as this member's to serve.
func (q *wakeQueue) own(w wake) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if _, counted := q.owed[w]; counted || len(q.owed) < 2*maxQueuedWakes {
		q.owed[w] = time.Now()
	}
}

func (q *wakeQueue) disown(w wake) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.owed, w)
}

// disownUnseen follows a search, and forgets the wakes that others have cleared or taken on.
func (q *wakeQueue) disownUnseen(since time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	maps.DeleteFunc(q.owed, func(w wake, seen time.Time) bool {
		_, known := q.known[w]
		return seen.Before(since) && !known
	})
}

func (q *wakeQueue) overdue(before time.Time) (count int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for w := range q.owed {
		if w.time().Before(before) {
			count++
		}
	}
	return count
}
