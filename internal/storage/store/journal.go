package store

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/service/fault"
)

// This file makes it cheap to write to a bucket whose keys are scattered, as hashes are. Each such key
// would cost its commit a page of its own. So a commit's changes to that bucket go into one entry of a
// journal, in the same transaction. When the journal is full, they move into their bucket together,
// where neighbours share pages.

const (
	journalBucket = "journal" // Its keys are numbers in hexadecimal, and its values are lists of changes.

	// journalSize is how many bytes the journal gathers. It is also in memory, and moving it holds up
	// the next commit.
	journalSize = 1 << 20

	// While it cannot be moved, it may grow to journalSlack times that, and another try waits for movePause.
	journalSlack = 4
	movePause    = time.Second
)

type journaled struct {
	*file
	bucket string

	// Only the goroutine that commits uses these.
	entries []string
	next    uint64
	size    int
	moveAt  int // This is the size at which it is moved.
	movedAt time.Time
	moveErr error // This is why the last move failed, if it did.

	mu     sync.RWMutex
	recent map[string][]byte // This holds the values that only the journal has. A deletion is nil.
}

// OpenJournaled is Open for a store in which one bucket gets many scattered writes. Such a store must
// always be opened this way.
func OpenJournaled(dir string, maxSize int, bucket string) (*Store, error) {
	f, err := openFile(dir, maxSize)
	if err != nil {
		return nil, err
	}
	j := &journaled{file: f, bucket: bucket, recent: map[string][]byte{}, moveAt: journalSize}
	if maxSize > 0 { // A small store must not be filled by values that have been replaced.
		j.moveAt = min(journalSize, maxSize/64)
	}
	if err := j.replay(); err != nil {
		_ = f.close() // The first error is the one to report.
		return nil, err
	}
	return start(j), nil
}

func (j *journaled) replay() error {
	keys, err := j.file.keys(journalBucket, "", noLimit)
	if err != nil {
		return err
	}
	for _, key := range keys {
		entry, err := j.file.get(journalBucket, key)
		if err != nil {
			return err
		}
		changes, isWhole := decodeChanges(entry)
		if _, err := fmt.Sscanf(key, "%x", &j.next); err != nil || !isWhole {
			return fault.Errorf(ErrDamaged, "entry %q of the journal in %s is damaged", key, j.path)
		}
		j.noteWritten(key, changes, len(entry))
	}
	return nil
}

func (j *journaled) nextEntry(changes []Change) Change {
	return Change{Bucket: journalBucket, Key: fmt.Sprintf("%016x", j.next), Value: appendChanges(nil, changes)}
}

func (j *journaled) noteWritten(key string, changes []Change, size int) {
	j.entries = append(j.entries, key)
	j.next++
	j.size += size
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, c := range changes {
		j.recent[c.Key] = c.Value
	}
}

func (j *journaled) apply(changes []Change) error {
	policy := policyFor(changes)
	scattered := make([]Change, 0, len(changes)/2)
	changes = slices.DeleteFunc(changes, func(c Change) bool {
		if c.Bucket == j.bucket {
			scattered = append(scattered, Change{Key: c.Key, Value: c.Value})
		}
		return c.Bucket == j.bucket
	})
	if len(scattered) == 0 {
		return j.commit(changes, policy)
	}
	if j.size >= j.moveAt {
		j.tryToMove()
	}
	// A move needs more room than a commit does, so on a full disk the journal grows for a while, and always
	// takes deletions.
	if j.size >= journalSlack*j.moveAt && policy == withinLimit {
		return j.moveErr
	}
	entry := j.nextEntry(scattered)
	if err := j.commit(append(changes, entry), policy); err != nil {
		return err
	}
	j.noteWritten(entry.Key, scattered, len(entry.Value))
	if policy == pastLimit { // A deletion makes room only once it has reached its bucket.
		j.tryToMove()
	}
	return nil
}

func (j *journaled) tryToMove() {
	if j.moveErr == nil || time.Since(j.movedAt) >= movePause {
		j.moveErr = j.move()
		j.movedAt = time.Now()
	}
}

// move empties the journal into its bucket, apart from any changes whose pages are damaged. It may pass the
// store's limit, as it adds no data.
func (j *journaled) move() error {
	keys := slices.AppendSeq(make([]string, 0, len(j.recent)), maps.Keys(j.recent))
	slices.Sort(keys)
	changes := make([]Change, len(keys))
	for i, key := range keys {
		changes[i] = Change{Bucket: j.bucket, Key: key, Value: j.recent[key]}
	}
	stuck, err := j.moveSome(changes)
	if errors.Is(err, ErrFull) {
		// In small commits, each reuses the pages that the one before has freed.
		const few = 16
		stuck, err = j.moveInParts(slices.Chunk(changes, few))
	}
	if err != nil {
		return err
	}

	// If the process dies before this commit, the same values are moved again.
	var ending []Change
	for _, key := range j.entries {
		ending = append(ending, Change{Bucket: journalBucket, Key: key})
	}
	entry := j.nextEntry(stuck)
	if len(stuck) > 0 {
		ending = append(ending, entry)
	}
	if err := j.commit(ending, pastLimit); err != nil {
		return err
	}
	j.entries = nil
	j.size = 0
	if len(stuck) > 0 {
		j.noteWritten(entry.Key, nil, 0)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	clear(j.recent)
	for _, c := range stuck {
		j.recent[c.Key] = c.Value
	}
	return nil
}

// moveSome returns the changes that meet damage. They stay few, as a key whose page cannot be read is not
// written again.
func (j *journaled) moveSome(changes []Change) (stuck []Change, err error) {
	err = j.commit(changes, pastLimit)
	switch {
	case !errors.Is(err, ErrDamaged):
		return nil, err
	case len(changes) <= 1:
		return changes, nil
	}
	half := len(changes) / 2
	return j.moveInParts(slices.Values([][]Change{changes[:half], changes[half:]}))
}

func (j *journaled) moveInParts(parts iter.Seq[[]Change]) (stuck []Change, err error) {
	for part := range parts {
		more, err := j.moveSome(part)
		if err != nil {
			return nil, err
		}
		stuck = append(stuck, more...)
	}
	return stuck, nil
}

func (j *journaled) get(bucket, key string) ([]byte, error) {
	if bucket == j.bucket {
		j.mu.RLock()
		value, found := j.recent[key]
		j.mu.RUnlock()
		if found {
			return slices.Clone(value), nil
		}
	}
	return j.file.get(bucket, key)
}

func (j *journaled) keys(bucket, after string, limit int) ([]string, error) {
	if bucket != j.bucket {
		return j.file.keys(bucket, after, limit)
	}
	j.mu.RLock()
	defer j.mu.RUnlock()
	return j.keysWith(bucket, after, limit, maps.All(j.recent))
}
