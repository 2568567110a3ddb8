package cluster

import (
	"context"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/storage/store"
)

// A wake is a key in the bucket of stored objects: wake.6.b.3.6.3.a.f.0.c.4.250.NAME. First comes its
// second, one hexadecimal digit to a part, then two digits of a hash of the name, and then the
// millisecond. Any span of time is thus a few prefixes, and listing those touches no other wake.

const (
	wakeFormat = 1

	secondDigits = 8
	hashDigits   = 2

	// lastWakeSecond is in the year 2106. Later wakes are stored for then.
	lastWakeSecond = 1<<(4*secondDigits) - 1
)

var _ store.SharedWakes = (*checkpoints)(nil)

// A wake says that an object is to be woken at a time.
type wake struct {
	key    string // key is the object's folded name.
	millis int64  // millis counts from the start of 1970.
}

// A wakeValue is what a wake's key holds.
type wakeValue struct {
	Format int   `kqml:",required"`
	Set    int64 // This is when the wake was set, in seconds from the start of 1970.
}

func wakeAt(key string, at time.Time) wake {
	return wake{key: key, millis: min(max(at.UnixMilli(), 0), lastWakeSecond*1000)}
}

func (w wake) time() time.Time { return time.UnixMilli(w.millis) }
func (w wake) second() int64   { return w.millis / 1000 }

func (w wake) bucketKey() string {
	digits := fmt.Sprintf("%08x%02x", w.second(), byte(crc32.ChecksumIEEE([]byte(w.key))))
	return fmt.Sprintf("wake.%s%d.%s", dotted(digits), w.millis%1000, token(w.key))
}

// parseWake undoes bucketKey.
func parseWake(bucketKey string) (w wake, ok bool) {
	parts := strings.Split(bucketKey, ".")[1:]
	if len(parts) != secondDigits+hashDigits+2 {
		return w, false
	}
	// A part that cannot be read makes the comparison at the end fail.
	second, _ := strconv.ParseInt(strings.Join(parts[:secondDigits], ""), 16, 64)
	millis, _ := strconv.ParseInt(parts[len(parts)-2], 10, 64)
	key, _ := nameOf(parts[len(parts)-1])
	w = wake{key: key, millis: second*1000 + millis}
	return w, w.bucketKey() == bucketKey
}

// A wakeSearch finds the wakes from the first of two seconds to the last.
type wakeSearch struct {
	bucket      *bucket
	first, last int64
	found       func(wake) error
}

func (s wakeSearch) run(ctx context.Context) error { return s.under(ctx, "wake.", 0, secondDigits) }

// under searches a prefix that begins at a second, and has so many digits of the second still to come.
func (s wakeSearch) under(ctx context.Context, prefix string, start int64, digits int) error {
	length := int64(1) << (4 * digits)
	end := start + length - 1
	if end < s.first || start > s.last {
		return nil
	}
	isCovered := start >= s.first && end <= s.last
	if isCovered && digits <= 1 {
		return s.bucket.eachUnder(ctx, prefix, digits+hashDigits, s.report)
	}
	if isCovered {
		// A long span may have a great many, and it costs the server less to find one than to count them.
		var one cell
		err := s.bucket.c.within(ctx, func(ctx context.Context) (err error) {
			one, err = s.bucket.fetch(ctx, prefix+">")
			return err
		})
		if err != nil || one.revision == 0 {
			return err
		}
	}
	for i, digit := range hexDigits {
		if err := s.under(ctx, prefix+string(digit)+".", start+int64(i)*length/16, digits-1); err != nil {
			return err
		}
	}
	return nil
}

func (s wakeSearch) report(keys []string) error {
	for _, key := range keys {
		if w, ok := parseWake(key); ok {
			if err := s.found(w); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *checkpoints) ServeWakes(wake func(ctx context.Context, key string, at time.Time) error) {
	s.c.waker.start(wake)
}

func (s *checkpoints) SetWake(key string, at time.Time) error {
	return s.request(func(ctx context.Context) error { return s.setWake(ctx, wakeAt(key, at)) })
}

// setWake makes one attempt.
func (s *checkpoints) setWake(ctx context.Context, w wake) error {
	key := w.bucketKey()
	value := encode(wakeValue{Format: wakeFormat, Set: time.Now().Unix()})
	growth := len(key) + len(value) + entryOverhead
	if s.c.waker.queue.isServing(w.key) {
		growth = 0 // It replaces the wake that is being served, so alarms go on in a full bucket.
	}
	err := s.c.objectsQuota.spend(ctx, growth, func() error { return s.bucket.overwrite(ctx, key, value) })
	if err == nil {
		s.c.waker.expect(w)
	}
	return err
}

func (s *checkpoints) ClearWake(key string, at time.Time) error {
	w := wakeAt(key, at)
	err := s.request(func(ctx context.Context) error { return s.bucket.overwrite(ctx, w.bucketKey(), nil) })
	if err == nil {
		s.c.waker.queue.disown(w)
	}
	return err
}

func (s *checkpoints) OverdueWakes(before time.Time) int { return s.c.waker.queue.overdue(before) }
