package once

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/failure"
)

// These bound what all the objects of an executable remember together. The oldest key gives way.
const (
	maxEntries = 10_000
	maxBytes   = 16 << 20
	maxWaiters = 64 // This many repeats may wait for one answer.
)

// Memory holds the keys of objects that store no notes, and of any object whose answer has yet to come.
// It is safe for concurrent use. The type parameter R is that of a repeat which waits.
type Memory[R any] struct {
	mu      sync.Mutex
	entries *simplelru.LRU[entryKey, *Entry[R]]
	counts  map[string]int // This counts the entries of each object.
	bytes   int
	evicted []R
}

type entryKey struct {
	object string // This is folded.
	id     Hash
	number uint64
}

func entryKeyOf(object string, k Key) entryKey { return entryKey{fold.Case(object), k.ID, k.Number} }

// An Entry is one key in a [Memory], whose mutex guards it.
type Entry[R any] struct {
	key     entryKey
	content Hash
	answer  string
	waiters []R
}

// NewMemory returns an empty one.
func NewMemory[R any]() *Memory[R] {
	m := &Memory[R]{counts: map[string]int{}}
	m.entries, _ = simplelru.NewLRU(maxEntries, m.removed) // The size is valid.
	return m
}

func (m *Memory[R]) removed(key entryKey, e *Entry[R]) {
	m.bytes -= len(e.answer)
	m.counts[key.object]--
	if m.counts[key.object] == 0 {
		delete(m.counts, key.object)
	}
	m.evicted = append(m.evicted, e.waiters...)
	e.waiters = nil
}

func (m *Memory[R]) takeEvicted() []R {
	evicted := m.evicted
	m.evicted = nil
	return evicted
}

// Recall reports whether the object has had the key. If so, and there is neither an answer nor a
// refusal, the repeat has joined those who wait.
func (m *Memory[R]) Recall(object string, k Key, repeat R) (known bool, answer string, refusal *failure.Error) {
	key := entryKeyOf(object, k)
	m.mu.Lock()
	defer m.mu.Unlock()
	e, known := m.entries.Get(key)
	switch {
	case !known:
		return false, "", nil
	case e.content != k.Content:
		return true, "", ErrReused
	case e.answer != "":
		return true, e.answer, nil
	case len(e.waiters) >= maxWaiters:
		return true, "", failure.Busy.Errorf("too many repeats wait for one answer: the limit is %d", maxWaiters)
	}
	e.waiters = append(e.waiters, repeat)
	return true, "", nil
}

// Begin notes a key whose answer has yet to come. It also returns any repeats whose own key has had to
// give way, and who will get no answer.
func (m *Memory[R]) Begin(object string, k Key) (e *Entry[R], evicted []R) {
	e = &Entry[R]{key: entryKeyOf(object, k), content: k.Content}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.entries.Remove(e.key)
	m.counts[e.key.object]++
	m.entries.Add(e.key, e)
	return e, m.takeEvicted()
}

// End remembers the answer, or frees the key if that is empty. It returns the repeats that wait for it,
// and the evicted ones as Begin does.
func (m *Memory[R]) End(e *Entry[R], answer string) (waiters, evicted []R) {
	m.mu.Lock()
	defer m.mu.Unlock()
	waiters = e.waiters
	e.waiters = nil
	if current, _ := m.entries.Peek(e.key); current != e {
		return waiters, nil
	}
	if answer == "" {
		m.entries.Remove(e.key)
		return waiters, nil
	}
	e.answer = answer
	m.bytes += len(answer)
	m.entries.Get(e.key) // Its age counts from the answer.
	for m.bytes > maxBytes && m.entries.Len() > 1 {
		m.entries.RemoveOldest()
	}
	return waiters, m.takeEvicted()
}

// Forget drops the keys of an object that has gone, and returns the repeats that were waiting.
func (m *Memory[R]) Forget(object string) (evicted []R) {
	object = fold.Case(object)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.counts[object] == 0 {
		return nil
	}
	for _, key := range m.entries.Keys() {
		if key.object == object {
			m.entries.Remove(key)
		}
	}
	return m.takeEvicted()
}
