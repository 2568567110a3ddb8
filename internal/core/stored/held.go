package stored

import (
	"context"
	"slices"

	"github.com/bondkqml/bond/internal/core/budget"
	"github.com/bondkqml/bond/internal/core/failure"
)

// This file holds back a durable object's messages, within limits, and keeps its calls from
// overtaking them.

// A Receiver is where a one-way send is going.
type Receiver interface {
	// Is reports whether both lead to the same object or agent.
	Is(other Receiver) bool
}

// A Held message waits for the outcome of its turn.
type Held struct {
	// Release sends the message, or does what is due if it may not be sent. It must not block, as it
	// may run on the store's only goroutine. Undone is why the turn was undone, and unstored why the
	// disk refused it.
	Release func(undone *failure.Error, unstored error)

	Size int
	To   Receiver // This is set only for a one-way send.

	undone *failure.Error
}

func (m *Held) isFor(to Receiver) bool { return m.To != nil && m.To.Is(to) }

// Hold has m released once the state that the object has now is stored. It reports false, and does
// nothing, if that is so already.
func (q *Turns) Hold(m Held) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		return false
	}
	t := q.waiting[len(q.waiting)-1]
	t.messages = append(t.messages, m)
	t.bytes += m.Size
	q.bytes += m.Size
	if m.To == nil {
		return true
	}
	q.sendBytes += m.Size
	_, memory := q.Host.Limits()
	memory.Force(m.Size)
	if !t.hasSends {
		t.hasSends = true
		q.Host.AddHeldWork(1)
	}
	return true
}

// forget takes a message that has been released out of the counts.
func (q *Turns) forget(t *turn, m *Held) {
	t.bytes -= m.Size
	q.bytes -= m.Size
	if m.To != nil {
		q.sendBytes -= m.Size
		_, memory := q.Host.Limits()
		memory.Release(m.Size)
	}
}

func (q *Turns) heldBytes() (replies, sends int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.bytes - q.sendBytes, q.sendBytes
}

// CheckRoomForReply bounds the replies that wait for the disk.
func (q *Turns) CheckRoomForReply() error {
	replies, _ := q.heldBytes()
	if limit, _ := q.Host.Limits(); replies >= limit {
		return failure.Busy.Errorf("%s is busy: the limit for replies that wait for the disk is %d bytes", q.Host.Name(), limit)
	}
	return nil
}

// AwaitRoomForSend waits while too much is waiting for the disk.
func (q *Turns) AwaitRoomForSend(ctx context.Context) error {
	limit, memory := q.Host.Limits()
	turnIsFull := false
	err := q.await(ctx, func() bool {
		turnIsFull = q.open != nil && q.open.bytes >= limit
		return turnIsFull || q.bytes < limit
	})
	_, sends := q.heldBytes()
	switch {
	case err != nil:
		return err
	case turnIsFull:
		return failure.Limit.Errorf("one turn of a durable object may hold %d bytes of messages; call Commit to let them go", limit)
	case memory.Spent() && sends > budget.Allowance:
		return failure.NoMemory(memory.Limit())
	}
	return nil
}

// AwaitEarlierSends returns once what earlier turns have sent to a receiver has left. That must wait
// for the disk, which may still refuse it.
func (q *Turns) AwaitEarlierSends(ctx context.Context, to Receiver) error {
	var last *turn
	looked := false
	return q.await(ctx, func() bool {
		if !looked {
			looked = true
			last = q.lastEndedWithSendsTo(to)
		}
		return last == nil || !slices.Contains(q.waiting, last)
	})
}

// lastEndedWithSendsTo returns nil if there is no such turn. The lock is held.
func (q *Turns) lastEndedWithSendsTo(to Receiver) *turn {
	if q.sendBytes == 0 {
		return nil
	}
	isForIt := func(m Held) bool { return m.isFor(to) }
	for _, t := range slices.Backward(q.waiting) {
		if t != q.open && t.hasSends && slices.ContainsFunc(t.messages, isForIt) {
			return t
		}
	}
	return nil
}

// ReleaseEarly sends what the open turn holds for one receiver.
func (q *Turns) ReleaseEarly(to Receiver) {
	q.releasing.Lock()
	defer q.releasing.Unlock()
	for _, m := range q.takeSendsTo(to) {
		m.Release(m.undone, nil)
	}
}

func (q *Turns) takeSendsTo(to Receiver) (taken []Held) {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := q.open
	if t == nil || !t.hasSends {
		return nil
	}
	t.messages = slices.DeleteFunc(t.messages, func(m Held) bool {
		if !m.isFor(to) {
			return false
		}
		taken = append(taken, m)
		q.forget(t, &m)
		return true
	})
	return taken
}

// await blocks until done holds. It calls done under the lock, at first and after each turn that is
// released.
func (q *Turns) await(ctx context.Context, done func() bool) error {
	released := q.nextRelease(done)
	if released == nil {
		return nil
	}
	ctx, cancel, mayWait := q.Host.Block(ctx)
	if !mayWait {
		return failure.Busy.Errorf("earlier messages are still waiting for the disk")
	}
	defer cancel()
	for released != nil {
		if ctx.Err() != nil {
			return failure.Interrupted(ctx, "earlier messages that wait for the disk")
		}
		select {
		case <-released:
		case <-ctx.Done():
		}
		released = q.nextRelease(done)
	}
	return nil
}

// nextRelease returns nil if done holds, and otherwise a channel that tells of the next release.
func (q *Turns) nextRelease(done func() bool) <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if done() {
		return nil
	}
	return q.released.Next()
}
