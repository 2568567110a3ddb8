package views

import (
	"context"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/background"
	"github.com/bondkqml/bond/object"
)

const maxSyncs = 1024

// A syncing waits for a mark from every source, and then for the updates that came before those.
type syncing struct {
	reply  object.Reply[Status]
	expiry *time.Timer
	mark   int64
	marked bool
	until  int64 // once marked, the count of updates that must be committed
}

func (v *view) sync(ctx context.Context, _ struct{}, reply object.Reply[Status]) error {
	if len(v.syncs) >= maxSyncs {
		return object.ErrBusy.Errorf("too many wait for %s: the limit is %d", v.config.Name, maxSyncs)
	} else if _, err := reply.Keep(); err != nil {
		return err
	}
	w, self := &syncing{reply: reply}, object.Self(ctx)
	patience := v.exe.Limits().Wait / 10 * 9 // so that the asker learns why before it gives up
	w.expiry = time.AfterFunc(patience, func() {
		_ = background.Insist(self.Context(), self, func(context.Context) error { v.giveUp(w); return nil }) // or the view has gone
	})
	v.syncs = append(v.syncs, w)
	v.session.step(ctx, func() error { return v.session.sendMarks(ctx, w) })
	return nil
}

func (v *view) giveUp(w *syncing) {
	v.syncs = slices.DeleteFunc(v.syncs, func(other *syncing) bool { return other == w })
	if v.stale != "" {
		w.reply.Fail(v.errStale())
		return
	}
	w.reply.Fail(object.ErrTimeout.Errorf("%s has not caught up: %d updates are pending", v.config.Name, len(v.meter.arrivals)))
}

func (s *session) sendMarks(ctx context.Context, waiting ...*syncing) error {
	if len(waiting) == 0 {
		return nil
	}
	s.lastMark++
	for _, w := range waiting {
		w.mark, w.marked = s.lastMark, false
	}
	for _, in := range s.inlets {
		if err := mark.Send(ctx, in.source, markArgs{in.feed, s.lastMark}); err != nil {
			return in.blame(err)
		}
	}
	return nil
}

// settleSyncs also waits for a first policy, so that an answer means that the view is at work.
func (s *session) settleSyncs() {
	v, reached := s.view, s.lastMark
	for _, in := range s.inlets {
		reached = min(reached, in.lastMark)
	}
	v.syncs = slices.DeleteFunc(v.syncs, func(w *syncing) bool {
		if !w.marked && w.mark > 0 && w.mark <= reached {
			w.marked, w.until = true, v.meter.updates
		}
		done := w.marked && v.meter.updates-int64(len(v.meter.arrivals)) >= w.until && v.meter.policy != ""
		if done {
			w.expiry.Stop()
			_ = w.reply.Send(v.status()) // the asker may have gone
		}
		return done
	})
}
