// Package slots holds those who wait for replies. A blocking call has a [Waiter], which takes one
// answer. Anything else has a [Slot], which queues any number and can renew a subscription.
//
// It knows nothing of links or objects. A [Source] stands for whatever may answer, and the type
// parameter Q is the caller's own description of a question.
package slots

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/core/budget"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/kqml"
)

// Config holds what all the slots of an executable have in common.
type Config struct {
	Limit      int           // This is how many may wait at once.
	QueueLimit int           // This is how many bytes of replies one slot holds.
	Wait       time.Duration // This is how long a question without a deadline waits.

	Memory *budget.Budget
}

// A Host does for slots what needs the rest of the executable.
type Host[Q any] interface {
	// Discard tells the other side to send no more replies with the label. It is called under the
	// table's mutex, so it must neither block nor use the table.
	Discard(question Q, label kqml.Value, mode Mode)

	// Block is called before a goroutine waits on a slot, and the function that it returns afterwards.
	Block(ctx context.Context, question Q) (unblock func(), err error)

	// Spawn runs f on a goroutine of the executable's, unless that is closing. It is called under the mutex.
	Spawn(f func()) bool

	// ClosedError says that the executable has closed.
	ClosedError() error
}

// A Source is what may answer: one link, or the executable's own objects. The zero value is ready
// to use. The table's mutex guards it.
type Source[Q any] struct {
	waiters map[uint64]*Waiter[Q]
	failure error // This is set once nothing more can come.
	asked   atomic.Int32
}

// Asked returns how many questions wait for the source, apart from subscriptions.
func (s *Source[Q]) Asked() int { return int(s.asked.Load()) }

// A Table is safe for concurrent use. Its mutex guards every waiter and slot too.
type Table[Q any] struct {
	config  Config
	host    Host[Q]
	started time.Time
	spare   sync.Pool // This holds a *Waiter with its channel.

	// Local is the source of the answers of the executable's own objects.
	Local Source[Q]

	mu              sync.Mutex
	count           int
	firstID, lastID uint64
	deadlines       deadlines[Q]
	closed          bool
}

// NewTable returns an empty one.
func NewTable[Q any](config Config, host Host[Q]) *Table[Q] {
	t := &Table[Q]{config: config, host: host, started: time.Now()}
	t.spare.New = func() any { return &Waiter[Q]{reply: make(chan Answer, 1)} }
	// A random start keeps an agent's late reply to an earlier run of the executable from
	// matching a new slot.
	t.firstID = 1e6 + rand.Uint64N(8e6)
	t.lastID = t.firstID
	t.deadlines.timer = time.AfterFunc(time.Hour, t.expire)
	t.deadlines.timer.Stop()
	return t
}

func (t *Table[Q]) now() time.Duration { return time.Since(t.started) }

// add lists w under a new id. A timed waiter fails after Config.Wait.
func (t *Table[Q]) add(w *Waiter[Q], from *Source[Q], timed bool) error {
	switch {
	case t.closed:
		return t.host.ClosedError()
	case from.failure != nil:
		return from.failure
	case t.count >= t.config.Limit:
		return failure.Limit.Errorf("too many waiting slots: the limit is %d", t.config.Limit)
	}
	t.lastID++
	t.count++
	w.id = t.lastID
	w.source = from
	w.listed = true
	w.since = t.now()
	if from.waiters == nil {
		from.waiters = map[uint64]*Waiter[Q]{}
	}
	from.waiters[w.id] = w
	t.countAsked(w, 1)
	if timed {
		t.startClock(w, w.since)
	}
	return nil
}

// remove reports whether w was still waiting.
func (t *Table[Q]) remove(w *Waiter[Q]) bool {
	if !w.listed {
		return false
	}
	w.listed = false
	t.count--
	delete(w.source.waiters, w.id)
	t.countAsked(w, -1)
	t.stopClock(w)
	return true
}

func (t *Table[Q]) countAsked(w *Waiter[Q], n int32) {
	if w.source != &t.Local && w.mode() != Subscription {
		w.source.asked.Add(n)
	}
}

// Issued reports whether the table has ever given out the id.
func (t *Table[Q]) Issued(id uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.firstID < id && id <= t.lastID
}

// Delegate lets another source answer a question that was put to a local object.
func (t *Table[Q]) Delegate(id uint64, to *Source[Q]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w := t.Local.waiters[id]; w != nil {
		w.delegates = append(w.delegates, to)
	}
}

// Deliver hands an answer to whoever waits for it from that source, and reports whether anyone does.
func (t *Table[Q]) Deliver(from *Source[Q], id uint64, a Answer) bool {
	t.mu.Lock()
	w := t.find(from, id)
	if w == nil {
		t.mu.Unlock()
		return false
	}
	if w.slot != nil {
		defer t.mu.Unlock()
		w.slot.take(a)
		return true
	}
	t.remove(w)
	t.mu.Unlock()
	w.reply <- a // Waking the caller is slow, so it is done outside the mutex.
	return true
}

func (t *Table[Q]) find(from *Source[Q], id uint64) *Waiter[Q] {
	if w := from.waiters[id]; w != nil {
		return w
	}
	if w := t.Local.waiters[id]; w != nil && slices.Contains(w.delegates, from) {
		return w
	}
	return nil
}

func (t *Table[Q]) fail(w *Waiter[Q], a Answer) {
	if w.slot != nil {
		w.slot.take(a)
	} else if t.remove(w) {
		w.reply <- a
	}
}

// FailSource fails all who wait for a source, and all who would later.
func (t *Table[Q]) FailSource(s *Source[Q], err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.failure = err
	for _, w := range s.waiters {
		t.fail(w, Answer{Err: err})
	}
}

// Close refuses new waiters. The caller then fails each source.
func (t *Table[Q]) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	t.deadlines.timer.Stop()
}

// Len returns how many wait in all.
func (t *Table[Q]) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.count
}

// IsAwaited reports whether anyone waits for the source.
func (t *Table[Q]) IsAwaited(s *Source[Q]) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(s.waiters) > 0
}

// A Snapshot describes a waiter at one moment, for monitoring.
type Snapshot[Q any] struct {
	ID       uint64
	Question Q
	Age      time.Duration
	Mode     Mode
	Ready    bool            // The other side has said ready.
	Blocked  context.Context // This is the context of the goroutine that is blocked on it, or nil.
}

// Each calls f for all who wait for the source. It holds the mutex meanwhile, so f must not use the table.
func (t *Table[Q]) Each(s *Source[Q], f func(Snapshot[Q])) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.now()
	for _, w := range s.waiters {
		f(Snapshot[Q]{
			ID:       w.id,
			Question: w.question,
			Age:      now - w.since,
			Mode:     w.mode(),
			Ready:    w.slot != nil && w.slot.ready,
			Blocked:  w.blocked,
		})
	}
}
