package checkpoint

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/storednames"
	"github.com/bondkqml/bond/internal/storage/store"
)

// This file tells the executable's directory which names the store holds.

// flushTimeout bounds how long a destroy or a move waits for the directory to hear of it.
const flushTimeout = 2 * time.Second

// A directoryLink is a store's connection to its executable's directory, if there is one.
type directoryLink struct {
	mu           sync.Mutex
	directory    storednames.Directory
	reservations map[string]*reservation // reservations is keyed by folded name.
}

// A reservation covers a name from before the directory is asked until the object is written.
type reservation struct {
	name    string
	users   int // users counts the calls of Add that are under way.
	granted bool
}

func (r *reservation) state() storednames.Name {
	if r.granted {
		return storednames.Name{Name: r.name, State: storednames.Held}
	}
	return storednames.Name{Name: r.name, State: storednames.Reserving}
}

func (l *directoryLink) current() storednames.Directory {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.directory
}

// changed does not block. If the object has arrived by a move, from is where it was.
func (l *directoryLink) changed(name, from string) {
	if d := l.current(); d != nil {
		d.Changed(name, from)
	}
}

// flush gives the directory a moment to hear of a change, so that the caller can rely on it
// even if this executable stops next.
func (l *directoryLink) flush(ctx context.Context) {
	d := l.current()
	if d == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	d.Flush(ctx)
}

// isShared reports whether other executables share the directory, which then places families' objects.
func (l *directoryLink) isShared() bool {
	placer, ok := l.current().(storednames.Placer)
	return ok && placer.Places()
}

// withReserved calls write once the directory has granted the name.
func (l *directoryLink) withReserved(ctx context.Context, name string, write func() error) error {
	release, err := l.reserve(ctx, name)
	if err != nil {
		return err
	}
	defer release()
	return write()
}

// reserve has the directory grant the name, which counts as held until release is called.
func (l *directoryLink) reserve(ctx context.Context, name string) (release func(), err error) {
	d := l.current()
	if d == nil {
		return func() {}, nil
	}
	r := l.beginReservation(name)
	release = func() {
		l.endReservation(r)
		d.Changed(name, "")
	}
	if err := d.Reserve(ctx, name); err != nil {
		release()
		return nil, err
	}
	l.mu.Lock()
	r.granted = true
	l.mu.Unlock()
	return release, nil
}

func (l *directoryLink) beginReservation(name string) *reservation {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.reservations[fold.Case(name)]
	if r == nil {
		r = &reservation{name: name}
		l.reservations[fold.Case(name)] = r
	}
	r.users++
	return r
}

func (l *directoryLink) endReservation(r *reservation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r.users--
	if r.users == 0 {
		delete(l.reservations, fold.Case(r.name))
	}
}

// reserved returns an Absent name unless there is a reservation.
func (l *directoryLink) reserved(name string) storednames.Name {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r := l.reservations[fold.Case(name)]; r != nil {
		return r.state()
	}
	return storednames.Name{Name: name}
}

func (l *directoryLink) allReserved() (names []storednames.Name) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.reservations {
		names = append(names, r.state())
	}
	return names
}

var _ storednames.Store = storage{}

func (s storage) ReportTo(d storednames.Directory) {
	s.names.mu.Lock()
	defer s.names.mu.Unlock()
	s.names.directory = d
	s.names.reservations = map[string]*reservation{}
}

func (s storage) Lasting() bool { return s.onDisk && s.shared == nil }

func (s storage) Page(cursor string, limit int) (names []storednames.Name, next string, err error) {
	if !s.Lasting() {
		return nil, "", nil
	}
	if cursor == "" {
		names = s.names.allReserved()
	}
	keys, err := s.db.KeysAfter(objectsBucket, cursor, limit)
	if err != nil {
		return nil, "", err
	}
	for _, key := range keys {
		name, err := s.Lookup(key)
		if err != nil {
			return nil, "", err
		}
		if name.State != storednames.Absent {
			names = append(names, name)
		}
	}
	if len(keys) == limit {
		next = keys[limit-1]
	}
	return names, next, nil
}

func (s storage) Lookup(name string) (storednames.Name, error) {
	// The reservation is read first, as it ends only after the record is written. The record is
	// read as it is on disk, since a deletion that is under way may yet fail.
	reserved := s.names.reserved(name)
	data, err := s.db.Get(objectsBucket, fold.Case(name))
	if data == nil {
		return reserved, err
	}
	var r *record
	if err == nil {
		r, err = decodeRecord(name, data)
	}
	switch {
	case errors.Is(err, ErrDamaged):
		return storednames.Name{Name: name, State: storednames.Held}, nil
	case err != nil:
		return reserved, err
	case r.hasMoved():
		return storednames.Name{Name: r.name, State: storednames.Moved, MovedTo: r.movedTo}, nil
	}
	return storednames.Name{Name: r.name, State: storednames.Held}, nil
}

func (s storage) Yielded() (map[string]string, error) {
	keys, err := s.db.Keys(yieldedBucket)
	owners := make(map[string]string, len(keys))
	for _, key := range keys {
		owner, failure := s.db.Get(yieldedBucket, key)
		if failure != nil {
			err = failure
		} else if len(owner) > 0 {
			owners[key] = string(owner)
		}
	}
	return owners, err
}

func (s storage) SetYielded(owners map[string]string) error {
	if !s.Lasting() || len(owners) == 0 {
		return nil
	}
	changes := make([]store.Change, 0, len(owners))
	for key, owner := range owners {
		change := store.Change{Bucket: yieldedBucket, Key: key}
		if owner != "" {
			change.Value = []byte(owner)
		}
		changes = append(changes, change)
	}
	return s.db.Write(changes...)
}
