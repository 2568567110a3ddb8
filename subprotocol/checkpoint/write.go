package checkpoint

import (
	"maps"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/storage/store"
)

// This file says what one write of an object's record changes, on each kind of store.

// changes is called on the store's goroutine, with mu held, when e.written is to replace e.synced.
func (e *entry) changes() []store.Change {
	s := e.store
	r := &e.written
	e.writtenNotes = slices.AppendSeq(make([]note, 0, len(e.unplaced)), maps.Values(e.unplaced))
	from, to := e.synced.agenda.wake(), r.agenda.wake()
	stale := slices.DeleteFunc(e.staleWakes, func(at int64) bool { return at == to })
	e.staleWakes = nil
	if s.shared != nil {
		return []store.Change{e.sharedChange(from, to, stale)}
	}

	changes := append(make([]store.Change, 0, 1+len(e.writtenNotes)), r.putAs(e.agendaText.of(r.agenda), nil))
	changes = append(changes, wakeChanges(r.name, from, to)...)
	for _, at := range stale {
		changes = append(changes, wakeChanges(r.name, at, 0)...)
	}
	if r.agenda != nil {
		changes = s.appendNoteChanges(changes, r.agenda.Notes, e.writtenNotes)
	}
	return changes
}

// An agendaText keeps the text of the last agenda that was written, as most turns change none.
type agendaText struct {
	agenda *agenda
	text   string
}

// of returns "" for nil.
func (t *agendaText) of(a *agenda) string {
	if a == nil {
		*t = agendaText{}
	} else if a != t.agenda {
		*t = agendaText{a, a.text()}
	}
	return t.text
}

// sharedChange sets a new wake before the record that needs it, and clears old ones only afterwards. A
// wake too many does no harm.
func (e *entry) sharedChange(from, to int64, stale []int64) store.Change {
	s := e.store
	r := e.written
	notes := e.writtenNotes
	change := r.putWithNotes(notes)
	change.First = e.synced.isBlank
	// A stale wake may stand in for one that JetStream has lost, so the true one is set again.
	if to != 0 && (from != to || len(stale) > 0) {
		change.Before = func() error { return s.sharedWakes.SetWake(change.Key, time.UnixMilli(to)) }
	}
	if from != to && from != 0 {
		stale = append(stale, from)
	}
	change.After = func() {
		if len(notes) > 0 {
			e.copyNotesOut(r.agenda.Notes, notes)
		}
		for _, at := range stale {
			_ = s.sharedWakes.ClearWake(change.Key, time.UnixMilli(at)) // If this fails, the wake comes, and is found stale.
		}
	}
	return change
}

// sharedValue returns a record as JetStream should have it, with the notes that are not yet copied out.
// The caller holds mu.
func (e *entry) sharedValue(r record) []byte {
	isWritten := func(n note) bool { return n.version <= r.revision }
	notes := slices.Collect(maps.Values(e.unplaced))
	notes = slices.DeleteFunc(notes, func(n note) bool { return !isWritten(n) })
	return r.putWithNotes(notes).Value
}

// stored follows a write that has succeeded, in place of a record that was as before says.
func (e *entry) stored(before, after record) {
	s := e.store
	if before.isBlank && !after.isBlank {
		e.releaseName()
		s.active.noteStored(e)
	}
	if before.agenda != after.agenda {
		s.overdue.note(after.name, after.agenda)
		s.waker.expect(after.agenda.wake())
		e.sendPosts()
	}
}

// removal returns the changes that delete an object from a local store.
func removal(name string, a *agenda) []store.Change {
	key := fold.Case(name)
	changes := []store.Change{{Bucket: objectsBucket, Key: key}, {Bucket: departuresBucket, Key: key}}
	return slices.Concat(changes, wakeChanges(name, a.wake(), 0), burial(a))
}

// sharedRemoval is removal for JetStream. What it leaves behind after a failure only takes room.
func (s *Store) sharedRemoval(key string, a *agenda) store.Change {
	change := store.Change{Bucket: objectsBucket, Key: key}
	if a != nil {
		change.After = func() {
			if a.Wake != 0 {
				_ = s.sharedWakes.ClearWake(key, time.UnixMilli(a.Wake))
			}
			_ = s.sharedNotes.DeleteNotes(a.Notes)
		}
	}
	return change
}
