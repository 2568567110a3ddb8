package store

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/bondkqml/bond/internal/fsync"
)

// FileName is the store's file within its directory.
const FileName = "bond.db"

// Format is the version of everything in the file. It stands as a decimal
// number, with no checksum, so that any release can read it.
const Format = 1

var metaBucket, formatKey = []byte("bond"), []byte("format")

// lockPatience lets a process that has just been killed release the file.
const lockPatience = 500 * time.Millisecond

type file struct {
	db      *bbolt.DB
	path    string
	maxSize int
}

// Open opens the store in dir, making both if need be. The file may grow to
// maxSize bytes, or without limit if that is 0.
func Open(dir string, maxSize int) (*Store, error) {
	f, err := openFile(dir, maxSize)
	if err != nil {
		return nil, err
	}
	return start(f), nil
}

func openFile(dir string, maxSize int) (*file, error) {
	f := &file{path: filepath.Join(dir, FileName), maxSize: maxSize}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, f.explain(err)
	}
	var raw *os.File
	err := f.guarded(func() (err error) {
		f.db, err = bbolt.Open(f.path, 0o600, &bbolt.Options{
			Timeout: lockPatience, FreelistType: bbolt.FreelistMapType, MaxSize: maxSize, NoStatistics: true,
			OpenFile: func(name string, flag int, perm os.FileMode) (_ *os.File, err error) {
				raw, err = os.OpenFile(name, flag, perm)
				return raw, err
			},
		})
		if err != nil {
			return err
		}
		return f.checkFormat(dir)
	})
	switch {
	case err == nil:
		return f, nil
	case f.db != nil:
		_ = f.db.Close() // err says more
	case raw != nil:
		_ = raw.Close() // bbolt leaves it open if it panics
	}
	return nil, err
}

func (f *file) checkFormat(dir string) error {
	var empty bool
	err := f.db.View(func(tx *bbolt.Tx) error {
		if info, err := os.Stat(f.path); err == nil && info.Size() < tx.Size() {
			return ErrDamaged.Errorf("%s is damaged: it has been cut short, from %d bytes to %d", f.path, tx.Size(), info.Size())
		}
		first, _ := tx.Cursor().First()
		if empty = first == nil; empty {
			return nil
		}
		var format int
		if meta := tx.Bucket(metaBucket); meta != nil {
			format, _ = strconv.Atoi(string(meta.Get(formatKey)))
		}
		if format > Format {
			return ErrNewer.Errorf("%s has format %d, from a newer release of Bond; this one reads up to format %d", f.path, format, Format)
		} else if format < 1 {
			return ErrDamaged.Errorf("%s is damaged, or is not Bond's: it has no format version", f.path)
		}
		return nil
	})
	if err != nil || !empty {
		return err
	}
	defer fsync.Directories(dir, filepath.Dir(dir))
	return f.db.Update(func(tx *bbolt.Tx) error {
		meta, err := tx.CreateBucket(metaBucket)
		if err != nil {
			return err
		}
		return meta.Put(formatKey, []byte(strconv.Itoa(Format)))
	})
}

// guarded runs a use of bbolt, which meets a damaged page with a panic or a
// memory fault.
func (f *file) guarded(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = ErrDamaged.Errorf("%s is damaged: %v", f.path, cause)
		}
	}()
	return f.explain(use())
}

func (f *file) explain(err error) error {
	is := func(causes ...error) bool {
		// bbolt wraps some causes with %s
		return slices.ContainsFunc(causes, func(c error) bool { return errors.Is(err, c) || strings.HasSuffix(err.Error(), c.Error()) })
	}
	switch {
	case err == nil || errors.Is(err, ErrDamaged) || errors.Is(err, ErrNewer):
		return err
	case is(bolterrors.ErrMaxSizeReached):
		return ErrFull.Errorf("the store is full, and nothing was written: the limit for %s is %d bytes", f.path, f.maxSize)
	case is(syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG):
		return ErrFull.Errorf("the disk is full, and nothing was written to %s: %v", f.path, err)
	case is(bolterrors.ErrTimeout):
		return ErrInUse.Errorf("the directory %s is in use by another executable", filepath.Dir(f.path))
	case is(bolterrors.ErrDatabaseNotOpen):
		return errClosed
	case is(bolterrors.ErrInvalid, bolterrors.ErrChecksum, bolterrors.ErrVersionMismatch), strings.Contains(err.Error(), "file size too small"):
		return ErrDamaged.Errorf("%s is damaged, or is not a store: %v", f.path, err)
	}
	return ErrDisk.Errorf("cannot use %s: %v", f.path, err)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum covers the key too, so that a value in the wrong place is noticed.
func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

func (f *file) get(bucket, key string) (value []byte, err error) {
	err = f.view(bucket, func(b *bbolt.Bucket) error {
		stored := b.Get([]byte(key))
		if stored == nil {
			return nil
		}
		value = []byte{}
		end := len(stored) - crc32.Size
		if end < 0 || binary.BigEndian.Uint32(stored[end:]) != checksum([]byte(key), stored[:end]) {
			return ErrDamaged.Errorf("the record of %s in %s is damaged: its checksum does not match", key, f.path)
		}
		value = append(value, stored[:end]...)
		return nil
	})
	return value, err
}

func (f *file) keys(bucket string) (keys []string, err error) {
	err = f.view(bucket, func(b *bbolt.Bucket) error {
		return b.ForEach(func(key, _ []byte) error {
			keys = append(keys, string(key))
			return nil
		})
	})
	return keys, err
}

func (f *file) view(bucket string, read func(*bbolt.Bucket) error) error {
	return f.guarded(func() error {
		return f.db.View(func(tx *bbolt.Tx) error {
			if b := tx.Bucket([]byte(bucket)); b != nil {
				return read(b)
			}
			return nil
		})
	})
}

func (f *file) apply(changes []Change) error {
	// bbolt splits pages only at commit, so many keys out of order cost a square.
	slices.SortStableFunc(changes, func(a, b Change) int { return strings.Compare(a.Key, b.Key) })
	return f.guarded(func() error {
		return f.db.Update(func(tx *bbolt.Tx) error {
			for _, c := range changes {
				b, err := tx.CreateBucketIfNotExists([]byte(c.Bucket))
				switch key := []byte(c.Key); {
				case err != nil:
				case c.Value == nil:
					err = b.Delete(key)
				default:
					err = b.Put(key, binary.BigEndian.AppendUint32(slices.Clip(c.Value), checksum(key, c.Value)))
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func (f *file) close() error { return f.explain(f.db.Close()) }
