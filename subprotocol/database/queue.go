package database

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/object"
)

const (
	maxReads          = 16 // This many reads may run at once.
	maxReadsPerClient = 8  // One client must not take every place.

	// These bound the messages that are in the queue, running or not.
	maxQueued      = 256
	maxQueuedBytes = 16 << 20
)

// A client is one sender behind one link, which is nil within the executable.
type client struct {
	link   *core.Link
	sender string
}

func clientOf(ctx context.Context) client {
	return client{link: core.LinkOf(ctx), sender: fold.Case(object.Caller(ctx).Name())}
}

// width is how many of its reads may run at once. An agent that is not Bond may tell its
// answers apart only by their order.
func (c client) width() int {
	if c.link != nil && c.link.Peer() == "" {
		return 1
	}
	return maxReadsPerClient
}

// A queueEntry is the place of one message in the queue.
type queueEntry struct {
	client client
	writes bool
	weight int64
	ready  chan struct{} // This is closed when it may begin.
	done   chan struct{} // This is closed when it has left.

	admitted bool // The queue's mutex guards this.
}

// A queue decides when the messages that have left the handler may run. Clients go side by
// side, but each gets what it would if its own messages ran one at a time: its read waits for
// its earlier changes, and its change waits for all its earlier messages.
type queue struct {
	room *semaphore.Weighted

	mu      sync.Mutex
	tickets []*queueEntry // The oldest is first.
	reading int
}

func newQueue() *queue { return &queue{room: semaphore.NewWeighted(maxQueuedBytes)} }

// enter waits while the queue is full, and later messages stay with the object meanwhile.
func (q *queue) enter(ctx context.Context, from client, writes bool, size int) (*queueEntry, error) {
	weight := int64(min(max(size, maxQueuedBytes/maxQueued), maxQueuedBytes))
	if err := q.room.Acquire(ctx, weight); err != nil {
		return nil, context.Cause(ctx)
	}
	t := &queueEntry{client: from, writes: writes, weight: weight, ready: make(chan struct{}), done: make(chan struct{})}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.tickets = append(q.tickets, t)
	q.admit()
	return t, nil
}

func (q *queue) leave(t *queueEntry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.tickets = slices.DeleteFunc(q.tickets, func(other *queueEntry) bool { return other == t })
	if t.admitted && !t.writes {
		q.reading--
	}
	close(t.done)
	q.room.Release(t.weight)
	q.admit()
}

// admit lets each entry begin that has nothing to wait for.
func (q *queue) admit() {
	type tally struct{ all, writes int }
	earlier := map[client]tally{}
	for _, t := range q.tickets {
		ahead := earlier[t.client]
		hasRoomToRead := q.reading < maxReads && ahead.all < t.client.width()
		switch {
		case t.admitted:
		case t.writes && ahead.all == 0:
			t.admitted = true
			close(t.ready)
		case !t.writes && ahead.writes == 0 && hasRoomToRead:
			t.admitted = true
			q.reading++
			close(t.ready)
		}
		ahead.all++
		if t.writes {
			ahead.writes++
		}
		earlier[t.client] = ahead
	}
}

// has reports whether any message of the client is in the queue.
func (q *queue) has(c client) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.ContainsFunc(q.tickets, func(t *queueEntry) bool { return t.client == c })
}

// changesOf returns, for each change of the client in the queue, a channel that is closed once it is over.
func (q *queue) changesOf(c client) (over []<-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, t := range q.tickets {
		if t.writes && t.client == c {
			over = append(over, t.done)
		}
	}
	return over
}
