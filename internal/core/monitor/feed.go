// Package monitor keeps what an executable records for those who watch it: streams of traced
// messages and events, the latest dead letters, and the questions that it has yet to answer.
// Recording never waits, and takes no lock but its own, so the other parts may do it under theirs.
package monitor

import (
	"context"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/snapshotlist"
	"github.com/bondkqml/bond/kqml"
)

const (
	watcherRoom  = 1 << 20 // This many bytes are queued for one watcher.
	itemOverhead = 160     // This is roughly what a queued item costs beyond its text.
	batchPeriod  = 20 * time.Millisecond
)

// A Feed streams items to its watchers. What does not fit in a watcher's queue is counted and
// dropped. The zero value is ready to use.
type Feed[T any] struct {
	watchers snapshotlist.List[Watcher[T]]
}

// A Watcher is one subscriber's queue.
type Watcher[T any] struct {
	wants func(T) bool
	wake  chan struct{}

	mu     sync.Mutex
	queue  []T
	queued int
	lost   int64
}

// IsWatched costs one load, so ask it before making an item.
func (f *Feed[T]) IsWatched() bool { return !f.watchers.IsEmpty() }

// Watchers returns how many there are.
func (f *Feed[T]) Watchers() int { return len(f.watchers.All()) }

// Watch adds a watcher until Unwatch. If wants is not nil, it chooses the items, on the
// publisher's goroutine.
func (f *Feed[T]) Watch(wants func(T) bool) *Watcher[T] {
	w := &Watcher[T]{wants: wants, wake: make(chan struct{}, 1)}
	f.watchers.Add(w)
	return w
}

// Unwatch removes a watcher.
func (f *Feed[T]) Unwatch(w *Watcher[T]) { f.watchers.Remove(w) }

// Publish queues an item of about size bytes. If complete is not nil, it is applied once a watcher
// has room for the item, so that a watcher without room costs little.
func (f *Feed[T]) Publish(item T, size int, complete func(T) T) {
	for _, w := range f.watchers.All() {
		if w.wants != nil && !w.wants(item) {
			continue
		}
		w.mu.Lock()
		if w.queued >= watcherRoom {
			w.lost++
			w.mu.Unlock()
			continue
		}
		if complete != nil {
			item = complete(item)
			complete = nil
		}
		w.queue = append(w.queue, item)
		w.queued += size + itemOverhead
		if len(w.queue) == 1 {
			blocking.Nudge(w.wake)
		}
		w.mu.Unlock()
	}
}

// Stream tells the watcher's items in batches of about batchBytes, until ctx ends or tell fails.
// The function write appends an item as KQML, or nothing.
func (w *Watcher[T]) Stream(ctx context.Context, batchBytes int, write func([]byte, T) []byte, tell func(kqml.Message) error) {
	var items []T
	var text []byte
	for {
		select {
		case <-w.wake:
		case <-ctx.Done():
			return
		}
		_ = blocking.Sleep(ctx, batchPeriod) // If ctx has ended, telling fails.
		var lost int64
		items, lost = w.exchange(items[:0])
		for i, item := range items {
			text = write(append(text, ' '), item)
			isLast := i == len(items)-1
			if len(text) >= batchBytes && !isLast {
				if tellBatch(tell, text, 0) != nil {
					return
				}
				text = text[:0]
			}
		}
		if tellBatch(tell, text, lost) != nil {
			return
		}
		text = text[:0]
		clear(items)
	}
}

// exchange takes the queue, and leaves an empty one in its place.
func (w *Watcher[T]) exchange(empty []T) (items []T, lost int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	items, lost = w.queue, w.lost
	w.queue = empty
	w.queued = 0
	w.lost = 0
	return items, lost
}

func tellBatch(tell func(kqml.Message) error, items []byte, lost int64) error {
	list, err := kqml.Parse("(" + string(items) + ")")
	if err != nil {
		return err
	}
	if list.At(0).IsZero() && lost == 0 {
		return nil
	}
	content := kqml.List(kqml.Word(":items"), list, kqml.Word(":lost"), kqml.Int(lost))
	return tell(kqml.NewMessage(kqml.Tell, content))
}
