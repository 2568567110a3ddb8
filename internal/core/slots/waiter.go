package slots

import (
	"context"
	"time"

	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/kqml"
)

// An Answer is what a waiter gets: a reply, a failure, or both. It has neither when the result of
// a local call was left in the call itself.
type Answer struct {
	Message kqml.Message
	Content kqml.Value
	Err     error
	Kind    Kind

	IsTraced   bool // The message has a trace context.
	Unanswered bool // The asker has stopped waiting.
}

// A Kind is what a reply's verb means to a slot.
type Kind uint8

// The kinds of reply.
const (
	Other       Kind = iota
	Result           // The verb is tell or reply.
	Ready            // The other side now waits for this one.
	EndOfStream      // The verb is eos.
)

// A Waiter is an entry in the table.
type Waiter[Q any] struct {
	id       uint64
	question Q
	target   string // This names the receiver in errors.
	since    time.Duration
	blocked  context.Context
	listed   bool

	source    *Source[Q]
	delegates []*Source[Q] // A local object has passed the question to these, so they may answer too.

	reply chan Answer // A blocking call has this, with room for the one answer.
	slot  *Slot[Q]    // Anything else has this.

	timed      bool
	expires    time.Duration
	prev, next *Waiter[Q]
}

// ID is the number in the label that a reply must quote.
func (w *Waiter[Q]) ID() uint64 { return w.id }

func (w *Waiter[Q]) mode() Mode {
	if w.slot == nil {
		return OneReply
	}
	return w.slot.options.Mode
}

// BeginCall lists a blocking call, before its question is sent. If it is timed, it fails after
// Config.Wait. End it with AwaitCall or CancelCall, after which the waiter is another call's.
func (t *Table[Q]) BeginCall(ctx context.Context, from *Source[Q], target string, question Q, timed bool) (*Waiter[Q], error) {
	w := t.spare.Get().(*Waiter[Q])
	w.question = question
	w.target = target
	w.blocked = ctx
	t.mu.Lock()
	err := t.add(w, from, timed)
	t.mu.Unlock()
	if err != nil {
		t.recycle(w)
		return nil, err
	}
	return w, nil
}

// AwaitCall blocks until the call is answered or ctx ends.
func (t *Table[Q]) AwaitCall(ctx context.Context, w *Waiter[Q]) Answer {
	defer t.recycle(w)
	if ctx.Done() == nil {
		return <-w.reply
	}
	select {
	case a := <-w.reply:
		return a
	case <-ctx.Done():
	}
	if !t.withdraw(w) {
		return <-w.reply // It was answered meanwhile.
	}
	return Answer{Err: failure.Interrupted(ctx, w.target), Unanswered: true}
}

// CancelCall is for a call whose question could not be sent.
func (t *Table[Q]) CancelCall(w *Waiter[Q]) {
	if !t.withdraw(w) {
		<-w.reply // Its source has failed meanwhile.
	}
	t.recycle(w)
}

func (t *Table[Q]) withdraw(w *Waiter[Q]) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.remove(w)
}

func (t *Table[Q]) recycle(w *Waiter[Q]) {
	*w = Waiter[Q]{reply: w.reply}
	t.spare.Put(w)
}
