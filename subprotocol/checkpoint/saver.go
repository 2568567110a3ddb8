package checkpoint

import (
	"sync"

	"github.com/bondkqml/bond/internal/store"
	"github.com/bondkqml/bond/object"
)

// A saver writes an entry's record without making the object wait. However
// many handlers run during one commit, the next writes only the last state.
type saver struct {
	mu      sync.Mutex
	latest  record        // what the disk will have once the writes are done
	synced  record        // what it has
	waiting []func(error) // for the next commit; a write is queued if there are any
	writing []func(error) // for the one under way
	written record        // by that one
	doomed  error         // why those waiting must fail too
	deleted chan error    // not nil once the object is removed
}

func (e *entry) reset(r record) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.latest, e.synced, e.written, e.doomed = r, r, record{}, nil
}

func (e *entry) latestRecord() record {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.latest
}

func (e *entry) isWriting() bool { return len(e.waiting)+len(e.writing) > 0 }

// isSaved reports whether the disk has the state as it is now.
func (e *entry) isSaved() bool {
	now, err := e.kind.encode(e.object.State())
	e.mu.Lock()
	defer e.mu.Unlock()
	return err == nil && e.latest == e.synced && e.synced.state == now && len(e.waiting) == 0 && (len(e.writing) == 0 || e.written == e.synced)
}

func (e *entry) save(done func(error)) { e.saveAs(func(*record) {}, done) }

// saveAs stores the state as it is now, in a record that amend may add to. The
// caller has the object to itself. It does not block: done is called when the
// record is synced, after those of earlier calls.
func (e *entry) saveAs(amend func(*record), done func(error)) {
	now, err := e.kind.encode(e.object.State())
	e.mu.Lock()
	switch {
	case err != nil && e.kind.durable: // the replies before this one are still good
		e.ready.Store(false)
		fallthrough
	case err != nil:
		then := done
		done = func(error) { then(err) }
	case e.doomed == nil:
		e.latest.state = now
		amend(&e.latest)
	}
	outcome := e.doomed
	if e.isWriting() || e.latest != e.synced {
		outcome = nil
		if len(e.waiting) == 0 {
			outcome = e.store.db.Queue(e.beginWrite, e.endWrite)
		}
		if outcome == nil {
			e.waiting = append(e.waiting, done)
			e.mu.Unlock()
			return
		}
	}
	e.mu.Unlock()
	done(outcome)
}

func (e *entry) beginWrite() []store.Change {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.writing, e.waiting, e.written = e.waiting, nil, e.latest
	if e.deleted != nil && e.latest != e.synced {
		e.doomed = object.ErrUnknownReceiver.Errorf("%s has been removed", e.latest.name)
	}
	if e.doomed != nil || e.latest == e.synced {
		return nil
	}
	return []store.Change{e.latest.put()}
}

// endWrite undoes the changes of a durable object that could not be stored: the
// handlers that built on them fail too, and the next one starts from the disk.
// Any other object keeps its state, and may be saved later.
func (e *entry) endWrite(err error) {
	e.mu.Lock()
	switch {
	case e.doomed != nil:
		err = e.doomed
	case err == nil:
		e.synced = e.written
	case e.kind.durable:
		e.latest, e.doomed = e.synced, err
		e.ready.Store(false)
	case len(e.waiting) == 0:
		e.latest = e.synced
	}
	callbacks := e.writing
	e.mu.Unlock()
	for _, done := range callbacks {
		done(err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.writing = nil // only now, or a later reply could overtake these
}

// awaitWrites returns when those queued so far have ended.
func (e *entry) awaitWrites() {
	e.mu.Lock()
	writing := e.isWriting()
	e.mu.Unlock()
	if writing {
		_ = e.store.db.Write() // fails only if the store has closed, and so is idle
	}
}
