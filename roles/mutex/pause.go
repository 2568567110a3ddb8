package mutex

import (
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/retry"
)

// longestPause is a multiple of the time that an unanswered attempt took, which is about the node's timeout.
const longestPause = 4

// A pacer decides how long Lock waits between attempts. It lasts from one call of Lock to the
// next, so that a caller who gives up and calls again does not start the back-off afresh.
type pacer struct {
	usual time.Duration

	mu      sync.Mutex
	growing retry.Backoff
}

// reset ends the back-off.
func (p *pacer) reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.growing.Reset()
}

// pauseAfter returns the pause after a failed attempt, or false if another could not succeed.
func (p *pacer) pauseAfter(failure error, took time.Duration) (pause time.Duration, mayPass bool) {
	_, lacksVote := errors.AsType[*voterError](failure)
	if !lacksVote && !errors.Is(failure, ErrTaken) {
		return 0, false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// The attempt has waited in vain. The others may be overloaded, and more attempts would keep them so.
	if lacksVote && took > p.usual {
		p.growing.First = took
		p.growing.Longest = longestPause * took
		p.growing.Jitter = true
		return p.growing.Next(), true
	}
	// After an answer the pause does not grow, or newcomers would get in first.
	p.growing.Reset()
	return p.usual/2 + rand.N(p.usual), true
}
