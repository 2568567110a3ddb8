package store

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"go.etcd.io/bbolt"

	"github.com/bondkqml/bond/internal/base/fsync"
	"github.com/bondkqml/bond/internal/service/fault"
)

// FileName is the store's file within its directory.
const FileName = "bond.db"

// Format is the version of everything in the file. It stands as a decimal
// number, with no checksum, so that any release can read it.
const Format = 1

const (
	metaBucket  = "bond"
	formatKey   = "format"
	draftPrefix = FileName + ".draft-"
)

// lockTimeout lets a process that has just been killed release the file.
const lockTimeout = 500 * time.Millisecond

// Open opens the store in dir, making both if need be. The file may grow to maxSize bytes, or
// without limit if that is 0. Only a deletion can take it further.
func Open(dir string, maxSize int) (*Store, error) {
	f, err := openFile(dir, maxSize)
	if err != nil {
		return nil, err
	}
	return start(f), nil
}

func openFile(dir string, maxSize int) (*file, error) {
	f := &file{path: filepath.Join(dir, FileName), maxSize: maxSize}
	if err := fsync.MkdirAll(dir, 0o700); err != nil {
		return nil, f.explain(err)
	}
	if isMissing(f.path) {
		if err := create(f.path); err != nil {
			return nil, f.explain(err)
		}
	}
	// If bbolt panics while it opens a file for writing, it keeps the lock. So the checks come first.
	if err := f.openBolt(bbolt.Options{ReadOnly: true}); err != nil {
		return nil, err
	}
	if err := cmp.Or(f.guarded(f.check), f.explain(f.db.Close())); err != nil {
		return nil, err
	}
	if err := f.openBolt(bbolt.Options{}); err != nil {
		return nil, err
	}
	if err := f.guarded(f.prepare); err != nil {
		_ = f.db.Close() // The first error is the one to report.
		return nil, err
	}
	removeDrafts(dir)
	return f, nil
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// create gives the file its name only once it is whole. So a crash never leaves an empty one,
// and one that is empty has lost its data.
func create(path string) error {
	draft, err := os.CreateTemp(filepath.Dir(path), draftPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := draft.Close(); err != nil {
		return err
	}
	db, err := bbolt.Open(draft.Name(), 0o600, &bbolt.Options{Logger: newCauseRecorder()})
	if err != nil {
		return err
	}
	if err := cmp.Or(update(db, putFormat), db.Close()); err != nil {
		return err
	}
	// A link does not replace a file that another executable has made meanwhile.
	if os.Link(draft.Name(), path) == nil || !isMissing(path) {
		return nil
	}
	return os.Rename(draft.Name(), path) // The file system has no links.
}

func putFormat(tx *bbolt.Tx) error {
	b, err := tx.CreateBucket([]byte(metaBucket))
	if err != nil {
		return err
	}
	return b.Put([]byte(formatKey), []byte(strconv.Itoa(Format)))
}

// removeDrafts removes what a crash in create has left. One that stays does no harm.
func removeDrafts(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), draftPrefix) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

// openBolt opens and locks the file, which must be there.
func (f *file) openBolt(options bbolt.Options) error {
	var raw *os.File
	options.Timeout = lockTimeout
	options.FreelistType = bbolt.FreelistMapType
	options.NoStatistics = true
	causes := newCauseRecorder()
	options.Logger = causes
	options.OpenFile = func(name string, flag int, perm os.FileMode) (*os.File, error) {
		if info, err := os.Stat(name); err == nil && info.Size() == 0 {
			return nil, damage("it is empty") // bbolt would make a new store of it.
		}
		var err error
		raw, err = os.OpenFile(name, flag&^os.O_CREATE, perm)
		return raw, err
	}
	var db *bbolt.DB
	err := f.guarded(func() (err error) {
		db, err = bbolt.Open(f.path, 0o600, &options)
		err = causes.restore(err)
		if err != nil && isTooShort(f.path, err) {
			return causedError{err, errTooShort}
		}
		return err
	})
	if err != nil {
		if raw != nil {
			_ = raw.Close() // bbolt leaves the file open if it panics.
		}
		return err
	}
	f.db = db
	f.raw = raw
	f.pageSize = db.Info().PageSize
	return nil
}

// isTooShort reports whether bbolt failed to open a file because that lacks its first two pages.
// bbolt has no error value for this. It is what remains when the file is small and the system has
// reported nothing.
func isTooShort(path string, failure error) bool {
	const largestPage = 64 << 10
	if _, fromSystem := errors.AsType[syscall.Errno](failure); fromSystem {
		return false
	}
	info, err := os.Stat(path)
	return err == nil && info.Size() < 2*largestPage
}

// check refuses a file that cannot be used.
func (f *file) check() (err error) {
	if f.synced, err = newestMeta(f.mapping(2)); err != nil {
		return err
	}
	info, err := f.raw.Stat()
	if err != nil {
		return err
	}
	if size := int64(f.synced.pages()) * int64(f.pageSize); info.Size() < size {
		return damagef("it has been cut short, from %d bytes to %d", size, info.Size())
	}
	if f.isBlank() {
		return nil
	}
	return cmp.Or(f.view(f.checkFormat), f.view((*snapshot).audit))
}

// isBlank reports whether the file has had no commit. An older release made the file in place,
// and left it so if it was killed just then.
func (f *file) isBlank() bool { return f.synced.commit() <= 1 }

// prepare makes the file ready for reads and commits.
func (f *file) prepare() error {
	if f.isBlank() {
		if err := update(f.db, putFormat); err != nil {
			return err
		}
	}
	if err := f.publish(); err != nil {
		return err
	}
	// A process that was killed may have left its last commit, or the file's name, unsynced.
	if err := fsync.Data(f.raw); err != nil {
		return err
	}
	return fsync.Directory(filepath.Dir(f.path))
}

func (f *file) checkFormat(s *snapshot) error {
	root, err := s.bucket(metaBucket)
	if err != nil {
		return err
	}
	version, err := s.find(root, []byte(formatKey))
	if err != nil {
		return err
	}
	format, _ := strconv.Atoi(string(version.stored))
	if format > Format {
		return fault.Errorf(ErrNewer, "%s has format %d, from a newer release of Bond; this one reads up to format %d", f.path, format, Format)
	}
	if format < 1 {
		return damage("it has no format version, and may not be Bond's")
	}
	return nil
}
