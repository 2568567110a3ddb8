package dispatcher

import (
	"cmp"
	"fmt"
	"time"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/object"
)

// This file runs the node's steps, and lets their effects out in order, each only
// when the state that it came from is on disk. So after a crash, nobody has seen
// anything that the dispatcher has forgotten.

type journal struct {
	db      *store.Store // db is nil if nothing is stored.
	effects []effect
	busy    bool // busy says that someone is committing, or running effects.
	due     bool // due asks for a commit, even of changes that no effect waits for.
	closed  bool

	uncommittedBytes int           // uncommittedBytes is the size of the events that no commit has yet taken.
	committed        chan struct{} // committed is closed when a commit takes them.

	failure error          // failure is why the last commit failed. It is tried again at each tick.
	unsaved []store.Change // unsaved holds the changes of that commit.
}

// An effect is something that a step does outside the node, such as sending a message.
type effect struct {
	do   func()
	fail func(error) // fail tells an asker that the commit has failed. It may be nil.
}

// later has do called once the step so far is on disk.
func (d *Dispatcher) later(do func()) { d.effects = append(d.effects, effect{do: do}) }

// confirm answers when the step so far is safe.
func (d *Dispatcher) confirm(reply object.Reply[struct{}]) {
	send := func() { _ = reply.Send(struct{}{}) } // This fails only if the asker has gone.
	d.effects = append(d.effects, effect{do: send, fail: reply.Fail})
}

// step calls f with the dispatcher locked, unless it has closed.
func (d *Dispatcher) step(f func()) (ran bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return false
	}
	f()
	if !isClosed(d.synced) && d.hasMetOthers() {
		d.letClientsIn()
	}
	d.flush()
	return true
}

// hasMetOthers reports whether the dispatcher knows enough of its network to serve clients.
func (d *Dispatcher) hasMetOthers() bool { return d.untried == 0 && d.found && d.node.Settled() }

// try is step for work from outside, which is refused while it could not be stored.
func (d *Dispatcher) try(f func() error) (err error) {
	ran := d.step(func() {
		err = d.failure
		if err == nil {
			err = f()
		}
	})
	if !ran {
		return errDispatcherClosed
	}
	return err
}

var errDispatcherClosed = fault.Errorf(object.ErrUnreachable, "the dispatcher is closed")

// maxUncommittedBytes bounds how far publishers that do not wait can run ahead of the disk.
const maxUncommittedBytes = 4 << 20

// awaitRoom blocks a publisher's handler, and so its link, while the disk is behind.
func (d *Dispatcher) awaitRoom(size int) error {
	if d.db == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.uncommittedBytes > maxUncommittedBytes {
		// Handlers take turns, so no other is waiting on this channel.
		d.committed = make(chan struct{})
		d.due = true
		committed := d.committed
		d.flush()
		d.mu.Unlock()
		select {
		case <-committed:
		case <-time.After(d.exe.Limits().Wait):
		}
		d.mu.Lock()
		if d.uncommittedBytes > maxUncommittedBytes {
			return fault.Errorf(object.ErrBusy, "the dispatcher's disk is too far behind")
		}
	}
	d.uncommittedBytes += size + dispatch.Overhead
	return nil
}

func (d *Dispatcher) resetUncommitted() {
	d.uncommittedBytes = 0
	if d.committed != nil {
		close(d.committed)
		d.committed = nil
	}
}

// flush runs the effects, or starts the commit that they wait for. It unlocks the
// dispatcher meanwhile.
func (d *Dispatcher) flush() {
	for !d.busy && !d.closed && d.hasWork() {
		d.busy = true
		d.due = false
		if d.node.Changed() || d.failure != nil {
			d.commit()
			return
		}
		effects := d.effects
		d.effects = nil
		d.resetUncommitted()
		d.run(effects)
	}
}

// hasWork reports whether there is a commit to make or an effect to run. After a commit has
// failed, effects wait for the next tick.
func (d *Dispatcher) hasWork() bool { return d.due || len(d.effects) > 0 && d.failure == nil }

// run does the effects with the dispatcher unlocked.
func (d *Dispatcher) run(effects []effect) {
	d.mu.Unlock()
	defer func() {
		d.mu.Lock()
		d.busy = false
	}()
	for _, e := range effects {
		e.do()
	}
}

// commit takes in whatever steps come before the disk is free.
func (d *Dispatcher) commit() {
	var covered int
	// Queue fails only once the store is closed.
	_ = d.db.Queue(func() []store.Change {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.resetUncommitted()
		covered = len(d.effects)
		d.unsaved = append(d.unsaved, d.node.Changes()...)
		return d.unsaved
	}, func(err error) {
		d.mu.Lock()
		defer d.mu.Unlock()
		if err != nil {
			d.fail(err)
			return
		}
		effects := d.effects[:covered]
		d.effects = d.effects[covered:]
		d.unsaved = nil
		d.failure = nil
		d.run(effects)
		d.flush()
	})
}

// fail keeps the effects for when the disk works again.
func (d *Dispatcher) fail(err error) {
	if d.failure == nil {
		d.exe.Logger().Error("the dispatcher cannot store, and refuses everything until it can", "cause", err)
	}
	var refusals []effect
	for i, e := range d.effects {
		d.effects[i].fail = nil
		if e.fail != nil {
			refusals = append(refusals, effect{do: func() { e.fail(err) }})
		}
	}
	d.failure = err
	d.run(refusals)
}

// checkDisk is the health check for a store that is full or failing.
func (d *Dispatcher) checkDisk() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := cmp.Or(d.failure, d.node.CheckSpace(0)); err != nil {
		return fmt.Errorf("the dispatcher accepts no events: %w", err)
	}
	return nil
}

// close drops what is not yet committed, as a crash would: nobody has seen it.
func (d *Dispatcher) close() {
	d.mu.Lock()
	d.closed = true
	d.letClientsIn()
	d.resetUncommitted()
	d.mu.Unlock()
	if d.db == nil {
		return
	}
	if err := d.db.Close(); err != nil {
		d.exe.Logger().Error("the dispatcher cannot close its store", "cause", err)
	}
}
