package cluster

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/object"
)

// Notes are in the bucket of stored objects, so that they are backed up and lost together with the
// records. Their keys have dots, which the key of a record never has.

const (
	noteFormat = 1

	// noteDigits is the number of parts by which a group's keys can be split.
	noteDigits = 3
)

var _ store.SharedNotes = (*checkpoints)(nil)

// Groups and keys are hashed, since they may be long, and their case matters.
func notePrefix(group string) string {
	sum := sha256.Sum256([]byte(group))
	return fmt.Sprintf("note.%x.", sum[:16])
}

func noteKey(group, key string) string {
	sum := sha256.Sum256([]byte(key))
	text := fmt.Sprintf("%x", sum[:20])
	return notePrefix(group) + dotted(text[:noteDigits]) + text[noteDigits:]
}

// dotted puts a dot after each digit.
func dotted(digits string) string {
	text := make([]byte, 0, 2*len(digits))
	for _, digit := range []byte(digits) {
		text = append(text, digit, '.')
	}
	return string(text)
}

// A noteHeader is the first line of a note. The store's own bytes follow.
type noteHeader struct {
	Format   int `kqml:",required"`
	Version  uint64
	Checksum string
}

func noteChecksum(key string, version uint64, value []byte) string {
	sum := crc32.ChecksumIEEE(fmt.Appendf(nil, "%s %d\n", key, version))
	return fmt.Sprintf("%08x", crc32.Update(sum, crc32.IEEETable, value))
}

func encodeNote(key string, version uint64, value []byte) []byte {
	header := noteHeader{Format: noteFormat, Version: version, Checksum: noteChecksum(key, version, value)}
	return slices.Concat(encode(header), []byte("\n"), value)
}

// parseNote undoes encodeNote. Its error is [store.ErrDamaged] or [store.ErrNewer].
func parseNote(key string, note []byte) (version uint64, value []byte, err error) {
	line, value, _ := bytes.Cut(note, []byte("\n"))
	var header noteHeader
	err = decode(line, &header)
	if header.Format > noteFormat {
		return 0, nil, errNewerKey(key, header.Format, noteFormat)
	}
	if err != nil || header.Checksum != noteChecksum(key, header.Version, value) {
		return 0, nil, fault.Errorf(store.ErrDamaged, "the key %.100s in JetStream is damaged", key)
	}
	return header.Version, value, nil
}

func errNewerKey(key string, found, known int) error {
	return fault.Errorf(store.ErrNewer, "the key %.100s in JetStream has format %d, and this program knows only %d", key, found, known)
}

// request repeats an attempt for up to the task timeout.
func (s *checkpoints) request(attempt func(context.Context) error) error {
	// Without this check, closing would wait for each request in turn.
	if _, serving := s.c.lease.current(); !serving && !s.c.nats.IsConnected() {
		return s.c.errUnreachable()
	}
	return s.c.within(s.c.ctx, func(ctx context.Context) error { return s.c.retry(ctx, attempt) })
}

func (s *checkpoints) Note(group, key string) (value []byte, err error) {
	key = noteKey(group, key)
	var found cell
	err = s.request(func(ctx context.Context) (err error) {
		found, err = s.readCurrent(ctx, key)
		if err != nil {
			return err
		}
		return s.c.history.checkIfReconnected(ctx)
	})
	if err != nil {
		return nil, err
	}
	// To take a lost note for one that was never written would let a call take effect twice.
	if loss := s.c.history.problemWith(found); loss != nil {
		return nil, fault.Errorf(ErrDataLost, "what %.80s remembers of earlier calls may be lost or out of date: %v", group, loss)
	}
	if found.value == nil {
		return nil, nil
	}
	_, value, err = parseNote(key, found.value)
	return value, err
}

// readCurrent is a read that no deposed leader has answered. Where there can be one, it proves that by
// a write to another key, which the server takes only if this key still has the revision.
func (s *checkpoints) readCurrent(ctx context.Context, key string) (cell, error) {
	b := s.bucket
	found, err := b.read(ctx, key)
	if err != nil || b.replicas.Load() <= 1 {
		return found, err
	}
	proof := b.message("proof."+s.c.run, nil, briefMarkerLife)
	proof.Header.Set(jetstream.ExpectedLastSubjSeqSubjHeader, b.prefix+key)
	written, err := s.c.publishIf(ctx, proof, found.revision)
	b.observe(written, err)
	return found, err
}

func (s *checkpoints) PutNote(group, key string, version uint64, value []byte, life time.Duration) error {
	key = noteKey(group, key)
	note := encodeNote(key, version, value)
	if err := s.c.fits("a note", len(note), object.ErrLimit); err != nil {
		return err
	}
	if life != 0 {
		life = max(life, 0).Truncate(time.Second) + time.Second // The server counts whole seconds.
	}
	// Most notes are new, so the first attempt saves the read.
	guessing := s.c.objectsQuota.problem() == nil
	return s.request(func(ctx context.Context) (err error) {
		var found cell
		if !guessing {
			found, err = s.bucket.read(ctx, key)
			if err != nil {
				return err
			}
		}
		guessing = false
		growth := len(key) + len(note) + entryOverhead
		if found.value != nil {
			stored, _, err := parseNote(key, found.value)
			if err != nil || stored >= version {
				return err
			}
			growth = len(note) - len(found.value)
		}
		return s.c.objectsQuota.spend(ctx, growth, func() error {
			_, err := s.bucket.writeFor(ctx, key, note, found.revision, life)
			s.c.history.hasWritten.Store(true)
			return err
		})
	})
}

func (s *checkpoints) DeleteNotes(group string) error {
	erase := func(ctx context.Context, key string) error {
		return s.c.retry(ctx, func(ctx context.Context) error {
			return s.c.objectsQuota.spend(ctx, 0, func() error { return s.bucket.overwrite(ctx, key, nil) })
		})
	}
	return s.bucket.eachUnder(s.c.ctx, notePrefix(group), noteDigits, func(keys []string) error {
		return inParallel(s.c.ctx, keys, s.c.taskTimeout(), erase)
	})
}
