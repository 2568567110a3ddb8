package slots

import (
	"time"

	"github.com/bondkqml/bond/internal/core/failure"
)

// deadlines lists the waiters that have no deadline of their own. They all get the same span, so a
// list in the order of arrival is sorted by expiry, and one timer serves them all.
type deadlines[Q any] struct {
	oldest, newest *Waiter[Q]
	timer          *time.Timer
	armed          bool
}

func (t *Table[Q]) startClock(w *Waiter[Q], now time.Duration) {
	d := &t.deadlines
	w.timed = true
	w.expires = now + t.config.Wait
	w.prev = d.newest
	if d.newest == nil {
		d.oldest = w
	} else {
		d.newest.next = w
	}
	d.newest = w
	if !d.armed {
		d.armed = true
		d.timer.Reset(t.config.Wait)
	}
}

func (t *Table[Q]) stopClock(w *Waiter[Q]) {
	if !w.timed {
		return
	}
	d := &t.deadlines
	if w.prev == nil {
		d.oldest = w.next
	} else {
		w.prev.next = w.next
	}
	if w.next == nil {
		d.newest = w.prev
	} else {
		w.next.prev = w.prev
	}
	w.timed = false
	w.prev, w.next = nil, nil
}

func (t *Table[Q]) expire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	d := &t.deadlines
	now := t.now()
	for d.oldest != nil && d.oldest.expires <= now {
		timeout := failure.Timeout.Errorf("no answer from %s within %v", d.oldest.target, t.config.Wait)
		t.fail(d.oldest, Answer{Err: timeout, Unanswered: true})
	}
	d.armed = d.oldest != nil
	if d.armed {
		d.timer.Reset(d.oldest.expires - now)
	}
}
