package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/storage/store"
)

// This file deletes the notes of a local store that are no longer needed: those that have expired, and
// those of objects that have been destroyed or have moved away.

// firstSweep keeps the sweep out of the way of a start.
const firstSweep = time.Minute

// burial has the notes of an agenda, which may be nil, deleted in the background.
func burial(a *agenda) []store.Change {
	if a == nil {
		return nil
	}
	return []store.Change{{Bucket: buriedBucket, Key: a.Notes, Value: []byte{}}}
}

func (s *Store) sweepNotes(ctx context.Context) {
	expiry := time.NewTimer(min(firstSweep, s.keyLife))
	defer expiry.Stop()
	for err := s.deleteBuried(ctx); ctx.Err() == nil; {
		if err != nil {
			s.warn("cannot delete old idempotency keys", "error", err)
		}
		select {
		case <-s.buried:
			err = s.deleteBuried(ctx)
		case <-expiry.C:
			err = errors.Join(s.deleteBuried(ctx), s.deleteExpired(ctx))
			expiry.Reset(s.keyLife / 4)
		case <-ctx.Done():
		}
	}
}

func (s *Store) deleteBuried(ctx context.Context) error {
	for {
		groups, err := s.db.KeysAfter(buriedBucket, "", sweepPage)
		if err != nil || len(groups) == 0 {
			return err
		}
		var changes []store.Change
		for _, group := range groups {
			err := s.eachNoteKey(group+" ", func(keys []string) error {
				changes = append(changes, noteDeletions(keys)...)
				if len(changes) < sweepPage {
					return nil
				}
				defer func() { changes = nil }()
				return cmp.Or(ctx.Err(), s.db.Write(changes...))
			})
			if err != nil {
				return err
			}
			changes = append(changes, store.Change{Bucket: buriedBucket, Key: group})
		}
		if err := cmp.Or(ctx.Err(), s.db.Write(changes...)); err != nil {
			return err
		}
	}
}

// deleteExpired is what ends a key's life. Until then a note counts, so nothing writes it again meanwhile.
func (s *Store) deleteExpired(ctx context.Context) error {
	isKept := func(key string) bool {
		value, _ := s.db.Get(notesBucket, key) // One that cannot be read is kept.
		_, expires, _ := decodeNote(value)
		return expires == 0 || expires > now()
	}
	return s.eachNoteKey("", func(keys []string) error {
		expired := slices.DeleteFunc(keys, isKept)
		if len(expired) == 0 {
			return ctx.Err()
		}
		return cmp.Or(ctx.Err(), s.db.Write(noteDeletions(expired)...))
	})
}

func noteDeletions(keys []string) (changes []store.Change) {
	for _, key := range keys {
		changes = append(changes, store.Change{Bucket: notesBucket, Key: key})
	}
	return changes
}
