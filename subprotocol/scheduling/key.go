package scheduling

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/bondkqml/bond/internal/core/once"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file gives each task an idempotency key, so that a provider does not do it twice.
//
// A provider also remembers that it has failed at a task, or has given it up, so a deliberate retry
// needs another key. A task therefore has one for each round, and no round is stored: after a restart
// the scheduler starts from the first, and the provider's answers lead it to the latest.

// maxRounds keeps a faulty provider from being asked for ever.
const maxRounds = 1000

// key is made only of what is stored with the contract.
func (c *contract) key(t *task, round int) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d", c.status.ID, c.status.Accepted.Unix()))
	return fmt.Sprintf("task-%x-%d-%d", sum[:12], t.index, round)
}

// send makes one attempt at having a provider do a task.
func (c *contract) send(ctx context.Context, t *task, content kqml.Value, p *provider) (kqml.Message, error) {
	if t.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, t.Timeout)
		defer cancel()
	}
	// A failure may have come from a relay, while the provider did the task. So a Bond object is asked
	// about each round again. An agent might take each such question for a task of its own.
	round := 0
	if p.speaks == nil {
		round = t.failedRounds[p]
	}
	for ; ; round++ {
		reply, err := p.do(ctx, t.Task, content, c.key(t, round))
		hasFailed := !reply.IsZero() && p.mayRememberLoss(err)
		isOver := reply.Get(once.AbandonedParam).Is("t") || hasFailed && round < t.failedRounds[p]
		if isOver && round < maxRounds {
			continue
		}
		if hasFailed {
			t.noteFailedRound(p, round)
		}
		return reply, err
	}
}

// mayRememberLoss reports whether an error is worth another attempt, and may be the provider's own.
func (p *provider) mayRememberLoss(err error) bool {
	if p.speaks != nil {
		return isLoss(err)
	}
	return errors.Is(err, object.ErrClosed) || errors.Is(err, object.ErrTimeout)
}

func (t *task) noteFailedRound(p *provider, round int) {
	if t.failedRounds == nil {
		t.failedRounds = map[*provider]int{}
	}
	t.failedRounds[p] = round + 1
}
