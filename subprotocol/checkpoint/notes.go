package checkpoint

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/once"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/object"
)

// This file keeps the notes that make a durable object's keyed calls, and the posts that it is sent,
// take effect once. There may be millions, so they lie beside the record and not in it.
//
// A local store writes them in the record's commit. JetStream writes only one key at a time, so there a
// note is first written inside the record, and then copied out.

const (
	// maxUncopied bounds the notes in a record, while they cannot be copied out.
	maxUncopied = 4096

	// maxNotesInMemory is how many a store without a data directory keeps. The oldest gives way.
	maxNotesInMemory = 100_000

	sweepPage = 1024
)

// A note is a [once.Note] in its stored form.
type note struct {
	id      once.Hash
	version uint64 // This is the revision of the record that it was written with.
	value   []byte
}

// encodeNote writes the stage, the hash of the content, the post's number and the time of expiry as
// unsigned varints, and then the answer. The time is 0 for never.
func encodeNote(n once.Note, expires int64) []byte {
	value := make([]byte, 0, 40+len(n.Answer))
	value = append(value, byte(n.Stage))
	value = append(value, n.Content[:]...)
	value = binary.AppendUvarint(value, n.Number)
	value = binary.AppendUvarint(value, uint64(expires))
	return append(value, n.Answer...)
}

func decodeNote(value []byte) (n once.Note, expires int64, err error) {
	d := decoder{rest: value}
	n.Stage = once.Stage(d.bytes(1)[0])
	n.Content = once.Hash(d.bytes(len(n.Content)))
	n.Number = d.number()
	expires = int64(d.number())
	n.Answer = string(d.rest)
	if d.endedTooSoon || n.Stage < once.Freed || n.Stage > once.Answered {
		return once.Note{}, 0, fault.Errorf(ErrDamaged, "what is stored for this idempotency key is damaged")
	}
	return n, expires, nil
}

func noteName(id once.Hash) string { return hex.EncodeToString(id[:]) }

// noteKey is the key on a local store.
func noteKey(group string, id once.Hash) string { return group + " " + string(id[:]) }

// A ledger is an entry as package once sees it.
type ledger struct{ *entry }

func (e *entry) Ledger() once.Ledger { return ledger{e} }

func (l ledger) KeyLife() time.Duration {
	if !l.store.onDisk {
		return 0
	}
	return l.store.keyLife
}

// SetNote lets the latest of a stream's posts be remembered for ever, as a repeat may come at any time.
func (l ledger) SetNote(id once.Hash, n once.Note) {
	if l.agenda == nil {
		l.edit() // This names the group.
	}
	var expires int64
	if n.Number == 0 {
		expires = now() + l.store.keyLife.Milliseconds()
	}
	l.draftNotes = append(l.draftNotes, note{id: id, value: encodeNote(n, expires)})
}

func (l ledger) Note(ctx context.Context, id once.Hash) (once.Note, error) {
	value, err := l.noteInMemory(id)
	if value == nil && err == nil && l.agenda != nil {
		value, err = l.store.readNote(ctx, l.agenda.Notes, id)
	}
	if value == nil || err != nil {
		return once.Note{}, err
	}
	n, _, err := decodeNote(value)
	return n, err
}

// noteInMemory returns nil unless the note has yet to reach its place.
func (e *entry) noteInMemory(id once.Hash) ([]byte, error) {
	for _, notes := range [][]note{e.draftNotes, e.capturedNotes} {
		for _, n := range slices.Backward(notes) {
			if n.id == id {
				return n.value, nil
			}
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if n, found := e.unplaced[id]; found {
		return n.value, nil
	}
	if e.store.shared != nil && len(e.unplaced) >= maxUncopied {
		e.latest.revision++ // This has the turn written, and the copying tried again.
		return nil, fault.Errorf(object.ErrBusy, "%s has too many keys on their way to JetStream: the limit is %d", e.latest.name, maxUncopied)
	}
	return nil, nil
}

func (s *Store) readNote(ctx context.Context, group string, id once.Hash) ([]byte, error) {
	if s.shared == nil {
		return s.db.Get(notesBucket, noteKey(group, id))
	}
	core.HandOver(ctx)
	return s.sharedNotes.Note(group, noteName(id))
}

// flushNotes is part of [entry.flushAs]. The caller holds mu.
func (e *entry) flushNotes() {
	if len(e.capturedNotes) == 0 {
		return
	}
	e.latest.revision++
	for _, n := range e.capturedNotes {
		n.version = e.latest.revision
		e.addUnplaced(n)
	}
}

func (e *entry) addUnplaced(n note) {
	if e.unplaced == nil {
		e.unplaced = map[once.Hash]note{}
	}
	e.unplaced[n.id] = n
}

// placed forgets notes that can now be read from their place, unless they have been replaced meanwhile.
// The caller holds mu.
func (e *entry) placed(notes []note) {
	for _, n := range notes {
		if e.unplaced[n.id].version == n.version {
			delete(e.unplaced, n.id)
		}
	}
}

// appendNoteChanges writes notes to a local store. Only the store's goroutine calls it.
func (s *Store) appendNoteChanges(changes []store.Change, group string, notes []note) []store.Change {
	for _, n := range notes {
		key := noteKey(group, n.id)
		changes = append(changes, store.Change{Bucket: notesBucket, Key: key, Value: n.value})
		if s.onDisk {
			continue
		}
		if !s.notesInMemory.Contains(key) && s.notesInMemory.Len() == maxNotesInMemory {
			oldest, _, _ := s.notesInMemory.RemoveOldest()
			changes = append(changes, store.Change{Bucket: notesBucket, Key: oldest})
		}
		s.notesInMemory.Add(key, struct{}{})
	}
	return changes
}

// copyNotesOut follows the write of a record to JetStream. A note that fails stays in the record.
func (e *entry) copyNotesOut(group string, notes []note) {
	var copying errgroup.Group
	copying.SetLimit(64)
	for _, n := range notes {
		copying.Go(func() error {
			var life time.Duration
			if _, expires, _ := decodeNote(n.value); expires != 0 {
				life = max(time.Second, time.Until(time.UnixMilli(expires)))
			}
			if err := e.store.sharedNotes.PutNote(group, noteName(n.id), n.version, n.value, life); err != nil {
				return err
			}
			e.mu.Lock()
			defer e.mu.Unlock()
			e.placed([]note{n})
			return nil
		})
	}
	if err := copying.Wait(); err != nil {
		e.store.warn("idempotency keys stay in their object's record", "object", e.object.Name(), "error", err)
	}
}

// eachNoteKey calls f with the keys of a local store's notes that have the prefix, a page at a time.
func (s *Store) eachNoteKey(prefix string, f func(keys []string) error) error {
	for after := prefix; ; {
		page, err := s.db.KeysAfter(notesBucket, after, sweepPage)
		keys := slices.DeleteFunc(page, func(key string) bool { return !strings.HasPrefix(key, prefix) })
		if err != nil || len(keys) == 0 {
			return err
		}
		after = keys[len(keys)-1]
		if err := f(keys); err != nil {
			return err
		}
	}
}
