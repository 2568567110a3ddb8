package store

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/bondkqml/bond/internal/base/fsync"
	"github.com/bondkqml/bond/internal/service/fault"
)

// This file puts a log in front of the file, so that a commit costs one sync of one
// page where bbolt takes two syncs of many. When the log is full, its changes go
// into the file together, and it is written again from its start.
//
// A record starts at a block: a stamp, the length and the checksum of its body, and
// then each change as three fields. The stamp is random, and is replaced in the same
// transaction that takes the log in, which makes all its records void at once.
//
// Once a record is synced, a record with no changes is written after it, and the next
// one takes its place. This end mark costs no sync. A bad record that has a good one
// after it was acknowledged, so the mark tells a damaged last record from a torn one.

// LogName is the log within a store's directory. Closing the store removes it.
const LogName = "bond.log"

const (
	logSize   = 2 << 20
	blockSize = 4096 // blockSize keeps records apart, so that a torn write harms no earlier one.
	stampSize = 16
	stampKey  = "log"
)

type logged struct {
	*file
	logPath string
	log     *os.File
	stamp   []byte // stamp is nil until there is a log.
	end     int

	mu     sync.Mutex
	recent map[place][]byte // recent holds the values that only the log has. A deletion is nil.
}

// OpenLogged is Open for a store whose commits are small and waited for singly.
// Such a store must always be opened this way.
func OpenLogged(dir string, maxSize int) (*Store, error) {
	l := &logged{logPath: filepath.Join(dir, LogName), recent: map[place][]byte{}}
	path := filepath.Join(dir, FileName)
	if _, err := os.Stat(l.logPath); err == nil && isMissing(path) {
		return nil, fault.Errorf(ErrDamaged, "%s is missing, and %s has only its latest part", path, l.logPath)
	}
	var err error
	if l.file, err = openFile(dir, maxSize); err != nil {
		return nil, err
	}
	l.stamp, err = l.file.get(metaBucket, stampKey)
	if err == nil && l.stamp != nil {
		err = l.replay()
	}
	if err != nil {
		_ = l.file.close() // The first error is the one to report.
		return nil, err
	}
	return start(l), nil
}

// create fills the log now, so that no later sync has a size to record.
func (l *logged) create() (err error) {
	if l.log == nil {
		if l.log, err = os.OpenFile(l.logPath, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
			return l.explain(err)
		}
	}
	var block [blockSize]byte
	// Write block by block, because larger writes are cached, and later synced, in larger units.
	for at := int64(0); at < logSize && err == nil; at += blockSize {
		_, err = l.log.WriteAt(block[:], at)
	}
	if err := cmp.Or(err, l.log.Sync()); err != nil {
		return l.explain(err)
	}
	if err := fsync.Directory(filepath.Dir(l.logPath)); err != nil {
		return l.explain(err)
	}
	return l.fold(nil, newStamp(), pastLimit)
}

func newStamp() []byte { return []byte(rand.Text()[:stampSize]) }

// replay drops a torn last record, which nobody was told is safe.
func (l *logged) replay() error {
	path := l.logPath
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) != logSize {
		return fault.Errorf(ErrDamaged, "%s is missing or cut short, and has the latest part of %s", path, l.path)
	}
	if err != nil {
		return l.explain(err)
	}
	next := 0 // This is where the next record must start.
	for at := 0; at < len(data); at += blockSize {
		changes, size := l.decode(data[at:])
		if size == 0 {
			continue
		}
		if at != next {
			return l.damagedAt(next)
		}
		next += size
		if len(changes) > 0 {
			l.noteWritten(changes, next-l.end)
		}
	}
	// A power cut may have lost the end mark.
	if next < len(data) && l.isOneBitOff(data[next:]) {
		return l.damagedAt(next)
	}
	if l.log, err = os.OpenFile(path, os.O_RDWR, 0); err != nil {
		return l.explain(err)
	}
	// A process that was killed may have left its last record in the system's cache only.
	if err := fsync.Data(l.log); err != nil {
		_ = l.log.Close() // The first error is the one to report.
		return l.explain(err)
	}
	l.markEnd()
	return nil
}

func (l *logged) damagedAt(offset int) error {
	return fault.Errorf(ErrDamaged, "%s is damaged at byte %d", l.logPath, offset)
}

func (l *logged) apply(changes []Change) error {
	// While the disk may have a failed fold's stamp, a record with this one would be void.
	if err := l.undoFailedCommit(); err != nil {
		return err
	}
	if l.stamp == nil {
		if err := l.create(); err != nil {
			return err
		}
	}
	record := l.encode(changes)
	fits := l.end+len(record)+blockSize <= logSize
	if !fits || l.isOverLimit() {
		return l.fold(changes, newStamp(), policyFor(changes))
	}
	if err := l.write(record); err != nil {
		// The record may be there all the same. If this fails too, the next write replaces it.
		_ = l.write(l.encode(nil))
		return err
	}
	l.noteWritten(changes, len(record))
	l.markEnd()
	return nil
}

func (l *logged) write(data []byte) error {
	if _, err := l.log.WriteAt(data, int64(l.end)); err != nil {
		return l.explain(err)
	}
	return l.explain(fsync.Data(l.log))
}

// markEnd has no error to return, since the records are safe without the mark.
func (l *logged) markEnd() {
	if l.end < logSize {
		_, _ = l.log.WriteAt(l.encode(nil), int64(l.end))
	}
}

func (l *logged) noteWritten(changes []Change, size int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range changes {
		l.recent[place{c.Bucket, c.Key}] = c.Value
	}
	l.end += size
}

// fold moves the log's changes into the file, and then some more.
func (l *logged) fold(more []Change, stamp []byte, policy limitPolicy) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	changes := []Change{{Bucket: metaBucket, Key: stampKey, Value: stamp}}
	for p, value := range l.recent {
		changes = append(changes, Change{Bucket: p.bucket, Key: p.key, Value: value})
	}
	err := l.commit(append(changes, more...), policy)
	if err == nil {
		l.stamp = stamp
		l.end = 0
		clear(l.recent)
	}
	return err
}

func (l *logged) get(bucket, key string) ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if value, ok := l.recent[place{bucket, key}]; ok {
		return value, nil
	}
	return l.file.get(bucket, key)
}

func (l *logged) keys(bucket, after string, limit int) ([]string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.keysWith(bucket, after, limit, func(yield func(string, []byte) bool) {
		for p, value := range l.recent {
			if p.bucket == bucket && !yield(p.key, value) {
				return
			}
		}
	})
}

// close leaves the log if the file cannot take it in, which loses nothing.
func (l *logged) close() error {
	if l.log == nil {
		return l.file.close()
	}
	err := l.log.Close()
	l.log = nil
	folded := l.fold(nil, nil, withinLimit) == nil
	if folded && err == nil {
		err = os.Remove(l.logPath)
	}
	return cmp.Or(l.file.close(), l.explain(err))
}
