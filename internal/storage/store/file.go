package store

import (
	"cmp"
	"iter"
	"os"
	"slices"
	"sync"
	"unsafe"

	"go.etcd.io/bbolt"

	"github.com/bondkqml/bond/internal/service/fault"
)

// A file is a store in one bbolt file. bbolt writes it, and a [snapshot] reads it.
type file struct {
	path    string
	maxSize int
	used    int  // used is the bytes in use after the last commit. Only the goroutine that commits touches it.
	failed  bool // failed says that a commit has failed and is not yet undone. It belongs to the same goroutine.

	// Readers hold mu while they read. Only the goroutine that commits changes these fields.
	mu        sync.RWMutex
	db        *bbolt.DB
	raw       *os.File // raw is the file that db has open.
	pageSize  int
	synced    meta  // synced is the meta of the last commit that succeeded. bbolt shows a commit before it is synced.
	reopenErr error // reopenErr says why db is closed, if it could not be opened again.
}

// mapping returns the start of the file as bbolt has mapped it, which is outside Go's heap.
// It is good during a transaction, or between the commits of the goroutine that makes them.
func (f *file) mapping(pages uint64) []byte {
	start := (*byte)(unsafe.Add(nil, f.db.Info().Data))
	return unsafe.Slice(start, int(pages)*f.pageSize)
}

func (f *file) snapshot() (*snapshot, error) {
	return newSnapshot(f.mapping(f.synced.pages()), f.pageSize, f.synced)
}

// publish lets readers see the last commit. It waits for those who read the one before, as the
// next commit may reuse its pages.
func (f *file) publish() error {
	newest, err := newestMeta(f.mapping(2))
	if err != nil {
		return err
	}
	f.mu.Lock()
	f.synced = newest
	f.mu.Unlock()
	s, err := f.snapshot()
	if err == nil {
		f.used = s.used()
	}
	return err
}

func (f *file) view(read func(*snapshot) error) error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if f.reopenErr != nil {
		return f.reopenErr
	}
	return f.guarded(func() error {
		// The transaction only keeps bbolt from moving its mapping.
		return f.db.View(func(*bbolt.Tx) error {
			s, err := f.snapshot()
			if err != nil {
				return err
			}
			return read(s)
		})
	})
}

func (f *file) get(bucket, key string) (value []byte, err error) {
	err = f.view(func(s *snapshot) error {
		root, err := s.bucket(bucket)
		if err != nil {
			return err
		}
		found, err := s.find(root, []byte(key))
		if err != nil || found.key == nil {
			return err
		}
		value = []byte{}
		sound, ok := verified(found.key, found.stored)
		if !ok {
			return fault.Errorf(ErrDamaged, "the record of %s in %s is damaged: its checksum does not match", key, f.path)
		}
		value = append(value, sound...)
		return nil
	})
	return value, err
}

// keys lists a damaged record too, and get then reports the damage. It checks only small
// records, so as not to read the whole file.
func (f *file) keys(bucket, after string, limit int) (keys []string, err error) {
	collect := func(leaf page) (more bool, err error) {
		if last := leaf.count() - 1; last >= 0 && len(leaf.value(last)) <= f.pageSize {
			if err := leaf.checkLastKey(); err != nil {
				return false, err
			}
		}
		for i := max(leaf.firstAfter([]byte(after))-1, 0); i < leaf.count() && len(keys) < limit; i++ {
			key := leaf.key(i)
			if stored := leaf.value(i); len(stored) <= f.pageSize {
				key, _ = originalKey(key, stored)
			}
			if string(key) > after {
				keys = append(keys, string(key))
			}
		}
		return len(keys) < limit, nil
	}
	err = f.view(func(s *snapshot) error {
		root, err := s.bucket(bucket)
		if err != nil || root == nil {
			return err
		}
		_, err = s.eachLeaf(root, []byte(after), 0, collect)
		return err
	})
	return keys, err
}

// keysWith is keys as they would be after some changes to the bucket. A nil value is a deletion.
func (f *file) keysWith(bucket, after string, limit int, changes iter.Seq2[string, []byte]) ([]string, error) {
	var added []string
	deleted := map[string]bool{}
	for key, value := range changes {
		switch {
		case key <= after:
		case value == nil:
			deleted[key] = true
		default:
			added = append(added, key)
		}
	}
	keys, err := f.keys(bucket, after, min(limit, noLimit-len(deleted))+len(deleted))
	keys = append(slices.DeleteFunc(keys, func(key string) bool { return deleted[key] }), added...)
	slices.Sort(keys)
	keys = slices.Compact(keys)
	return keys[:min(limit, len(keys))], err
}

func (f *file) close() error {
	undoErr := f.undoFailedCommit()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failed = false // A second call must not open the file again.
	return cmp.Or(undoErr, f.explain(f.db.Close()))
}
