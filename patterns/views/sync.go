package views

import (
	"context"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/service/background"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

const maxSyncs = 1024

// A pendingSync waits for a mark from every source, and then for the updates that came before those.
type pendingSync struct {
	reply  object.Reply[Status]
	expiry *time.Timer
	mark   int64
	marked bool
	until  int64 // until is the count of updates to wait for, once the marks have come.
}

func (v *view) sync(ctx context.Context, _ struct{}, reply object.Reply[Status]) error {
	if len(v.syncs) >= maxSyncs {
		return fault.Errorf(object.ErrBusy, "too many wait for %s: the limit is %d", v.config.Name, maxSyncs)
	}
	if _, err := reply.Keep(); err != nil {
		return err
	}
	w := &pendingSync{reply: reply}
	self := object.Self(ctx)
	// The wait is a little shorter than the asker's, so that it learns why before it gives up.
	timeout := v.exe.Limits().Wait / 10 * 9
	w.expiry = time.AfterFunc(timeout, func() {
		// This fails only if the view has gone.
		_ = background.DoWithRetry(self.Context(), self, func(context.Context) error { v.giveUp(w); return nil })
	})
	v.syncs = append(v.syncs, w)
	v.session.step(ctx, func() error { return v.session.sendMarks(ctx, w) })
	return nil
}

func (v *view) giveUp(w *pendingSync) {
	v.syncs = slices.DeleteFunc(v.syncs, func(other *pendingSync) bool { return other == w })
	if v.stale != "" {
		w.reply.Fail(v.errStale())
		return
	}
	w.reply.Fail(fault.Errorf(object.ErrTimeout, "%s has not caught up: %d updates are pending", v.config.Name, len(v.meter.arrivals)))
}

func (s *session) sendMarks(ctx context.Context, waiting ...*pendingSync) error {
	if len(waiting) == 0 {
		return nil
	}
	s.lastMark++
	for _, w := range waiting {
		w.mark = s.lastMark
		w.marked = false
	}
	for _, in := range s.readers {
		if err := mark.Send(ctx, in.source, markArgs{in.feed, s.lastMark}); err != nil {
			return in.wrapError(err)
		}
	}
	return nil
}

// settleSyncs also waits for a first policy, so that an answer means that the view is at work.
func (s *session) settleSyncs() {
	v := s.view
	reached := s.lastMark
	for _, in := range s.readers {
		reached = min(reached, in.lastMark)
	}
	v.syncs = slices.DeleteFunc(v.syncs, func(w *pendingSync) bool {
		if !w.marked && w.mark > 0 && w.mark <= reached {
			w.marked = true
			w.until = v.meter.updates
		}
		committed := v.meter.updates - int64(len(v.meter.arrivals))
		done := w.marked && committed >= w.until && v.meter.policy != ""
		if done {
			w.expiry.Stop()
			_ = w.reply.Send(v.status()) // The asker may have gone.
		}
		return done
	})
}
