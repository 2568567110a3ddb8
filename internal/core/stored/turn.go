package stored

import (
	"cmp"
	"context"
	"sync"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/core/budget"
	"github.com/bondkqml/bond/internal/core/failure"
)

// This file makes each handler of a durable object all or nothing. What the handler says is held
// back until its changes are on disk, and is dropped if they are undone. The object does not wait for
// the disk, so several turns may be waiting while the next one runs.

// A Host is the object whose turns they are.
type Host interface {
	Name() string

	// AnnounceChanges tells subscribers of the properties that have changed.
	AnnounceChanges()

	// Limits returns how many bytes of messages may be held, and the budget that sends are charged to.
	Limits() (bytes int, memory *budget.Budget)

	// AddHeldWork counts a turn that holds sends in, with an n of 1, and out again with -1. The
	// executable does not close under such a turn.
	AddHeldWork(n int)

	// Block is called before ctx waits for the disk. It gives that a deadline, or reports that it
	// may not wait at all.
	Block(ctx context.Context) (_ context.Context, _ context.CancelFunc, mayWait bool)
}

// A turn is the work of one handler, or the part of it up to a commit.
type turn struct {
	messages []Held
	bytes    int
	failure  *failure.Error // This is not nil once the handler has failed.
	settled  bool           // The changes have been captured or undone.
	hasSends bool
}

// Turns holds the turns of one durable object whose state is not yet safe. Set its exported fields
// before it is used. It is safe for concurrent use, but only the object's running job may call Run,
// Settle and Commit.
type Turns struct {
	Keeper Keeper
	Host   Host

	mu        sync.Mutex
	waiting   []*turn // The oldest is first. The last may be open.
	open      *turn   // This is the running handler's, or nil.
	bytes     int     // This counts all held messages.
	sendBytes int     // This counts the one-way sends among them.
	released  blocking.Signal

	// releasing keeps a call from overtaking the sends that another goroutine of the same handler is
	// releasing.
	releasing sync.Mutex
}

// Run runs a handler as one turn. It does not wait for the disk.
func (q *Turns) Run(handler func()) {
	q.begin()
	returned := false
	defer func() {
		if !returned {
			q.Fail(failure.Panic.Errorf("the handler of %s panicked", q.Host.Name()))
		}
		_ = q.Settle() // The held messages learn of an undoing.
		q.Keeper.Flush(q.end())
	}()
	handler()
	returned = true
}

// Fail marks the open turn, if there is one, to be undone.
func (q *Turns) Fail(reason *failure.Error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.open != nil {
		q.open.failure = cmp.Or(q.open.failure, reason)
	}
}

// Settle keeps the changes of the open turn or undoes them, and tells subscribers what is left of
// them. It returns why they were undone, or nil. Only the first call in a turn does anything.
func (q *Turns) Settle() (undone *failure.Error) {
	q.mu.Lock()
	t := q.open
	undone = t.failure
	settled := t.settled
	t.settled = true
	q.mu.Unlock()
	if settled {
		return undone
	}

	if undone == nil {
		if err := q.Keeper.Capture(); err != nil {
			undone = failure.OfHandler(err)
		}
	}
	if undone != nil {
		q.Keeper.Undo()
		q.mu.Lock()
		for i := range t.messages {
			t.messages[i].undone = undone
		}
		q.mu.Unlock()
	}
	q.Host.AnnounceChanges()
	return undone
}

// Commit stores what the running handler has changed so far. If a turn is open, it ends there and
// another begins. The channel tells when the state is safe, or why it is not.
func (q *Turns) Commit() (stored <-chan error, err error) {
	if err := q.Keeper.Capture(); err != nil {
		return nil, failure.Of(err)
	}
	q.Host.AnnounceChanges()
	release := func(error) {}
	if q.Keeper.Durable() {
		release = q.end()
		q.begin()
	}
	done := make(chan error, 1)
	q.Keeper.Flush(func(unstored error) {
		release(unstored)
		done <- unstored
	})
	return done, nil
}

func (q *Turns) begin() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.open = new(turn)
	q.waiting = append(q.waiting, q.open)
}

// end closes the open turn, and returns the function that releases it.
func (q *Turns) end() (release func(unstored error)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := q.open
	q.open = nil
	return func(unstored error) { q.release(t, unstored) }
}

// release lets go of the messages of t, which is the oldest turn.
func (q *Turns) release(t *turn, unstored error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	// More messages may be added while the lock is open.
	for next := 0; next < len(t.messages); {
		batch := t.messages[next:]
		next = len(t.messages)
		q.mu.Unlock()
		for i := range batch {
			batch[i].Release(batch[i].undone, unstored)
		}
		q.mu.Lock()
	}
	for i := range t.messages {
		q.forget(t, &t.messages[i])
	}
	q.waiting[0] = nil
	q.waiting = q.waiting[1:]
	q.released.Raise()
	if t.hasSends {
		q.Host.AddHeldWork(-1)
	}
}
