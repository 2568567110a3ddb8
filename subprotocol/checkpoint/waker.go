package checkpoint

import (
	"context"
	"errors"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/storage/store"
)

const (
	// maxWaking is how many objects are woken at once.
	maxWaking = 256

	// lingerTime is how long a goroutine that has served one wake waits for another. A new one would
	// have to grow its stack again.
	lingerTime = 5 * time.Millisecond

	// stuckPause is how long a wake is passed over once its object could not be served.
	stuckPause = 5 * time.Second
	maxStuck   = 100_000

	// longestSleep lets the store notice that the machine's clock has been set.
	longestSleep = time.Minute
)

// A waker goes through the wakes of a local store.
type waker struct {
	store  *Store
	nudged chan struct{}

	serving sync.WaitGroup
	places  chan struct{} // Each goroutine that serves wakes has one.
	due     chan string   // This hands a key to one that is idle.

	mu       sync.Mutex
	sleepEnd int64                // This is MaxInt64 during a pass.
	busy     map[string]bool      // The keys of this and the next are those of wakes.
	stuck    map[string]time.Time // This says when each may be tried again.
}

func (w *waker) init(s *Store) {
	w.store = s
	w.nudged = make(chan struct{}, 1)
	w.places = make(chan struct{}, maxWaking)
	w.due = make(chan string)
	w.busy = map[string]bool{}
	w.stuck = map[string]time.Time{}
}

// expect is told of each wake that has been stored. It does not block.
func (w *waker) expect(at int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if at != 0 && at < w.sleepEnd {
		blocking.Nudge(w.nudged)
	}
}

func (w *waker) run(ctx context.Context) {
	select { // An alarm must not run before the program has set up what its handler needs.
	case <-inside.Executable(w.store.exe).Connector().Accepted():
	case <-ctx.Done():
	}
	defer w.serving.Wait()
	for ctx.Err() == nil {
		w.setSleepEnd(math.MaxInt64)
		next := w.pass(ctx)
		w.setSleepEnd(next)
		select {
		case <-time.After(time.Until(time.UnixMilli(next))):
		case <-w.nudged:
		case <-ctx.Done():
		}
	}
}

func (w *waker) setSleepEnd(at int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sleepEnd = at
}

// pass starts on the wakes that are due, and returns when to look again.
func (w *waker) pass(ctx context.Context) (next int64) {
	next = now() + longestSleep.Milliseconds()
	for after, page := "", 8; ctx.Err() == nil; page = maxWaking {
		keys, err := w.store.db.KeysAfter(wakesBucket, after, page)
		if err != nil {
			w.store.warn("cannot read which alarms are due", "error", err)
			next = min(next, now()+stuckPause.Milliseconds()) // Those before the damage are still served.
		}
		for _, key := range keys {
			if at, _ := parseWakeKey(key); at > now() {
				return min(next, at)
			}
			if notBefore := w.begin(key); notBefore != 0 {
				next = min(next, notBefore)
			} else {
				w.handOut(ctx, key)
			}
			after = key
		}
		if len(keys) < page || err != nil {
			break
		}
	}
	return next
}

// begin returns 0 if the wake is to be served now, and otherwise when to look at it again.
func (w *waker) begin(key string) (notBefore int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.busy[key] {
		return math.MaxInt64
	}
	if at, isStuck := w.stuck[key]; isStuck && time.Now().Before(at) {
		return now() + time.Until(at).Milliseconds() + 1 // The clock may have been set meanwhile.
	}
	delete(w.stuck, key)
	w.busy[key] = true
	return 0
}

// handOut waits while maxWaking are being served.
func (w *waker) handOut(ctx context.Context, key string) {
	select {
	case w.due <- key:
		return
	default:
	}
	select {
	case w.due <- key:
	case w.places <- struct{}{}:
		w.serving.Go(func() { w.serveFrom(ctx, key) })
	}
}

func (w *waker) serveFrom(ctx context.Context, key string) {
	defer func() { <-w.places }()
	for {
		w.serve(ctx, key)
		select {
		case key = <-w.due:
		case <-time.After(lingerTime):
			return
		}
	}
}

func (w *waker) serve(ctx context.Context, key string) {
	s := w.store
	at, name := parseWakeKey(key)
	// The key was read a while ago, and may have been replaced since.
	found, err := s.db.Get(wakesBucket, key)
	if found != nil && at == 0 { // No agenda has such a wake, so none would replace it.
		err = s.replaceDamagedWake(key, name)
	} else if found != nil {
		err = s.wake(ctx, name, at)
	}
	if errors.Is(err, errNoAgenda) {
		err = s.db.Write(store.Change{Bucket: wakesBucket, Key: key})
	}
	if err != nil && !s.isStopping() {
		s.warn("an object's alarms and posts must wait", "object", name, "error", err)
	}
	w.end(ctx, key, err != nil)
}

func (w *waker) end(ctx context.Context, key string, failed bool) {
	w.mu.Lock()
	hasRoom := len(w.stuck) < maxStuck
	w.mu.Unlock()
	if failed && !hasRoom {
		_ = blocking.Sleep(ctx, stuckPause) // Nothing else would keep it from being tried without pause.
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.busy, key)
	if len(w.stuck) >= maxStuck {
		maps.DeleteFunc(w.stuck, func(_ string, at time.Time) bool { return time.Since(at) > 0 })
	}
	if failed && hasRoom {
		w.stuck[key] = time.Now().Add(stuckPause)
	}
	blocking.Nudge(w.nudged) // The wake may still be there.
}
