package checkpoint

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bondkqml/bond/internal/core/once"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/object"
)

// This file takes an object's agenda and notes along when it moves from one local store to another.

// maxLuggage leaves room for the states, in a message of the default size.
const maxLuggage = 4 << 20

// A movingNote is a note on its way.
type movingNote struct{ ID, Value []byte }

// pack adds the record's agenda and notes to a moving object.
func (s *Store) pack(p *movingObject, a *agenda) error {
	if a == nil {
		return nil
	}
	// The destination would have to take the source's word for what may be sent with its own rights.
	if a.hasPosts() && s.exe.Guard() != nil {
		return errPostsPending(string(p.Name), a)
	}
	p.Agenda = a.text()
	size := 0
	return s.eachNoteKey(a.Notes+" ", func(keys []string) error {
		for _, key := range keys {
			value, err := s.db.Get(notesBucket, key)
			if err != nil {
				return err
			}
			if value != nil { // Otherwise it has just expired.
				p.Notes = append(p.Notes, movingNote{[]byte(strings.TrimPrefix(key, a.Notes+" ")), value})
				size += len(key) + len(value)
			}
		}
		if size > maxLuggage {
			return fault.Errorf(object.ErrLimit, "%s has too many idempotency keys to move: the limit is %d bytes", p.Name, maxLuggage)
		}
		return nil
	})
}

// unpack gives an arriving object's record its agenda, and returns the changes that go with the record.
func (s *Store) unpack(p movingObject, k *kind, r *record) (changes []store.Change, err error) {
	if p.Agenda == "" {
		return nil, nil
	}
	a, err := parseAgenda(p.Agenda)
	switch {
	case err != nil:
		return nil, err
	case !k.durable:
		return nil, fmt.Errorf("it has alarms, posts or keys, and a %s is not durable here", k.name())
	case a.hasPosts() && s.exe.Guard() != nil:
		return nil, errors.New("it has posts pending, and trust is on")
	case a.size() > 2*maxAgenda:
		return nil, errors.New("it has too many alarms and posts")
	}
	a.Notes = randomName() // The old group may still be on its way out, if the object has been here before.
	a.Wake = 0
	a.setWake(now())
	r.agenda = a

	changes = wakeChanges(r.name, 0, a.Wake)
	for _, n := range p.Notes {
		if _, _, err := decodeNote(n.Value); err != nil || len(n.ID) != len(once.Hash{}) {
			return nil, errors.New("one of its idempotency keys is damaged")
		}
		changes = append(changes, store.Change{Bucket: notesBucket, Key: noteKey(a.Notes, once.Hash(n.ID)), Value: n.Value})
	}
	return changes, nil
}
