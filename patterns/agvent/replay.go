package agvent

import (
	"container/heap"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// This file has a subscriber take each clone of a signed agvent once. A clone is forgotten
// only when its launch has become too old to be taken, so forgetting lets nothing in again.

const (
	defaultMaxAge = 48 * time.Hour
	maxRemembered = 100_000 // maxRemembered bounds the clones of all signers together.
	sweepPeriod   = time.Minute
)

// datedPrefix begins an ID of version 2, which says when its agvent was launched. One of
// version 1 is only a random word. The ID is signed, and servers pass it on unread.
const datedPrefix = "2."

func newID(launched time.Time) string {
	return datedPrefix + strconv.FormatInt(launched.UnixMilli(), 10) + "." + eventwire.RandomWord(26)
}

func launchTime(id string) (launched time.Time, dated bool) {
	rest, dated := strings.CutPrefix(id, datedPrefix)
	digits, _, _ := strings.Cut(rest, ".")
	millis, err := strconv.ParseInt(digits, 10, 64)
	return time.UnixMilli(millis), dated && err == nil
}

var (
	errRepeated  = fault.Errorf(object.ErrDenied, "the subscriber has had this clone before")
	errOutOfDate = fault.Errorf(object.ErrDenied, "the subscriber cannot tell whether it has had this agvent before")
)

// A cloneKey stands for one clone of one agvent. Beliefs are no part of it, as nobody signs them.
type cloneKey [sha256.Size]byte

func keyOf(signer string, e envelope) cloneKey {
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q", signer, e.ID, e.Clone))
}

// A cloneMemory holds the clones that a subscriber has taken. It is safe for concurrent use.
type cloneMemory struct {
	maxAge   time.Duration
	capacity int
	created  time.Time

	mu      sync.Mutex
	keys    map[cloneKey]bool
	signers map[string]*signerMemory
	swept   time.Time
	last    cloneKey // last is the key of the event that Next has just taken, if that was admitted.
	unread  cloneKey // unread is a clone that may come once more.
}

// A signerMemory is kept for each signer, so that a flood from one does not shut out the others.
type signerMemory struct {
	clones    oldestFirst
	forgotten time.Time // forgotten is the latest launch of which a clone has been forgotten.
}

type takenClone struct {
	key      cloneKey
	launched time.Time // launched is when the clone came, if it is not dated.
	dated    bool
}

func newCloneMemory(maxAge time.Duration, capacity int) *cloneMemory {
	return &cloneMemory{
		maxAge:   maxAge,
		capacity: capacity,
		created:  time.Now(),
		keys:     map[cloneKey]bool{},
		signers:  map[string]*signerMemory{},
	}
}

// admit remembers a clone whose signature is good, or returns why it must not be taken.
func (m *cloneMemory) admit(signer string, e envelope) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	m.sweep(now)

	c := takenClone{key: keyOf(signer, e)}
	c.launched, c.dated = launchTime(e.ID)
	if !c.dated {
		c.launched = now
	}
	switch {
	case c.key == m.unread:
		m.unread = cloneKey{}
		m.last = c.key
		return nil
	case m.keys[c.key]:
		return errRepeated
	}
	if err := m.checkAge(signer, c, now); err != nil {
		return err
	}
	// A server that wrote version 1 named no clones, so a twin cannot be told from a repeat.
	if len(e.Path) > 0 && e.Clone == "" {
		return nil
	}
	m.remember(signer, c)
	m.last = c.key
	return nil
}

func (m *cloneMemory) checkAge(signer string, c takenClone, now time.Time) error {
	s := m.signers[signer]
	launched := c.launched.UTC().Format(time.RFC3339)
	switch {
	case !c.dated && now.Sub(m.created) > m.maxAge: // Until then, it may have waited in a backlog.
		return fmt.Errorf("%w: it has no launch time, so its publisher needs an upgrade", errOutOfDate)
	case now.Sub(c.launched).Abs() > m.maxAge:
		return fmt.Errorf("%w: its launch at %s is more than %v from now", errOutOfDate, launched, m.maxAge)
	case c.dated && s != nil && !c.launched.After(s.forgotten):
		return fmt.Errorf("%w: too many have come since its launch at %s: the limit is %d", errOutOfDate, launched, m.capacity)
	}
	return nil
}

// remember makes room at the cost of the signer that has the most.
func (m *cloneMemory) remember(signer string, c takenClone) {
	s := m.signers[signer]
	if s == nil {
		s = new(signerMemory)
		m.signers[signer] = s
	}
	heap.Push(&s.clones, c)
	m.keys[c.key] = true
	if len(m.keys) <= m.capacity {
		return
	}
	largest := s
	for _, other := range m.signers {
		if len(other.clones) > len(largest.clones) {
			largest = other
		}
	}
	m.forgetOldest(largest)
}

func (m *cloneMemory) forgetOldest(s *signerMemory) {
	c := heap.Pop(&s.clones).(takenClone)
	delete(m.keys, c.key)
	if c.dated {
		s.forgotten = c.launched
	}
}

// sweep forgets what has become too old to be taken.
func (m *cloneMemory) sweep(now time.Time) {
	if now.Sub(m.swept) < sweepPeriod {
		return
	}
	m.swept = now
	oldest := now.Add(-m.maxAge)
	for signer, s := range m.signers {
		for len(s.clones) > 0 && s.clones[0].launched.Before(oldest) {
			m.forgetOldest(s)
		}
		if len(s.clones) == 0 && s.forgotten.Before(oldest) {
			delete(m.signers, signer)
		}
	}
}

// clearLast is called before another event is taken.
func (m *cloneMemory) clearLast() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.last = cloneKey{}
}

// putBack lets the last clone come once more, if unread succeeds.
func (m *cloneMemory) putBack(unread func() bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	ok := unread()
	if ok && m.last != (cloneKey{}) {
		m.unread = m.last
	}
	return ok
}

// oldestFirst is a heap by launch time.
type oldestFirst []takenClone

func (h oldestFirst) Len() int           { return len(h) }
func (h oldestFirst) Less(i, j int) bool { return h[i].launched.Before(h[j].launched) }
func (h oldestFirst) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *oldestFirst) Push(c any)        { *h = append(*h, c.(takenClone)) }

func (h *oldestFirst) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
