package agvent

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/bondkqml/bond/internal/script"
	"github.com/bondkqml/bond/object"
)

// This file keeps each agvent within its limits, and each publisher to its turn.

// maxTallies is above the number of clones that maxLoad has room for.
const maxTallies = 2 * maxLoad / goroutineLoad

type ledger struct {
	tallies *lru.Cache[string, *tally] // by journey

	lanesMu *sync.Mutex
	lanes   map[string]*lane // by publisher
}

func newLedger() ledger {
	tallies, _ := lru.New[string, *tally](maxTallies) // the size is good
	return ledger{tallies, new(sync.Mutex), map[string]*lane{}}
}

// A tally is what the clones of one agvent have used on this server. No server knows the
// total, which is at most the limit times the servers.
type tally struct {
	clones, took atomic.Int64
	ctx          context.Context // its cause is a *failure
	abort        context.CancelCauseFunc
}

func (l ledger) tally(journey string) *tally {
	t := new(tally)
	t.ctx, t.abort = context.WithCancelCause(context.Background())
	if earlier, found, _ := l.tallies.PeekOrAdd(strings.Clone(journey), t); found {
		l.tallies.Get(journey) // keeps it fresh
		return earlier
	}
	return t
}

// abortAll ends a journey here, and on every server within reach.
func (s *server) abortAll(ctx context.Context, journey string, t *tally, f *failure) {
	if t.abort(f); context.Cause(t.ctx) != error(f) { //nolint:errorlint // the very one
		return
	}
	for _, r := range s.knowledge().Routes {
		if to, err := s.peer(r.Server); err == nil {
			_ = abort.TrySend(context.WithoutCancel(ctx), to, verdict{journey, *f}) // if it is lost, the limits there hold too
		}
	}
}

func (s *server) abort(ctx context.Context, v verdict) error {
	if _, err := fromPeer(ctx); err != nil {
		return err
	} else if len(v.Journey) > maxName {
		return object.ErrBadArgument.Errorf("no server names a journey so")
	}
	s.tally(v.Journey).abort(v.Failure.clipped())
	return nil
}

func (s *server) withinJourney(ctx context.Context, left time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, min(left, s.limits.Journey), errJourneyTooLong)
}

var errJourneyTooLong = object.ErrTimeout.Errorf("the agvent is still on its way at the time limit for a journey")

// A lane lets one publisher have one worker at a time, so that its agvents, however many,
// delay another's by one run.
type lane struct {
	turn  chan struct{}
	users int
}

func (s *server) runInTurn(ctx context.Context, publisher string, job script.Job, host script.Host) script.Result {
	s.lanesMu.Lock()
	l := s.lanes[publisher]
	if l == nil {
		l = &lane{turn: make(chan struct{}, 1)}
		s.lanes[publisher] = l
	}
	l.users++
	s.lanesMu.Unlock()
	defer func() {
		s.lanesMu.Lock()
		defer s.lanesMu.Unlock()
		if l.users--; l.users == 0 {
			delete(s.lanes, publisher)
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
