package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bondkqml/bond/cmd/bondmon/internal/trace"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// maxHeldSteps is how many steps may wait for a watcher that is slow.
const maxHeldSteps = 50_000

// followSteps takes one executable's steps until ctx ends. It calls settle as soon as the
// executable has agreed or refused, which an older one does.
func (t *tracer) followSteps(ctx context.Context, m *member, w way, name string, settle func()) {
	defer settle()
	slot, err := w.shadow(observe.Resident).Subscribe(ctx, kqml.List(kqml.Word("steps")))
	if err != nil {
		t.noteNoSteps(ctx, name, err)
		return
	}
	defer slot.Close()
	for reply, err := range slot.All(ctx) {
		var batch observe.Batch[observe.Step]
		if err == nil && !reply.Is(kqml.Ready) {
			err = kqml.Unmarshal(reply.Content(), &batch)
		}
		if err != nil {
			t.noteNoSteps(ctx, name, err)
			return
		}
		t.holdSteps(t.skewOf(m), batch)
		settle()
	}
}

func (t *tracer) noteNoSteps(ctx context.Context, name string, cause error) {
	// The trace of messages tells of an executable that has gone.
	if ctx.Err() != nil || isOutage(cause) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	note := fmt.Sprintf("%s does not tell its steps: %v", name, cause)
	t.steps = append(t.steps, trace.Entry{At: time.Now(), Note: note, Mark: trace.NoSteps})
}

func isOutage(err error) bool {
	return errors.Is(err, object.ErrUnreachable) || errors.Is(err, object.ErrClosed)
}

func (t *tracer) holdSteps(skew time.Duration, batch observe.Batch[observe.Step]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lostSteps += batch.Lost
	for _, step := range batch.Items {
		step.At = step.At.Add(-skew)
		switch {
		case isRoutine(step.Caller):
		case len(t.steps) >= maxHeldSteps:
			t.lostSteps++
		default:
			t.steps = append(t.steps, trace.Entry{Step: &step})
		}
	}
}

func (t *tracer) takeSteps(now time.Time) []trace.Entry {
	t.mu.Lock()
	defer t.mu.Unlock()
	steps := t.steps
	if t.lostSteps > 0 {
		steps = append(steps, trace.LostSteps(t.lostSteps, now))
	}
	t.steps = nil
	t.lostSteps = 0
	return steps
}
