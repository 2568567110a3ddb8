package checkpoint

import (
	"errors"
	"sync"

	"github.com/bondkqml/bond/internal/core/once"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/object"
)

// A saver writes an entry's record without making the object wait. However
// many handlers run during one commit, the next writes only the last state.
type saver struct {
	mu         sync.Mutex
	latest     record        // latest is what the disk will have once the writes are done.
	synced     record        // synced is what the disk has now.
	waiting    []func(error) // waiting are told of the next commit. If there are any, a write is queued.
	writing    []func(error) // writing are told of the commit that is under way.
	written    record        // written is what that commit writes.
	waitingErr error         // waitingErr says why those who are waiting must fail too.
	autosave   autosave
	deleted    chan error // deleted is nil until the object is removed.
	doomed     bool       // doomed says that it is about to be.

	unplaced     map[once.Hash]note // unplaced notes have been flushed, and cannot yet be read from the store.
	writtenNotes []note             // writtenNotes are those in the commit that is under way.
	agendaText   agendaText
	staleWakes   []int64  // staleWakes are to be deleted by the next write.
	delivering   []string // delivering has the folded receivers for which there is a courier.

	// endReservation is nil unless the object is blank and has been granted its name.
	endReservation func()
}

func (e *entry) reset(r record) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.unplaced = nil
	if r.notes != nil {
		for _, n := range *r.notes {
			e.addUnplaced(n)
		}
		r.notes = nil
	}
	e.latest = r
	e.synced = r
	e.written = record{}
	e.agendaText = agendaText{}
	e.waitingErr = nil
	e.autosave.state = saved{}
}

func (e *entry) latestRecord() record {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.latest
}

func (e *entry) isWriting() bool { return len(e.waiting)+len(e.writing) > 0 }

// isSaved reports whether the disk has the state as it is now.
func (e *entry) isSaved() bool {
	err := e.Capture()
	now := e.image.saved
	e.mu.Lock()
	defer e.mu.Unlock()
	if err != nil || e.synced.state != now || e.synced.agenda != e.agenda {
		return false
	}
	nothingQueued := e.latest == e.synced && len(e.waiting) == 0
	nothingNewInCommit := len(e.writing) == 0 || e.written == e.synced
	return nothingQueued && nothingNewInCommit
}

// save stores the state as it is now. The caller has the object to itself.
func (e *entry) save(done func(error)) {
	if err := e.Capture(); err != nil {
		done(err)
		return
	}
	e.Flush(done)
}

func (e *entry) Flush(done func(error)) { e.flushAs(func(*record) {}, done) }

// flushAs stores the last image. It does not block: done is called when the
// record is synced, after those of earlier calls.
func (e *entry) flushAs(amend func(*record), done func(error)) {
	e.mu.Lock()
	if e.waitingErr == nil {
		e.latest.state = e.image.saved
		e.autosave.state = e.image.saved // A timer must not write an older one afterwards.
		e.latest.agenda = e.agenda
		e.flushNotes()
		amend(&e.latest)
	}
	e.capturedNotes = nil
	outcome := e.waitingErr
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
	e.writing = e.waiting
	e.waiting = nil
	e.writtenNotes = nil
	hasChanged := e.latest != e.synced
	if hasChanged {
		e.latest.isBlank = false
	}
	e.written = e.latest
	if hasChanged && (e.doomed || e.deleted != nil) {
		e.waitingErr = fault.Errorf(object.ErrUnknownReceiver, "%s has been removed", e.latest.name)
	}
	if e.waitingErr != nil || !hasChanged {
		return nil
	}
	return e.changes()
}

// endWrite undoes the changes of a durable object that could not be stored: the
// handlers that built on them fail too, and the next one starts from the disk.
// Any other object keeps its state, and may be saved later.
func (e *entry) endWrite(err error) {
	e.mu.Lock()
	before := e.synced
	if before.isBlank && errors.Is(err, object.ErrNameTaken) {
		err = fault.Errorf(object.ErrUnreachable, "%s has been made elsewhere meanwhile: %v", before.name, err)
	}
	switch {
	case e.waitingErr != nil:
		err = e.waitingErr
	case err == nil:
		e.synced = e.written
		if e.store.shared == nil {
			e.placed(e.writtenNotes)
		}
	case e.kind.durable:
		e.latest = e.synced
		e.waitingErr = err
		e.ready.Store(false)
	case len(e.waiting) == 0:
		e.latest = e.synced
	}
	after := e.synced
	callbacks := e.writing
	e.mu.Unlock()
	for _, done := range callbacks {
		done(err)
	}
	e.stored(before, after) // Posts follow the turn's one-way sends.
	e.mu.Lock()
	defer e.mu.Unlock()
	e.writing = nil // If this were cleared sooner, a later reply could overtake these.
}

// awaitWrites returns when those queued so far have ended.
func (e *entry) awaitWrites() {
	e.mu.Lock()
	writing := e.isWriting()
	e.mu.Unlock()
	if writing {
		_ = e.store.db.Write() // This fails only if the store has closed, and so is idle.
	}
}
