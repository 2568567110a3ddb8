package scheduling

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// followGrace is how long past a contract's deadline a follower waits for its scheduler.
const followGrace = time.Minute

// Follow yields how a contract's tasks stand, then each change, and last the contract's
// end or an error. It outlives a broken link and a restart of the scheduler: it then catches
// up with the tasks' latest states. Leaving the loop does not cancel the contract.
func Follow(ctx context.Context, scheduler *object.Shadow, ref Ref) iter.Seq2[Progress, error] {
	return func(yield func(Progress, error) bool) {
		f := follower{ref: ref, told: map[kqml.Symbol]TaskStatus{}, yield: yield}
		if err := f.run(ctx, scheduler); err != nil {
			yield(Progress{}, err)
		}
	}
}

type follower struct {
	ref    Ref
	told   map[kqml.Symbol]TaskStatus
	serial int64
	yield  func(Progress, error) bool
}

func (f *follower) run(ctx context.Context, scheduler *object.Shadow) error {
	events, err := Progressed.Subscribe(ctx, scheduler)
	if err != nil {
		return err
	}
	defer events.Close()
	status, err := AskStatus.Call(ctx, scheduler, f.ref)
	if err != nil || !f.catchUp(status) {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, max(status.Deadline.Sub(status.Accepted)+followGrace, followGrace))
	defer cancel()
	for more := true; more; {
		switch p, err := events.Next(waiting); {
		case errors.Is(err, object.ErrGap):
			if status, err = AskStatus.Call(ctx, scheduler, f.ref); err == nil {
				more = f.catchUp(status)
			} else if !errors.Is(err, object.ErrUnreachable) {
				// That error is left out, because another gap comes after it.
				return err
			}
		case err != nil:
			return err
		case p.ID == status.ID && p.Serial > f.serial:
			more = f.tell(p)
		}
	}
	return nil
}

// catchUp and tell report whether there is more to follow.
func (f *follower) catchUp(s Status) bool {
	f.serial = s.Serial
	for _, t := range s.Tasks {
		neverBegun := t.State == Pending || t.State == Canceled && f.told[t.Task].State == ""
		if !neverBegun && f.told[t.Task] != t && !f.tell(Progress{
			Ref:        s.Ref,
			TaskStatus: t,
			Done:       s.Done,
			Total:      s.Total,
			Serial:     s.Serial,
		}) {
			return false
		}
	}
	return s.State == Running || f.tell(Progress{
		Ref:        s.Ref,
		TaskStatus: TaskStatus{State: s.State, Reason: s.Reason},
		Done:       s.Done,
		Total:      s.Total,
		Serial:     s.Serial,
	})
}

func (f *follower) tell(p Progress) bool {
	f.told[p.Task] = p.TaskStatus
	return f.yield(p, nil) && p.Task != ""
}
