package monitor

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/core/observe"
)

// operationsSpan is how long after they were read the figures are still kept up.
const operationsSpan = 20 * time.Second

// Operations has figures for each operation, while somebody watches. Its times count from any one
// moment. The zero value is ready to use.
type Operations struct {
	until atomic.Int64 // This is 0 while nobody watches.

	mu      sync.Mutex
	figures map[observe.OperationName]*observe.OperationFigures
}

// IsWatched costs one load, so ask it before reading a clock.
func (o *Operations) IsWatched() bool { return o.until.Load() != 0 }

// Record counts a message that has just been dealt with.
func (o *Operations) Record(name observe.OperationName, now, took time.Duration, failed bool) {
	until := o.until.Load()
	if int64(now) > until {
		o.until.CompareAndSwap(until, 0)
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	f := o.figuresOf(name)
	f.Count++
	if failed {
		f.Errors++
	}
	f.Time += took
	f.Latencies[observe.LatencyBucket(took)]++
}

func (o *Operations) figuresOf(name observe.OperationName) *observe.OperationFigures {
	f := o.figures[name]
	if f == nil && len(o.figures) >= observe.MaxOperations {
		name = observe.OperationName{Kind: observe.OtherOperation, Operation: observe.OtherOperation}
		f = o.figures[name]
	}
	if f == nil {
		f = &observe.OperationFigures{OperationName: name, Latencies: make([]int64, observe.LatencyBuckets)}
		o.figures[name] = f
	}
	return f
}

// Read returns the figures in order of name, and has them kept up for a while.
func (o *Operations) Read(now time.Duration) []observe.OperationFigures {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.figures == nil {
		o.figures = map[observe.OperationName]*observe.OperationFigures{}
	}
	o.until.Store(int64(now + operationsSpan))
	var all []observe.OperationFigures
	for _, f := range o.figures {
		copied := *f
		copied.Latencies = slices.Clone(f.Latencies)
		all = append(all, copied)
	}
	slices.SortFunc(all, func(a, b observe.OperationFigures) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subprotocol, b.Subprotocol), cmp.Compare(a.Operation, b.Operation))
	})
	return all
}
