package pubsub

import (
	"time"

	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/store"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file runs the node's steps, and lets their effects out in order, each only
// when the state that it came from is on disk. So after a crash, nobody has seen
// anything that the dispatcher has forgotten.

type journal struct {
	db      *store.Store // nil if nothing is stored
	effects []effect
	busy    bool // someone is committing, or running effects
	due     bool // commit even changes that no effect waits for
	closed  bool

	intake    int           // bytes of events that no commit has yet taken
	committed chan struct{} // closed when one does

	failure error          // of the last commit; it is tried again at each tick
	unsaved []store.Change // its changes
}

type effect struct {
	do   func()
	fail func(error) // if not nil, tells an asker of a failed commit
}

func (d *dispatcher) later(do func()) { d.effects = append(d.effects, effect{do: do}) }

// confirm answers when the step so far is safe.
func (d *dispatcher) confirm(reply object.Reply[struct{}]) {
	d.effects = append(d.effects, effect{func() { _ = reply.Send(struct{}{}) }, reply.Fail}) // the asker may be gone
}

// step calls f with the dispatcher locked, unless it has closed.
func (d *dispatcher) step(f func()) (ran bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return false
	}
	if f(); !isClosed(d.synced) && d.untried == 0 && d.found && d.node.Settled() {
		d.letClientsIn()
	}
	d.flush()
	return true
}

// try is step for work from outside, which is refused while it could not be stored.
func (d *dispatcher) try(f func() error) (err error) {
	if !d.step(func() {
		if err = d.failure; err == nil {
			err = f()
		}
	}) {
		return errDispatcherClosed
	}
	return err
}

var errDispatcherClosed = object.ErrUnreachable.Errorf("the dispatcher is closed")

// maxIntake bounds how far publishers that do not wait can run ahead of the disk.
const maxIntake = 4 << 20

// awaitRoom blocks a publisher's handler, and so its link, while the disk is behind.
func (d *dispatcher) awaitRoom(events kqml.Value) error {
	if d.db == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.intake > maxIntake {
		d.committed, d.due = make(chan struct{}), true // handlers take turns, so no other waits
		committed := d.committed
		d.flush()
		d.mu.Unlock()
		select {
		case <-committed:
		case <-time.After(d.exe.Limits().Wait):
		}
		if d.mu.Lock(); d.intake > maxIntake {
			return object.ErrBusy.Errorf("the dispatcher's disk is too far behind")
		}
	}
	d.intake += len(events.String()) + dispatch.Overhead
	return nil
}

func (d *dispatcher) resetIntake() {
	if d.intake = 0; d.committed != nil {
		close(d.committed)
		d.committed = nil
	}
}

// flush runs the effects, or starts the commit that they wait for. It unlocks the
// dispatcher meanwhile.
func (d *dispatcher) flush() {
	for !d.busy && !d.closed && (d.due || len(d.effects) > 0 && d.failure == nil) {
		if d.busy, d.due = true, false; d.node.Changed() || d.failure != nil {
			d.commit()
			return
		}
		effects := d.effects
		d.effects = nil
		d.resetIntake()
		d.run(effects)
	}
}

func (d *dispatcher) run(effects []effect) {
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
func (d *dispatcher) commit() {
	var covered int
	_ = d.db.Queue(func() []store.Change { // fails only once closed
		d.mu.Lock()
		defer d.mu.Unlock()
		d.resetIntake()
		covered, d.unsaved = len(d.effects), append(d.unsaved, d.node.Changes()...)
		return d.unsaved
	}, func(err error) {
		d.mu.Lock()
		defer d.mu.Unlock()
		if err != nil {
			d.fail(err)
			return
		}
		effects := d.effects[:covered]
		d.effects, d.unsaved, d.failure = d.effects[covered:], nil, nil
		d.run(effects)
		d.flush()
	})
}

// fail keeps the effects for when the disk works again.
func (d *dispatcher) fail(err error) {
	if d.failure == nil {
		d.exe.Logger().Error("the dispatcher cannot store, and refuses everything until it can", "cause", err)
	}
	var refusals []effect
	for i, e := range d.effects {
		if d.effects[i].fail = nil; e.fail != nil {
			refusals = append(refusals, effect{do: func() { e.fail(err) }})
		}
	}
	d.failure = err
	d.run(refusals)
}

// close drops what is not yet committed, as a crash would: nobody has seen it.
func (d *dispatcher) close() {
	d.mu.Lock()
	d.closed = true
	d.letClientsIn()
	d.resetIntake()
	d.mu.Unlock()
	if d.db == nil {
		return
	}
	if err := d.db.Close(); err != nil {
		d.exe.Logger().Error("the dispatcher cannot close its store", "cause", err)
	}
}
