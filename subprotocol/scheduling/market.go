package scheduling

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file chooses a provider for each task.

const (
	bidTimeout      = 2 * time.Second
	exclusionPeriod = 2 * time.Second // exclusionPeriod is how long a lost provider is not asked.
	defaultCost     = 1
)

// A market is what one contract knows of its providers. It is safe for concurrent use.
type market struct {
	exe *object.Executable

	mu        sync.Mutex
	searches  map[string]*search   // searches is keyed by a task's requirements.
	providers map[string]*provider // providers is keyed by folded address.
	freed     blocking.Signal      // freed says that a provider has finished a task.
}

func newMarket(exe *object.Executable) *market {
	return &market{exe: exe, searches: map[string]*search{}, providers: map[string]*provider{}}
}

// A bid is one provider's answer.
type bid struct {
	*provider
	cost float64
	err  error
}

// isLoss reports whether a provider has gone, rather than refused.
func isLoss(err error) bool {
	return errors.Is(err, object.ErrUnreachable) ||
		errors.Is(err, object.ErrUnknownReceiver) ||
		errors.Is(err, object.ErrClosed) ||
		errors.Is(err, object.ErrTimeout)
}

// bids asks all the providers at once. With no content, it asks nobody, and says only who has
// the operation.
func (m *market) bids(ctx context.Context, t *task, content kqml.Value) ([]bid, error) {
	providers, err := m.find(ctx, t.Task)
	if err != nil {
		return nil, err
	}
	bids := make([]bid, len(providers))
	var asking sync.WaitGroup
	defer asking.Wait()
	for i, p := range providers {
		m.mu.Lock()
		bids[i] = bid{provider: p, cost: defaultCost, err: p.checkExcluded()}
		m.mu.Unlock()
		if b := &bids[i]; b.err == nil {
			if b.err = p.lacks(t.Task); b.err == nil && p.bids && !content.IsZero() {
				asking.Go(func() { m.ask(ctx, b, content) })
			}
		}
	}
	return bids, nil
}

func (m *market) ask(ctx context.Context, b *bid, content kqml.Value) {
	ctx, cancel := context.WithTimeout(ctx, bidTimeout)
	defer cancel()
	offer, err := Bid.Call(ctx, b.shadow, Call{content})
	b.cost = offer.Cost
	b.err = err
	if isLoss(err) {
		m.exclude(b.provider, err)
	}
}

func (m *market) exclude(p *provider, why error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p.lostAt = time.Now()
	p.loss = why
}

// refusals joins the reasons why nobody takes a task. It is [object.ErrBadArgument] only if each is.
func refusals(bids []bid) error {
	code := object.ErrBadArgument
	reasons := []string(nil)
	for i, b := range bids {
		if !errors.Is(b.err, object.ErrBadArgument) {
			code = ErrNoProvider
		}
		if i < 3 {
			reasons = append(reasons, fmt.Sprintf("%s: %.200v", b.address, b.err))
		}
	}
	return fault.Errorf(code, "%s", strings.Join(reasons, "; "))
}

// check refuses the first task that nobody can do. A provider that is busy can.
func (m *market) check(ctx context.Context, tasks []*task) error {
	var checking errgroup.Group
	checking.SetLimit(16)
	failures := make([]error, len(tasks))
	for i, t := range tasks {
		checking.Go(func() error {
			content := t.Do
			if t.usesResults {
				content = kqml.Value{}
			}
			bids, err := m.bids(ctx, t, content)
			if err == nil && !slices.ContainsFunc(bids, func(b bid) bool {
				return b.err == nil || errors.Is(b.err, object.ErrBusy) || errors.Is(b.err, object.ErrTimeout)
			}) {
				err = refusals(bids)
			}
			if err != nil {
				failures[i] = fault.Errorf(ErrNoProvider, "nobody can do the task %s: %v", t.Name, err)
			}
			return nil
		})
	}
	_ = checking.Wait() // The errors are in failures, in order.
	return cmp.Or(context.Cause(ctx), cmp.Or(failures...))
}

// award chooses the lowest bid, and of equal ones the provider that has the fewest of the
// contract's tasks. Those that have lost this task come last. Call release afterwards.
func (m *market) award(ctx context.Context, t *task, content kqml.Value, lost []*provider) (*provider, error) {
	bids, err := m.bids(ctx, t, content)
	if err != nil {
		return nil, err
	}
	willing := slices.DeleteFunc(slices.Clone(bids), func(b bid) bool { return b.err != nil })
	if len(willing) == 0 {
		return nil, refusals(bids)
	}
	rand.Shuffle(len(willing), func(i, j int) { willing[i], willing[j] = willing[j], willing[i] })
	lostAs := func(b bid) int {
		return slices.IndexFunc(lost, func(p *provider) bool { return p.address == b.address })
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	best := slices.MinFunc(willing, func(a, b bid) int {
		return cmp.Or(cmp.Compare(lostAs(a), lostAs(b)), cmp.Compare(a.cost, b.cost), cmp.Compare(a.tasks, b.tasks))
	})
	best.tasks++
	return best.provider, nil
}

// release wakes the tasks that wait, unless the provider turned this one away.
func (m *market) release(p *provider, outcome error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p.tasks--
	if !errors.Is(outcome, object.ErrBusy) {
		m.freed.Raise()
	}
}

func (m *market) nextRelease() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.freed.Next()
}
