package agvent

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/bondkqml/bond/internal/events/script"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// This file keeps each agvent within its limits, and each publisher to its turn.

// maxUsages is above the number of clones that maxLoad has room for.
const maxUsages = 2 * maxLoad / goroutineLoad

type accounting struct {
	usages *lru.Cache[string, *journeyUsage] // usages is keyed by journey.

	queuesMu *sync.Mutex
	queues   map[string]*publisherQueue // queues is keyed by publisher.
}

func newAccounting() accounting {
	// This fails only for a size that is not positive.
	usages, _ := lru.New[string, *journeyUsage](maxUsages)
	return accounting{usages: usages, queuesMu: new(sync.Mutex), queues: map[string]*publisherQueue{}}
}

// A journeyUsage is what the clones of one agvent have used on this server. No server knows the
// total, which is at most the limit times the servers.
type journeyUsage struct {
	clones, took atomic.Int64
	ctx          context.Context // ctx has a *failure for its cause.
	abort        context.CancelCauseFunc
}

func (l accounting) usageOf(journey string) *journeyUsage {
	t := new(journeyUsage)
	t.ctx, t.abort = context.WithCancelCause(context.Background())
	if earlier, found, _ := l.usages.PeekOrAdd(strings.Clone(journey), t); found {
		l.usages.Get(journey) // This marks it as recently used.
		return earlier
	}
	return t
}

// abortAll ends a journey here, and on every server within reach.
func (s *server) abortAll(ctx context.Context, journey string, t *journeyUsage, f *failure) {
	t.abort(f)
	if context.Cause(t.ctx) != error(f) { //nolint:errorlint // the very one
		return
	}
	for _, r := range s.knowledge().Routes {
		if to, err := s.peer(r.Server); err == nil {
			// If the message is lost, the limits there still hold.
			_ = abort.TrySend(context.WithoutCancel(ctx), to, abortArgs{journey, *f})
		}
	}
}

func (s *server) abort(ctx context.Context, v abortArgs) error {
	if _, err := fromPeer(ctx); err != nil {
		return err
	}
	if len(v.Journey) > maxName {
		return fault.Errorf(object.ErrBadArgument, "no server names a journey so")
	}
	s.usageOf(v.Journey).abort(v.Failure.clipped())
	return nil
}

func (s *server) withinJourney(ctx context.Context, left time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, min(left, s.limits.Journey), errJourneyTooLong)
}

var errJourneyTooLong = fault.Errorf(object.ErrTimeout, "the agvent is still on its way at the time limit for a journey")

// A publisherQueue lets one publisher have one worker at a time, so that its agvents, however many,
// delay another's by one run.
type publisherQueue struct {
	turn  chan struct{}
	users int
}

// runInTurn runs a job once the publisher's earlier ones have ended.
func (s *server) runInTurn(ctx context.Context, publisher string, job script.Job, host script.Host) script.Result {
	s.queuesMu.Lock()
	l := s.queues[publisher]
	if l == nil {
		l = &publisherQueue{turn: make(chan struct{}, 1)}
		s.queues[publisher] = l
	}
	l.users++
	s.queuesMu.Unlock()
	defer func() {
		s.queuesMu.Lock()
		defer s.queuesMu.Unlock()
		l.users--
		if l.users == 0 {
			delete(s.queues, publisher)
		}
	}()
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
		return s.pool.Run(ctx, job, host)
	case <-ctx.Done():
		return script.Result{Fault: script.FaultOf(context.Cause(ctx))}
	}
}
