package slots

import (
	"context"
	"errors"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/kqml"
)

// This file has a slot's life, from its question to its end. In this package, an unexported method
// of a slot is called with the table's mutex held, unless it says otherwise.

// A Mode says how many replies a slot expects.
type Mode uint8

// The modes.
const (
	OneReply Mode = iota
	ManyReplies
	Subscription
)

// Options describe a slot.
type Options struct {
	Mode   Mode
	Target string // This names the receiver in errors.

	// AwaitsReady is for a subscription that the other side confirms at once. That ready is not an
	// event, and a failure in its place is the subscriber's first answer, so it is not renewed.
	AwaitsReady bool

	Renewal Renewal // Only a subscription has one.
}

// A Slot collects the replies to one question, or the events of one subscription. It is safe for
// concurrent use.
type Slot[Q any] struct {
	waiter  Waiter[Q]
	table   *Table[Q]
	options Options

	label   kqml.Value
	ready   bool // The other side has said ready.
	asking  bool // The other side may still send replies.
	group   *Group[Q]
	unwatch func() bool

	queue   []Answer
	queued  int   // This is in bytes.
	end     error // This comes after the queue. It is nil while the slot is open.
	changed blocking.Signal

	failure kqml.Message // This is the reply that end came from, if any.

	callback callback
	renewal  renewalState
}

// NewSlot returns one whose question is yet to be sent. Call List, send it, and then call Sent.
func (t *Table[Q]) NewSlot(options Options) *Slot[Q] {
	s := &Slot[Q]{table: t, options: options}
	s.waiter.slot = s
	s.waiter.target = options.Target
	s.renewal.established = !options.AwaitsReady
	if options.Mode == Subscription {
		s.renewal.ctx, s.renewal.cancel = context.WithCancel(options.Renewal.Context)
	}
	return s
}

// NewUnlisted returns a slot that has ended with err, and a label that no slot will take replies
// for. Closing it still discards the question.
func (t *Table[Q]) NewUnlisted(mode Mode, question Q, err error) (*Slot[Q], kqml.Value) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastID++
	s := &Slot[Q]{table: t, options: Options{Mode: mode}, end: err, asking: true}
	s.waiter.question = question
	s.label = kqml.Word("un" + Label(t.lastID).String())
	s.renewal.established = true
	return s, s.label
}

// List enters the slot in the table, and returns the id for its question's label.
func (s *Slot[Q]) List(from *Source[Q], question Q, timed bool) (id uint64, err error) {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	s.asking = false
	if s.end != nil {
		return 0, s.end
	}
	s.waiter.question = question
	if err := s.table.add(&s.waiter, from, timed); err != nil {
		return 0, err
	}
	s.label = Label(s.waiter.id)
	s.asking = true
	return s.waiter.id, nil
}

// Sent takes the outcome of sending the question with that id, and the question as it is now
// known. It returns err unless the slot has dealt with a failure already.
func (s *Slot[Q]) Sent(id uint64, question Q, err error) error {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	switch {
	case s.waiter.id != id: // It has failed, and been renewed already.
	case err == nil && s.end != nil && !s.asking: // It was closed meanwhile, and that discard may have gone first.
		s.asking = s.options.Mode == Subscription
		s.discard()
	case err == nil:
		s.waiter.question = question
	case s.table.remove(&s.waiter):
		s.asking = false
		return err
	}
	return nil
}

// EndWith has the slot end when ctx does.
func (s *Slot[Q]) EndWith(ctx context.Context) {
	t := s.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.end != nil {
		return
	}
	s.unwatch = context.AfterFunc(ctx, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if s.options.Mode == OneReply && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			s.asking = false // The receiver was told the deadline.
		}
		s.finish(failure.Interrupted(ctx, s.options.Target))
	})
}

// A Group holds open slots that are closed together, such as one object's subscriptions. The zero
// value is ready to use. The table's mutex guards it.
type Group[Q any] struct{ slots map[*Slot[Q]]struct{} }

// Join puts the slot into g until it ends. It reports false if it has ended already.
func (s *Slot[Q]) Join(g *Group[Q]) bool {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	if s.end != nil {
		return false
	}
	if g.slots == nil {
		g.slots = map[*Slot[Q]]struct{}{}
	}
	g.slots[s] = struct{}{}
	s.group = g
	return true
}

// CloseGroup closes each slot of g with err.
func (t *Table[Q]) CloseGroup(g *Group[Q], err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for s := range g.slots {
		s.close(err)
	}
}

// Close ends the slot with err, drops the replies not yet taken and, if more could come, discards
// the question.
func (s *Slot[Q]) Close(err error) {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	s.callback.refused = s.callback.refused || s.end == nil
	s.close(err)
}

func (s *Slot[Q]) close(err error) {
	s.callback.call = nil
	s.finish(err)
	s.discard()
	s.queue = nil
}

// finish ends the slot with err, which comes after the answers that are queued. Those stop
// counting toward the budget, as nobody has to take them.
func (s *Slot[Q]) finish(err error) {
	if s.end != nil {
		return
	}
	s.end = err
	s.table.remove(&s.waiter)
	s.table.config.Memory.Release(s.queued)
	s.discard()
	if s.unwatch != nil {
		s.unwatch()
	}
	if s.renewal.cancel != nil {
		s.renewal.cancel()
	}
	if s.group != nil {
		delete(s.group.slots, s)
	}
	s.changed.Raise()
	s.schedule(s.callLast)
}

// discard tells the other side to send no more.
func (s *Slot[Q]) discard() {
	if !s.asking {
		return
	}
	s.asking = false
	unlistedQuestion := s.options.Mode == OneReply && s.waiter.id == 0
	if !unlistedQuestion {
		s.table.host.Discard(s.waiter.question, s.label, s.options.Mode)
	}
}
