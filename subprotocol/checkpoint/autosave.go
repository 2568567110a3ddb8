package checkpoint

import "time"

// This file saves the objects of a shared store that are not durable. Another
// executable may take one over at any time, and should find it nearly up to date.

// autosaveDelay leaves the rest of a second for the write.
const autosaveDelay = 250 * time.Millisecond

// An autosave is a state that is waiting to be written. The saver's mutex guards it.
type autosave struct {
	state saved
	due   bool // A timer is running, or its write is under way.
}

// saveSoon follows each handler. It captures the state now, because the object may
// be in another handler for a long time when the write is due.
func (e *entry) saveSoon() {
	if e.Capture() != nil {
		return // The next checkpoint, or Close, reports why it cannot be saved.
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.autosave.state = e.image.saved
	if !e.autosave.due && e.autosave.state != e.latest.state {
		e.autosave.due = true
		time.AfterFunc(autosaveDelay, e.writeAutosave)
	}
}

// writeAutosave goes on until the disk has the last captured state, or the object
// or the store has gone.
func (e *entry) writeAutosave() {
	closed := e.store.active.isClosed()
	e.mu.Lock()
	defer e.mu.Unlock()
	pending := &e.autosave
	gone := closed || e.deleted != nil || e.left.Load() || pending.state == saved{}
	if gone || pending.state == e.synced.state && !e.isWriting() {
		pending.due = false
		return
	}
	// An object that is not ready is being moved, and the move writes its state.
	if e.Ready() && len(e.waiting) == 0 {
		e.latest.state = pending.state
		if e.store.db.Queue(e.beginWrite, e.endWrite) == nil {
			e.waiting = append(e.waiting, func(error) {}) // The next look sees whether it failed.
		}
	}
	time.AfterFunc(autosaveDelay, e.writeAutosave)
}
