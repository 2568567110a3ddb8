package store

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/bondkqml/bond/internal/fsync"
)

// This file puts a log in front of the file, so that a commit costs one sync of one
// page where bbolt takes two syncs of many. When the log is full, its changes go
// into the file together, and it is written again from its start.
//
// A record starts at a block: a stamp, the length and the checksum of its body, and
// then each change as three fields. The stamp is random, and is replaced in the same
// transaction that takes the log in, which makes all its records void at once.

// LogName is the log within a store's directory. Closing the store removes it.
const LogName = "bond.log"

const (
	logSize   = 2 << 20
	blockSize = 4096 // so that a torn write harms no earlier record
	stampSize = 16
	stampKey  = "log"
)

type logged struct {
	*file
	logPath string
	log     *os.File
	stamp   []byte // nil until there is a log
	end     int

	mu     sync.Mutex
	recent map[place][]byte // what only the log has; nil for a deletion
}

// OpenLogged is Open for a store whose commits are small and waited for singly.
// Such a store must always be opened this way.
func OpenLogged(dir string, maxSize int) (*Store, error) {
	f, err := openFile(dir, maxSize)
	if err != nil {
		return nil, err
	}
	l := &logged{file: f, logPath: filepath.Join(dir, LogName), recent: map[place][]byte{}}
	if l.stamp, err = f.get(string(metaBucket), stampKey); err == nil && l.stamp != nil {
		err = l.replay()
	}
	if err != nil {
		_ = f.close() // err says more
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
	for at := int64(0); at < logSize && err == nil; at += blockSize { // larger writes are cached, and later synced, in larger units
		_, err = l.log.WriteAt(block[:], at)
	}
	if err := cmp.Or(err, l.log.Sync()); err != nil {
		return l.explain(err)
	}
	fsync.Directories(filepath.Dir(l.logPath))
	return l.fold(nil, newStamp())
}

func newStamp() []byte { return []byte(rand.Text()[:stampSize]) }

// replay drops a torn last record, which nobody was told is safe.
func (l *logged) replay() error {
	path := l.logPath
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) != logSize {
		return ErrDamaged.Errorf("%s is missing or cut short, and has the latest part of %s", path, l.path)
	} else if err != nil {
		return l.explain(err)
	}
	for at := 0; at < len(data); at += blockSize {
		if changes, size := l.decode(data[at:]); size > 0 && at != l.end {
			return ErrDamaged.Errorf("%s is damaged at byte %d", path, l.end)
		} else if size > 0 {
			l.took(changes, size)
		}
	}
	l.log, err = os.OpenFile(path, os.O_RDWR, 0)
	return l.explain(err)
}

func (l *logged) apply(changes []Change) error {
	if l.stamp == nil {
		if err := l.create(); err != nil {
			return err
		}
	}
	record := l.encode(changes)
	if l.end+len(record) > logSize {
		return l.fold(changes, newStamp())
	}
	err := l.write(record)
	if err == nil {
		l.took(changes, len(record))
	}
	return err
}

func (l *logged) write(data []byte) error {
	if _, err := l.log.WriteAt(data, int64(l.end)); err != nil {
		return l.explain(err)
	}
	return l.explain(fsync.Data(l.log))
}

func (l *logged) took(changes []Change, size int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range changes {
		l.recent[place{c.Bucket, c.Key}] = c.Value
	}
	l.end += size
}

// fold moves the log's changes into the file, and then some more.
func (l *logged) fold(more []Change, stamp []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	changes := []Change{{Bucket: string(metaBucket), Key: stampKey, Value: stamp}}
	for p, value := range l.recent {
		changes = append(changes, Change{Bucket: p.bucket, Key: p.key, Value: value})
	}
	err := l.file.apply(append(changes, more...))
	if err == nil {
		l.stamp, l.end = stamp, 0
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

func (l *logged) keys(bucket string) ([]string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	keys, err := l.file.keys(bucket)
	keys = slices.DeleteFunc(keys, func(key string) bool {
		_, changed := l.recent[place{bucket, key}]
		return changed
	})
	for p, value := range l.recent {
		if p.bucket == bucket && value != nil {
			keys = append(keys, p.key)
		}
	}
	return keys, err
}

// close leaves the log if the file has no room for it, which loses nothing.
func (l *logged) close() error {
	if l.log == nil {
		return l.file.close()
	}
	err := l.log.Close()
	if l.log = nil; l.fold(nil, nil) == nil && err == nil {
		err = os.Remove(l.logPath)
	}
	return cmp.Or(l.file.close(), l.explain(err))
}

const headerSize = stampSize + 8

func blocks(size int) int { return (size + blockSize - 1) / blockSize * blockSize }

// encode writes a field as its length and its bytes, or as the length -1 for nil.
func (l *logged) encode(changes []Change) []byte {
	record := append(make([]byte, 0, blockSize), l.stamp...)[:headerSize]
	for _, c := range changes {
		for _, field := range [...][]byte{[]byte(c.Bucket), []byte(c.Key), c.Value} {
			length := int64(len(field))
			if field == nil {
				length = -1
			}
			record = append(binary.AppendVarint(record, length), field...)
		}
	}
	body := record[headerSize:]
	binary.BigEndian.PutUint32(record[stampSize:], uint32(len(body)))
	binary.BigEndian.PutUint32(record[stampSize+4:], checksum(l.stamp, body))
	return append(record, make([]byte, blocks(len(record))-len(record))...)
}

// decode returns a size of 0 unless data starts with a whole record.
func (l *logged) decode(data []byte) (changes []Change, size int) {
	length := int64(binary.BigEndian.Uint32(data[stampSize:]))
	if !bytes.HasPrefix(data, l.stamp) || length > int64(len(data)-headerSize) {
		return nil, 0
	}
	body := data[headerSize:][:length]
	if checksum(l.stamp, body) != binary.BigEndian.Uint32(data[stampSize+4:]) {
		return nil, 0
	}
	for len(body) > 0 {
		var fields [3][]byte
		for i := range fields {
			length, n := binary.Varint(body)
			if n <= 0 || length > int64(len(body)-n) {
				return nil, 0
			} else if body = body[n:]; length >= 0 {
				fields[i], body = body[:length:length], body[length:]
			}
		}
		changes = append(changes, Change{Bucket: string(fields[0]), Key: string(fields[1]), Value: fields[2]})
	}
	return changes, blocks(headerSize + int(length))
}
