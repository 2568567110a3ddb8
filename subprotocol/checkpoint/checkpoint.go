// Package checkpoint lets objects outlive their process. A [Store] keeps them
// on disk, activates one when a message comes for it, and passivates those that
// have been idle longest.
//
//	store, err := checkpoint.Open(exe, checkpoint.Config{
//		Dir:   "data",
//		Kinds: []checkpoint.Kind{checkpoint.Of[Counter]{Kind: counterKind, Durable: true}},
//	})
//	_, err = store.Ensure(ctx, "counter", "counter", &Counter{Value: 1})
//
// What is saved of a state is what [kqml.Marshal] writes: its exported fields.
package checkpoint

import (
	"cmp"
	"errors"
	"strings"
	"sync"

	"github.com/bondkqml/bond/internal/store"
	"github.com/bondkqml/bond/object"
)

// The ways in which a store fails. Nothing on disk is changed by any of them.
const (
	ErrFull    = store.ErrFull    // the disk is full, or Config.MaxBytes is reached
	ErrDamaged = store.ErrDamaged // the file or one object's record is damaged
	ErrNewer   = store.ErrNewer   // a newer program wrote the file or the state
	ErrInUse   = store.ErrInUse   // another executable has the directory open

	ErrUnknownKind object.Code = "unknown-kind" // it is not in Config.Kinds
)

// Config describes a store.
type Config struct {
	// Dir holds the data. Without one, objects can be made, copied and moved, but
	// they end with the process and do not speak checkpoint.
	Dir string

	// Shared, if not nil, holds the data in place of Dir, where other executables can take the
	// objects over. It comes from cluster.Cluster.Checkpoints.
	Shared *store.Handle

	// Kinds are those whose objects the store can hold. [Record] is always one.
	Kinds []Kind

	// Accept names the kinds whose objects other executables may move here.
	Accept []string

	// Active is how many objects stay in memory: 10,000 by default. Busy, pinned
	// and watched ones are not passivated, and may exceed it. Without a Dir, it is
	// how many objects there can be.
	Active int

	// MaxBytes, if not 0, bounds the file.
	MaxBytes int
}

// A Store holds the stored objects of one executable. Closing the executable
// saves the active ones and closes the store. Its methods are safe for
// concurrent use, and wait for the disk.
type Store struct {
	exe    *object.Executable
	db     *store.Store
	onDisk bool
	shared store.Shared     // may be nil
	kinds  map[string]*kind // by folded name
	lost   *kind            // stands in for the kind of an object that cannot be read
	unsure *kind            // likewise, where it is not even known that there is one
	active activeSet

	mu       sync.Mutex
	deleting map[string]int // keys whose deletion is yet to be committed
}

// Open gives exe a store. It reads no object until one is asked for.
func Open(exe *object.Executable, config Config) (*Store, error) {
	if config.Active < 0 || config.MaxBytes < 0 {
		return nil, errors.New("a limit cannot be negative")
	}
	s := &Store{exe: exe, onDisk: config.Dir != "" || config.Shared != nil, shared: store.Unwrap(config.Shared), deleting: map[string]int{}}
	s.active.init(cmp.Or(config.Active, 10_000))
	err := s.defineKinds(config)
	if err != nil {
		return nil, err
	}
	switch {
	case s.shared != nil:
		s.db = store.OpenShared(s.shared, objectsBucket)
	case !s.onDisk:
		s.db = store.InMemory()
	default:
		if s.db, err = store.Open(config.Dir, config.MaxBytes); err != nil {
			return nil, err
		}
	}
	if err := exe.SetStorage(storage{s}); err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	if s.shared != nil {
		s.shared.Serve(holder{s})
	} else if s.onDisk || len(config.Accept) > 0 {
		if err := s.hostArrivals(); err != nil {
			return nil, err
		}
	}
	return s, s.resumeMoves()
}

// In returns the store of exe, or nil.
func In(exe *object.Executable) *Store {
	s, _ := exe.Storage().(storage)
	return s.Store
}

func fold(name string) string { return strings.ToLower(name) }
