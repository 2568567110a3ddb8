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
// one built-in operation. The time is the processor's, which others' load does not add to.
type watch struct {
	limits Limits
	timer  *time.Timer

	mu      sync.Mutex
	running bool
	since   time.Duration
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
	defer w.mu.Unlock()
	w.running, w.since = true, cpuTime()
	w.timer.Reset(watchPeriod)
}

// stop returns the time that the script has taken.
func (w *watch) stop() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = false
	w.checkMemory()
	return cpuTime() - w.since
}

func (w *watch) look() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.running {
		return
	} else if w.checkMemory(); cpuTime()-w.since > w.limits.Time {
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
