package object

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/kqml"
)

const (
	maxWatchers = 32      // of each feed
	watcherRoom = 1 << 20 // bytes queued for one watcher
	batchPeriod = 20 * time.Millisecond
	batchBytes  = 128 << 10
)

// A feed streams items to the resident's subscribers. Whoever publishes never
// waits: what does not fit in a watcher's queue is counted and dropped.
type feed[T any] struct{ watchers roster[watcher[T]] }

type watcher[T any] struct {
	wants func(T) bool // runs on the publisher's goroutine
	wake  chan struct{}

	mu     sync.Mutex
	queue  []T
	queued int
	lost   int64
}

func (f *feed[T]) watched() bool { return !f.watchers.empty() }

// publish takes no locks but the watchers' own. keep, if not nil, completes the
// item for a watcher that has room for it, so that one without costs little.
func (f *feed[T]) publish(item T, size int, keep func(T) T) {
	for _, w := range f.watchers.all() {
		if w.wants != nil && !w.wants(item) {
			continue
		}
		w.mu.Lock()
		if w.queued >= watcherRoom {
			w.lost++
		} else {
			if keep != nil {
				item, keep = keep(item), nil
			}
			if w.queue, w.queued = append(w.queue, item), w.queued+size+jobOverhead; len(w.queue) == 1 {
				blocking.Nudge(w.wake)
			}
		}
		w.mu.Unlock()
	}
}

// serve answers r with ready, and then with batches until it is discarded. write
// appends an item as KQML, or nothing. It runs on the watcher's own goroutine.
func (f *feed[T]) serve(r *Request, wants func(T) bool, write func(dst []byte, item T) []byte) error {
	if len(f.watchers.all()) >= maxWatchers {
		return ErrLimit.errorf("too many watchers: the limit is %d", maxWatchers)
	}
	ctx, err := r.Keep()
	if err != nil {
		return err
	}
	w := &watcher[T]{wants: wants, wake: make(chan struct{}, 1)}
	f.watchers.add(w)
	err = r.Reply(kqml.NewMessage(kqml.Ready, r.content))
	r.job.object.exe.Go(func(context.Context) {
		defer r.Release()
		defer f.watchers.remove(w)
		w.pump(ctx, r, write)
	})
	return err
}

func (w *watcher[T]) pump(ctx context.Context, r *Request, write func([]byte, T) []byte) {
	most := min(batchBytes, r.job.object.exe.limits.MessageSize/4)
	var items []T
	var text []byte
	for {
		select {
		case <-w.wake:
		case <-ctx.Done():
			return
		}
		sleep(ctx, batchPeriod)
		w.mu.Lock()
		lost := w.lost
		items, w.queue, w.queued, w.lost = w.queue, items[:0], 0, 0
		w.mu.Unlock()
		for i, item := range items {
			if text = write(append(text, ' '), item); len(text) >= most && i < len(items)-1 {
				if tellBatch(ctx, r, text, 0) != nil {
					return
				}
				text = text[:0]
			}
		}
		if tellBatch(ctx, r, text, lost) != nil {
			return
		}
		text = text[:0]
		clear(items)
	}
}

// tellBatch waits while the watcher's link is behind.
func tellBatch(ctx context.Context, r *Request, items []byte, lost int64) error {
	list, err := kqml.Parse("(" + string(items) + ")")
	if err != nil || list.At(0).IsZero() && lost == 0 {
		return err
	}
	return r.Stream(ctx, kqml.NewMessage(kqml.Tell, kqml.List(kqml.Word(":items"), list, kqml.Word(":lost"), kqml.Int(lost))))
}

// announce publishes an event. It may be called under any lock.
func (e *Executable) announce(what kqml.Symbol, subject, detail string) {
	if e.events.watched() {
		e.events.publish(observe.Event{At: time.Now(), What: what, Subject: subject, Detail: detail}, len(subject)+len(detail), nil)
	}
}

func (e *Executable) startEvents(r *Request) error {
	if err := kqml.UnmarshalStrict(r.content, new(struct{})); err != nil {
		return ErrBadArgument.errorf("events: %v", err)
	}
	return e.events.serve(r, nil, func(dst []byte, event observe.Event) []byte {
		event.Subject, event.Detail = shownText(event.Subject), shownText(event.Detail)
		dst, _ = kqml.Append(dst, &event) // its text is valid
		return dst
	})
}

// shownText makes any text fit to be a string in a monitoring message.
func shownText(text string) string {
	return strings.ToValidUTF8(clip(observe.RedactText(text), 500), "\uFFFD")
}
