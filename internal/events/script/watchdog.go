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
	exitSignal = -1 // This is what package os gives for a process that a signal has ended.
	exitBroken = 1  // It has lost its parent. On Windows, a worker that is killed has this code too.
	exitTime   = 71
	exitMemory = 72
	exitPanic  = 73
)

const watchdogPeriod = 2 * time.Millisecond

// A watchdog ends a worker whose script passes the limit of time or of memory, even within
// one built-in operation. The time is the processor's, which others' load does not add to.
type watchdog struct {
	limits Limits
	timer  *time.Timer

	mu      sync.Mutex
	running bool
	since   time.Duration
	samples []metrics.Sample
}

func newWatchdog(limits Limits) *watchdog {
	samples := []metrics.Sample{
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/stacks:bytes"},
	}
	w := &watchdog{limits: limits, samples: samples}
	w.timer = time.AfterFunc(time.Hour, w.check)
	w.timer.Stop()
	return w
}

func (w *watchdog) start() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = true
	w.since = cpuTime()
	w.timer.Reset(watchdogPeriod)
}

// stop returns the time that the script has taken.
func (w *watchdog) stop() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = false
	w.checkMemory()
	return cpuTime() - w.since
}

func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.running {
		return
	}
	w.checkMemory()
	w.checkTime()
	w.timer.Reset(watchdogPeriod)
}

func (w *watchdog) checkTime() {
	if cpuTime()-w.since > w.limits.Time {
		os.Exit(exitTime)
	}
}

func (w *watchdog) checkMemory() {
	used := func() int {
		metrics.Read(w.samples)
		return int(w.samples[0].Value.Uint64() + w.samples[1].Value.Uint64())
	}
	if used() > w.limits.Memory {
		runtime.GC()
		// The memory counts only if it was not garbage.
		if used() > w.limits.Memory {
			os.Exit(exitMemory)
		}
	}
}
