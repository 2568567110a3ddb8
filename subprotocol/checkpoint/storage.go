package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// storage keeps the methods that only the executable calls out of the API.
type storage struct{ *Store }

func (s storage) Recall(name string) *core.Object {
	r, err := s.readWith(decodeHead, name)
	if r == nil && err == nil {
		return inside.Object(s.recallUnstored(name))
	}
	if errors.Is(err, object.ErrClosed) {
		return nil
	}
	k := s.lost
	if r != nil {
		name = r.name
		k = cmp.Or(s.kinds[fold.Case(r.kind)], s.lost)
	} else if found, _ := s.db.Get(objectsBucket, fold.Case(name)); found == nil {
		k = s.uncertainKind
	}
	e, err := s.newEntry(name, k)
	if err != nil {
		if !errors.Is(err, object.ErrNameTaken) && !errors.Is(err, object.ErrClosed) {
			s.exe.Logger().Error("a stored object cannot serve", "object", name, "error", err)
		}
		return nil
	}
	defer e.disk.Unlock()
	if r != nil && r.hasMoved() {
		inside.Object(e.object).Redirect(r.movedTo)
	}
	return inside.Object(e.object)
}

func (s storage) Kill() { s.db.Kill() }

func (s storage) Close() error {
	var saving sync.WaitGroup
	var first sync.Once
	var firstErr error
	note := func(e *entry, what string, err error) {
		if err != nil {
			first.Do(func() { firstErr = fmt.Errorf("cannot %s %s: %w", what, e.object.Name(), err) })
		}
	}
	hooksEnd := time.Now().Add(closingHooksTimeout)
	for _, e := range s.active.close() {
		isStuck := e.object.Backlog() > 0
		if isStuck || !e.hasState() || inside.Executable(s.exe).IsKilled() {
			continue
		}
		note(e, "passivate", e.endUseAtClose(hooksEnd))
		saving.Add(1)
		e.save(func(err error) {
			defer saving.Done()
			note(e, "save", err)
		})
	}
	saving.Wait()
	return errors.Join(firstErr, s.db.Close())
}

// read returns nil if there is no record.
func (s *Store) read(name string) (*record, error) { return s.readWith(decodeRecord, name) }

func (s *Store) readWith(decode func(name string, data []byte) (*record, error), name string) (*record, error) {
	key := fold.Case(name)
	s.mu.Lock()
	deleted := s.deleting[key] > 0
	s.mu.Unlock()
	if deleted {
		return nil, nil
	}
	data, err := s.db.Get(objectsBucket, key)
	if data == nil || err != nil {
		return nil, err
	}
	return decode(name, data)
}

// delete hides a record at once, and deletes it with the next commit. The agenda is the last that is known.
func (s *Store) delete(name string, a *agenda, done func(error)) {
	key := fold.Case(name)
	count := func(n int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.deleting[key] += n
		if s.deleting[key] == 0 {
			delete(s.deleting, key)
		}
	}
	count(1)
	end := func(err error) {
		count(-1)
		s.names.changed(name, "")
		if err == nil {
			s.noteLostPosts(a)
			blocking.Nudge(s.buried)
		}
		done(err)
	}
	begin := func() []store.Change {
		if s.shared != nil {
			return []store.Change{s.sharedRemoval(key, a)}
		}
		a = nil
		data, _ := s.db.Get(objectsBucket, key) // A damaged record is deleted all the same.
		if r, err := decodeRecord(name, data); err == nil {
			a = r.agenda
		}
		return removal(name, a)
	}
	if err := s.db.Queue(begin, end); err != nil {
		end(err)
	}
}

// noteLostPosts is for an object that [object.Object.Remove] has removed, which cannot be refused.
func (s *Store) noteLostPosts(a *agenda) {
	for _, box := range cmp.Or(a, noAgenda).Outboxes {
		s.exe.Logger().Error("an object has been removed with posts that it had yet to deliver", "receiver", box.Receiver, "posts", len(box.Posts))
		for _, post := range box.Posts {
			m, _ := kqml.ParseMessage(post.Text) // If it cannot be read, the reason will do.
			inside.Executable(s.exe).Monitor().DeadLetter(box.Receiver, m, fault.Errorf(object.ErrClosed, "the post's sender has been removed"))
		}
	}
}
