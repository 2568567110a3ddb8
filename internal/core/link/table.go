// Package link carries KQML text over connections. It reads messages, queues and writes text,
// keeps either end from running far ahead of the other, and notices a connection that has died.
//
// It knows nothing of what a message means. A [Receiver] is told of each one that comes, and an
// [Owner] of the link's end.
package link

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/core/budget"
)

// Config holds what all the links of an executable have in common. The limits are those of
// package object, by the same names.
type Config struct {
	Links, MessageSize, Nesting, Queue        int
	Wait, Stall, Drain, Unfinished, Heartbeat time.Duration

	Memory *budget.Budget
	Warn   func(message string, args ...any)
}

// Crowd is how many links it takes to fill the queue of an object that is not slow, although
// each of them is paced. From there on, links are made to give way to each other.
const Crowd = 32

// A Table holds the links of one executable. It is safe for concurrent use.
type Table struct {
	config     Config
	started    time.Time
	chunks     sync.Pool    // This holds a *chunk.
	hurryUntil atomic.Int64 // No reply waits for any link before then. It counts from started.
	goroutines sync.WaitGroup

	// places counts the links, and the connections that are about to become links. It changes under mu.
	places atomic.Int32

	mu          sync.Mutex
	links       map[*Link]struct{}
	lastID      uint64
	pastTraffic Traffic // This is of the links that have closed.
	refusing    bool
}

// NewTable returns one with no links.
func NewTable(config Config) *Table {
	t := &Table{config: config, started: time.Now(), links: map[*Link]struct{}{}}
	t.chunks.New = func() any { return new(chunk) }
	return t
}

// TakePlace reserves one of the places for links, and reports false if there is none. Give it
// back with FreePlace, unless Add takes it over.
func (t *Table) TakePlace() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.Places() >= t.config.Links {
		return false
	}
	t.places.Add(1)
	return true
}

// FreePlace gives back a place that has not become a link.
func (t *Table) FreePlace() { t.places.Add(-1) }

// Places returns how many are taken.
func (t *Table) Places() int { return int(t.places.Load()) }

// Add lists a new link in a place that has been taken. [Link.Run] must follow. After Refuse it
// closes the connection instead, frees the place and reports false.
func (t *Table) Add(l *Link) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.refusing {
		t.FreePlace()
		_ = l.conn.Close() // Nothing can be done about a failure.
		return false
	}
	t.lastID++
	l.id = t.lastID
	t.links[l] = struct{}{}
	t.goroutines.Add(2) // These are its writer and its reader.
	return true
}

func (t *Table) remove(l *Link) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.FreePlace()
	t.pastTraffic.add(l.Traffic())
	delete(t.links, l)
}

// All returns the open links, in no order.
func (t *Table) All() []*Link {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.links))
}

// Traffic returns that of all the links that there have been, and how many are open.
func (t *Table) Traffic() (total Traffic, open int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	total = t.pastTraffic
	for l := range t.links {
		total.add(l.Traffic())
	}
	return total, len(t.links)
}

// Refuse makes Add fail from now on.
func (t *Table) Refuse() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refusing = true
}

// Join waits for the goroutines of all links. Call it after Refuse, once each link has been closed.
func (t *Table) Join() { t.goroutines.Wait() }
