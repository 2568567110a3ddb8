package script

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// idleTimeout is how long a worker is kept without a job.
const idleTimeout = time.Minute

// A Host answers a script's question. An error ends the run.
type Host func(verb string, content kqml.Value) (kqml.Value, error)

// A Pool starts workers as it needs them. It is safe for concurrent use.
type Pool struct {
	limits  Limits
	permits chan struct{}

	mu     sync.Mutex
	idle   []*process
	closed bool
}

// NewPool returns a pool of at most that many workers. Close it.
func NewPool(workers int, limits Limits) *Pool {
	return &Pool{limits: limits, permits: make(chan struct{}, workers)}
}

// Run waits its turn for a worker, and runs the job until it or ctx ends. Whatever
// goes wrong is the result's fault.
func (p *Pool) Run(ctx context.Context, job Job, host Host) Result {
	result, err := p.run(ctx, job, host)
	if err != nil {
		result = Result{Fault: FaultOf(err)}
	}
	return result
}

func (p *Pool) run(ctx context.Context, job Job, host Host) (result Result, err error) {
	select {
	case p.permits <- struct{}{}:
		defer func() { <-p.permits }()
	case <-ctx.Done():
		return result, context.Cause(ctx)
	}
	for ctx.Err() == nil {
		worker := p.take()
		fresh := worker == nil
		if fresh {
			if worker, err = startProcess(p.limits); err != nil {
				return result, fault.Errorf(object.ErrFailed, "cannot start a worker for the behaviour: %v", err)
			}
		}
		if result, err = worker.run(ctx, job, host); err == nil {
			p.put(worker)
		}
		if fresh || !errors.Is(err, errStale) {
			return result, err
		}
	}
	return result, context.Cause(ctx)
}

// take prefers the worker last used, so that spare ones retire.
func (p *Pool) take() (worker *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		worker = p.idle[last]
		p.idle = p.idle[:last]
		worker.retire.Stop()
	}
	return worker
}

func (p *Pool) put(worker *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		worker.end()
		return
	}
	p.idle = append(p.idle, worker)
	worker.retire = time.AfterFunc(idleTimeout, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.Index(p.idle, worker); i >= 0 {
			p.idle = slices.Delete(p.idle, i, i+1)
			worker.end()
		}
	})
}

// Close ends the idle workers, and each other one when its job ends.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, worker := range p.idle {
		worker.retire.Stop()
		worker.end()
	}
	p.idle = nil
	p.closed = true
}
