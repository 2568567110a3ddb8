package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/bondkqml/bond/internal/store"
	"github.com/bondkqml/bond/object"
)

// storage keeps the methods that only the executable calls out of the API.
type storage struct{ *Store }

func (s storage) Recall(name string) *object.Object {
	r, err := s.read(name)
	if r == nil && (err == nil || errors.Is(err, object.ErrClosed)) {
		return nil
	}
	k := s.lost
	if r != nil {
		name, k = r.name, cmp.Or(s.kinds[fold(r.kind)], s.lost)
	} else if found, _ := s.db.Get(objectsBucket, fold(name)); found == nil {
		k = s.unsure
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
		e.object.Redirect(r.movedTo)
	}
	return e.object
}

func (s storage) Close() error {
	var saving sync.WaitGroup
	var once sync.Once
	var failure error
	for _, e := range s.active.close() {
		if e.object.Backlog() > 0 || !e.Ready() { // its handler is stuck
			continue
		}
		saving.Add(1)
		e.save(func(err error) {
			defer saving.Done()
			if err != nil {
				once.Do(func() { failure = fmt.Errorf("cannot save %s: %w", e.object.Name(), err) })
			}
		})
	}
	saving.Wait()
	return errors.Join(failure, s.db.Close())
}

// read returns nil if there is no record.
func (s *Store) read(name string) (*record, error) {
	key := fold(name)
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
	return decodeRecord(name, data)
}

// delete hides a record at once, and deletes it with the next commit.
func (s *Store) delete(name string, done func(error)) {
	key := fold(name)
	count := func(n int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.deleting[key] += n; s.deleting[key] == 0 {
			delete(s.deleting, key)
		}
	}
	count(1)
	end := func(err error) {
		count(-1)
		done(err)
	}
	if err := s.db.Queue(func() []store.Change { return deletion(name) }, end); err != nil {
		end(err)
	}
}
