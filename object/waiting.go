package object

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/kqml"
)

// An answer is what a waiter gets: a reply, a failure, or both. It has neither
// when the result of a local call was left in the call itself.
type answer struct {
	message kqml.Message
	content kqml.Value
	err     error
	verb    verb
}

// A waiter is an entry in the table of those who wait for replies.
type waiter struct {
	id    uint64
	link  *Link // the only one that may answer; nil for a local object
	owner *Object
	to    *Shadow

	route   *route // by which the question last went
	about   outgoing
	since   time.Duration
	handler *job // that of the context which is blocked on it, if any

	reply chan answer // for a blocking call; it has room for the one answer
	slot  *slot       // for anything else

	delegates []*Link // that a local object passed the question to, and that may answer too

	listed     bool
	timed      bool
	expires    time.Duration
	prev, next *waiter
}

func (w *waiter) countAsked(n int32) {
	if w.link != nil && (w.slot == nil || w.slot.mode != subscription) {
		w.link.asked.Add(n)
	}
}

// waiting is the table of waiters. Its mutex guards every slot too.
//
// Waiters without a deadline of their own all get the same span, so a list in
// the order of arrival is sorted by expiry, and one timer serves them all.
type waiting struct {
	exe      *Executable
	blocking sync.Pool // *waiter, with its channel

	mu             sync.Mutex
	local          map[uint64]*waiter // each link has a map of its own
	count          int
	first, last    uint64 // of the ids issued
	oldest, newest *waiter
	timer          *time.Timer
	armed          bool
	closed         bool
}

func (t *waiting) init(e *Executable) {
	t.exe = e
	t.blocking.New = func() any { return &waiter{reply: make(chan answer, 1)} }
	// A random start keeps an agent's late reply to an earlier run of this
	// executable from matching a new slot.
	t.first = 1e6 + rand.Uint64N(8e6)
	t.last = t.first
	t.timer = time.AfterFunc(time.Hour, t.expire)
	t.timer.Stop()
}

func (t *waiting) recycle(w *waiter) {
	*w = waiter{reply: w.reply}
	t.blocking.Put(w)
}

func (t *waiting) table(l *Link) *map[uint64]*waiter {
	if l == nil {
		return &t.local
	}
	return &l.waiters
}

// add lists w under a new id. A timed waiter fails after Limits.Wait.
func (t *waiting) add(w *waiter, timed bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.addLocked(w, timed)
}

func (t *waiting) addLocked(w *waiter, timed bool) error {
	switch {
	case t.closed:
		return t.exe.closedError()
	case w.link != nil && w.link.broken.Load():
		return w.link.brokenError()
	case t.count >= t.exe.limits.Slots:
		return ErrLimit.errorf("too many waiting slots: the limit is %d", t.exe.limits.Slots)
	}
	t.last++
	t.count++
	w.id, w.listed, w.since = t.last, true, t.exe.now()
	table := t.table(w.link)
	*table = with(*table, w.id, w)
	w.countAsked(1)
	if timed {
		t.startClock(w, w.since)
	}
	return nil
}

func (t *waiting) issued(id uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.first < id && id <= t.last
}

func (t *waiting) startClock(w *waiter, now time.Duration) {
	w.timed, w.expires, w.prev = true, now+t.exe.limits.Wait, t.newest
	if t.newest == nil {
		t.oldest = w
	} else {
		t.newest.next = w
	}
	if t.newest = w; !t.armed {
		t.armed = true
		t.timer.Reset(t.exe.limits.Wait)
	}
}

func (t *waiting) stopClock(w *waiter) {
	if !w.timed {
		return
	}
	if w.prev == nil {
		t.oldest = w.next
	} else {
		w.prev.next = w.next
	}
	if w.next == nil {
		t.newest = w.prev
	} else {
		w.next.prev = w.prev
	}
	w.timed, w.prev, w.next = false, nil, nil
}

// remove reports whether w was still waiting.
func (t *waiting) remove(w *waiter) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.removeLocked(w)
}

func (t *waiting) removeLocked(w *waiter) bool {
	if !w.listed {
		return false
	}
	w.listed = false
	t.count--
	delete(*t.table(w.link), w.id)
	w.countAsked(-1)
	t.stopClock(w)
	return true
}

// delegate lets l answer a question that was put to a local object.
func (t *waiting) delegate(label kqml.Value, l *Link) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if id, ours := parseLabel(label); ours && t.local[id] != nil {
		t.local[id].delegates = append(t.local[id].delegates, l)
	}
}

// deliver hands an answer that came by l to its waiter, if there is one.
func (t *waiting) deliver(l *Link, id uint64, a answer) bool {
	t.mu.Lock()
	w := (*t.table(l))[id]
	if w == nil && t.local[id] != nil && slices.Contains(t.local[id].delegates, l) {
		w = t.local[id]
	}
	if w == nil || w.slot != nil {
		defer t.mu.Unlock()
		if w != nil {
			w.slot.take(a)
		}
		return w != nil
	}
	t.removeLocked(w)
	t.mu.Unlock()
	w.reply <- a
	return true
}

func (t *waiting) failLocked(w *waiter, err error) {
	if w.slot != nil {
		w.slot.take(answer{err: err})
	} else if t.removeLocked(w) {
		w.reply <- answer{err: err}
	}
}

func (t *waiting) expire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.exe.now()
	for t.oldest != nil && t.oldest.expires <= now {
		t.failLocked(t.oldest, ErrTimeout.errorf("no answer from %s within %v", t.oldest.to.name, t.exe.limits.Wait))
	}
	if t.armed = t.oldest != nil; t.armed {
		t.timer.Reset(t.oldest.expires - now)
	}
}

// failLink fails all who wait on l, which is marked as broken.
func (t *waiting) failLink(l *Link, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, w := range *t.table(l) {
		t.failLocked(w, err)
	}
}

func (t *waiting) failAll() {
	t.mu.Lock()
	t.closed = true
	t.timer.Stop()
	t.mu.Unlock()
	for _, l := range append(t.exe.currentLinks(), nil) {
		t.failLink(l, t.exe.closedError())
	}
}

func (t *waiting) closeSubscriptions(x *extras) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for s := range x.subscriptions {
		s.closeLocked(s.owner.goneError())
	}
}
