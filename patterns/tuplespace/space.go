package tuplespace

import (
	"cmp"
	"context"
	"sync"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Limits bound what a space holds. A zero field takes the default given here.
type Limits struct {
	Bytes   int // Bytes bounds the size of all tuples, with their share of the index: 256 MiB.
	Waiters int // Waiters bounds the blocked reads and takes, and watches: 100,000.
	Backlog int // Backlog bounds the bytes of changes that one watch has yet to take: 8 MiB.
}

// A Space holds tuples. Of several that match, it gives the oldest. Its methods are
// safe for concurrent use.
type Space struct {
	limits Limits
	life   context.Context // life ends when the executable closes.

	mu      sync.Mutex
	tuples  index[*entry]
	bytes   int
	waiters index[*waiter]
	watches index[*watch]
	waiting int   // waiting counts the waiters and watches.
	turn    int64 // turn is the number of the latest waiter.
}

// Host makes a space, which is also the object with that name in exe.
func Host(exe *object.Executable, name string, limits Limits) (*Space, error) {
	if min(limits.Bytes, limits.Waiters, limits.Backlog) < 0 {
		return nil, fault.Errorf(object.ErrBadArgument, "the limits of tuplespace %s must not be negative", name)
	}
	s := &Space{
		limits: Limits{
			Bytes:   cmp.Or(limits.Bytes, 256<<20),
			Waiters: cmp.Or(limits.Waiters, 100_000),
			Backlog: cmp.Or(limits.Backlog, 8<<20),
		},
		tuples:  index[*entry]{},
		waiters: index[*waiter]{},
		watches: index[*watch]{},
	}
	kind, err := serviceKind()
	if err != nil {
		return nil, err
	}
	s.mu.Lock() // A message may come before Add has returned.
	defer s.mu.Unlock()
	obj, err := exe.Add(name, kind, &service{s})
	if err != nil {
		return nil, err
	}
	s.life = obj.Context()
	return s, nil
}

// Named returns the space that has the name in exe, or nil.
func Named(exe *object.Executable, name string) *Space {
	if obj := exe.Object(name); obj != nil {
		if s, ok := obj.State().(*service); ok {
			return s.space
		}
	}
	return nil
}

// Put adds a tuple: a kqml.Value that is a list of up to 256 elements, or a struct,
// whose type gives the first word. It never waits. A full space gives [object.ErrLimit].
func (s *Space) Put(tuple any) error {
	return s.Update(func(tx *Tx) error { return tx.Put(tuple) })
}

// Read returns a tuple that matches, and leaves it there. It waits for one for as long
// as ctx lasts.
func (s *Space) Read(ctx context.Context, template kqml.Pattern) (kqml.Value, error) {
	return s.wait(ctx, template, false)
}

// Take is Read that removes the tuple. Those who wait are served in turn. After an
// error, nothing has been taken.
func (s *Space) Take(ctx context.Context, template kqml.Pattern) (kqml.Value, error) {
	return s.wait(ctx, template, true)
}

// TryRead is Read that does not wait.
func (s *Space) TryRead(template kqml.Pattern) (tuple kqml.Value, ok bool) {
	_ = s.Update(func(tx *Tx) error { tuple, ok = tx.Read(template); return nil })
	return tuple, ok
}

// TryTake is Take that does not wait.
func (s *Space) TryTake(template kqml.Pattern) (tuple kqml.Value, ok bool) {
	_ = s.Update(func(tx *Tx) error { tuple, ok = tx.Take(template); return nil })
	return tuple, ok
}

// All returns every tuple that matches, oldest first.
func (s *Space) All(template kqml.Pattern) (tuples []kqml.Value) {
	_ = s.Update(func(tx *Tx) error { tuples = tx.All(template); return nil })
	return tuples
}
