package script

import (
	"os"
	"runtime"
	"runtime/metrics"
	"sync"
	"time"
)

// A worker's exit codes.
const (
	exitTime   = 71
	exitMemory = 72
)

const watchPeriod = 2 * time.Millisecond

// A watch ends a worker whose script passes the limit of time or of memory, even within
// one built-in operation.
type watch struct {
	limits Limits
	timer  *time.Timer

	mu      sync.Mutex
	since   time.Time // zero while no script runs
	left    time.Duration
	samples []metrics.Sample
}

func newWatch(limits Limits) *watch {
	w := &watch{limits: limits, samples: []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}}
	w.timer = time.AfterFunc(time.Hour, w.look)
	w.timer.Stop()
	return w
}

func (w *watch) start() {
	w.mu.Lock()
	w.left = w.limits.Time
	w.mu.Unlock()
	w.resume()
}

func (w *watch) resume() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since = time.Now()
	w.timer.Reset(watchPeriod)
}

func (w *watch) pause() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.left, w.since = w.left-time.Since(w.since), time.Time{}
}

func (w *watch) stop() {
	w.pause()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checkMemory()
}

func (w *watch) look() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.since.IsZero() {
		return
	} else if w.checkMemory(); time.Since(w.since) > w.left {
		os.Exit(exitTime)
	}
	w.timer.Reset(watchPeriod)
}

func (w *watch) checkMemory() {
	used := func() int {
		metrics.Read(w.samples)
		return int(w.samples[0].Value.Uint64() + w.samples[1].Value.Uint64())
	}
	if used() > w.limits.Memory {
		if runtime.GC(); used() > w.limits.Memory { // it was not garbage
			os.Exit(exitMemory)
		}
	}
}
