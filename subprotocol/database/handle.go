package database

import (
	"context"
	"runtime/debug"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file takes a message from the object's handler to the database. The handler checks it
// against the schema. Reads then run on goroutines of their own, and so does a change that
// must wait for its client's reads.

// watchInterval is how soon a read stops once nobody wants it.
const watchInterval = 50 * time.Millisecond

// A task is what is left to do for a message once it is checked. It may run outside the handler.
type task[R any] func(context.Context) (R, error)

// An access says whether an operation changes the database.
type access bool

const (
	reads  access = false
	writes access = true
)

// handle binds an operation to a method that checks its message, and returns the task.
func handle[A, R any](op object.Operation[A, R], kind access, check func(*service, context.Context, A) (task[R], error)) object.Option {
	return object.HandleLater(op, func(s *service, ctx context.Context, args A, reply object.Reply[R]) error {
		from := clientOf(ctx)
		run, refusal := check(s, ctx, args)
		if refusal != nil { // It takes its turn like any other answer.
			run = func(context.Context) (none R, _ error) { return none, refusal }
		}
		m := &message[R]{run: run, reply: reply}
		if (kind == writes || refusal != nil) && !s.queue.has(from) {
			m.answer(ctx)
			return nil
		}
		var err error
		if m.queueEntry, err = s.queue.enter(ctx, from, kind == writes, sizeOf(args)); err != nil {
			return err
		}
		m.start(object.Self(ctx), s.queue)
		return nil
	})
}

func sizeOf(args any) int {
	if change, ok := args.(updateArgs); ok {
		return len(change.Where.String()) + len(change.Set.String())
	}
	content, _ := args.(kqml.Value) // Every other operation takes one.
	return len(content.String())
}

// A message is one that has been checked, and is owed an answer.
type message[R any] struct {
	run        task[R]
	reply      object.Reply[R]
	queueEntry *queueEntry
}

func (m *message[R]) answer(ctx context.Context) {
	result, err := m.run(ctx)
	if err != nil {
		m.reply.Fail(err)
		return
	}
	_ = m.reply.Send(result) // It tells the asker of a failure, if the asker is still there.
}

// start must be called by the handler.
func (m *message[R]) start(o *object.Object, q *queue) {
	ctx := o.Context()
	link := m.queueEntry.client.link
	// Keeping a read lets a discard end it. But it would also end an earlier question with the
	// same label, and only Bond is sure to use each label once.
	if !m.queueEntry.writes && link != nil && link.Peer() != "" {
		if kept, err := m.reply.Keep(); err == nil {
			ctx = kept
		}
	}
	exe := o.Executable()
	finish := func() {
		defer q.leave(m.queueEntry)
		defer func() {
			if cause := recover(); cause != nil {
				exe.Logger().Error("a database task panicked", "panic", cause, "stack", string(debug.Stack()))
				m.reply.Fail(fault.Errorf(object.ErrPanic, "%s panicked: %v", o.Name(), cause))
			}
		}()
		m.takeTurn(ctx)
	}
	done, err := exe.DelayClose()
	if err != nil { // The executable is closing, and waits only for handlers.
		finish()
		return
	}
	exe.Go(func(context.Context) {
		defer done()
		finish()
	})
}

// takeTurn waits until the message may run, and answers it unless it is unwanted by then.
func (m *message[R]) takeTurn(ctx context.Context) {
	wanted, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel(nil)
	watching.Go(func() {
		for blocking.Sleep(wanted, watchInterval) == nil {
			if err := m.reply.Unwanted(); err != nil {
				cancel(err)
			}
		}
	})

	select {
	case <-m.queueEntry.ready:
	case <-wanted.Done():
	}
	if err := m.reply.Unwanted(); err != nil {
		cancel(err)
	}
	switch {
	case wanted.Err() != nil:
		m.reply.Fail(context.Cause(wanted))
	case m.queueEntry.writes: // A change that has begun is seen through.
		m.answer(ctx)
	default:
		m.answer(wanted)
	}
}
