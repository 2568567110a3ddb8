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
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/storage/clusterstore"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/object"
)

// The ways in which a store fails. Nothing on disk is changed by any of them.
const (
	ErrFull    = store.ErrFull    // The disk is full, or Config.MaxBytes is reached.
	ErrDamaged = store.ErrDamaged // The file, or one object's record, is damaged.
	ErrNewer   = store.ErrNewer   // A newer program wrote the file or the state.
	ErrInUse   = store.ErrInUse   // Another executable has the directory open.

	ErrUnknownKind object.Code = "unknown-kind" // The kind is not in Config.Kinds.
)

// Config describes a store.
type Config struct {
	// Dir holds the data. Without one, objects can be made, copied and moved, but
	// they end with the process and do not speak checkpoint.
	Dir string

	// InCluster keeps the data in JetStream in place of Dir. When the executable dies or closes,
	// another that has the objects' kinds takes them over. It must have joined a cluster.
	InCluster bool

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

	// KeyLife is how long a durable object remembers an idempotency key, at the least, from its answer.
	// The default is a day.
	KeyLife time.Duration
}

// A Store holds the stored objects of one executable. Closing the executable
// saves the active ones and closes the store. Its methods are safe for
// concurrent use, and wait for the disk.
type Store struct {
	exe           *object.Executable
	db            *store.Store
	onDisk        bool
	shared        store.Shared     // shared is nil unless the objects are kept in a cluster.
	kinds         map[string]*kind // kinds is keyed by folded name.
	lost          *kind            // lost stands in for the kind of an object that cannot be read.
	uncertainKind *kind            // uncertainKind does the same where it is not even known that there is an object.
	active        activeSet
	names         directoryLink

	// These serve the keys, alarms and posts of durable objects.
	keyLife       time.Duration
	waker         waker
	couriers      couriers
	overdue       overdueObjects
	buried        chan struct{}                    // buried is nudged when there are notes to delete.
	notesInMemory *simplelru.LRU[string, struct{}] // notesInMemory has their keys, if there is no data directory.
	sharedNotes   store.SharedNotes
	sharedWakes   store.SharedWakes

	mu       sync.Mutex
	deleting map[string]int // deleting holds the keys whose deletion has yet to be committed.
}

// Open gives exe a store. It reads no object until one is asked for.
func Open(exe *object.Executable, config Config) (*Store, error) {
	if config.Active < 0 || config.MaxBytes < 0 || config.KeyLife < 0 {
		return nil, errors.New("a limit cannot be negative")
	}
	s := &Store{
		exe:      exe,
		onDisk:   config.Dir != "" || config.InCluster,
		deleting: map[string]int{},
	}
	s.prepareAgendas(config)
	if config.InCluster {
		cluster := clusterstore.Of(exe)
		if cluster == nil {
			return nil, errors.New("objects can be kept in JetStream only in a cluster: join one first")
		}
		s.shared = cluster.Objects
		s.sharedNotes, _ = cluster.Objects.(store.SharedNotes)
		s.sharedWakes, _ = cluster.Objects.(store.SharedWakes)
	}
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
		if s.db, err = store.OpenJournaled(config.Dir, config.MaxBytes, notesBucket); err != nil {
			return nil, err
		}
	}
	if err := fault.From(inside.Executable(exe).SetStore(storage{s})); err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	if (storage{s}).Lasting() {
		storage{s}.Recall(exe.Name()) // The executable never asks for its own name, so it is recalled here.
	}
	if s.shared == nil { // A cluster reports on JetStream itself.
		exe.AddHealthCheck(s.db.Failure)
	}
	if s.shared != nil {
		s.shared.Serve(holder{s})
	} else if s.onDisk || len(config.Accept) > 0 {
		if err := s.hostArrivals(); err != nil {
			return nil, err
		}
	}
	s.serveAgendas()
	s.showInStatus()
	return s, s.resumeMoves()
}

func (s *Store) prepareAgendas(config Config) {
	s.keyLife = max(time.Second, cmp.Or(config.KeyLife, 24*time.Hour))
	s.waker.init(s)
	s.couriers.init(s)
	s.overdue.byName = map[string]Overdue{}
	s.buried = make(chan struct{}, 1)
	s.notesInMemory, _ = simplelru.NewLRU[string, struct{}](maxNotesInMemory, nil) // The size is valid.
}

func (s *Store) serveAgendas() {
	if s.shared == nil {
		s.exe.Go(s.waker.run)
		s.exe.Go(s.sweepNotes)
	} else if s.sharedWakes != nil {
		s.sharedWakes.ServeWakes(s.serveSharedWakes)
	}
}

func (s *Store) isStopping() bool { return inside.Executable(s.exe).IsClosing() }

// warn logs at most one line a second.
func (s *Store) warn(message string, args ...any) {
	inside.Executable(s.exe).Monitor().Warn(message, args...)
}

// In returns the store that [Open] has given exe, or nil. It is for a handler that makes or removes
// stored objects.
func In(exe *object.Executable) *Store {
	s, _ := inside.Executable(exe).Store().(storage)
	return s.Store
}
