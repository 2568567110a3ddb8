package cluster

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
)

const (
	// entryOverhead is about what a key takes beside its name and value.
	entryOverhead = 160

	// allowanceLife is how long a member relies on what it has read of a bucket's size.
	allowanceLife = time.Second
)

// objectsHeadroom leaves room to rewrite the largest record, if the bucket can afford that.
func objectsHeadroom(limit, maxPayload int64) int64 {
	return max(limit/8, min(limit/4, 4*maxPayload))
}

// namesHeadroom is large, because stored objects take more of that bucket when they become active.
func namesHeadroom(limit, _ int64) int64 { return limit / 2 }

// A quota stops stored objects short of a bucket's max_bytes. At that limit, a replicated bucket
// refuses even the writes that destroy an object or take it over.
type quota struct {
	bucket   *bucket
	headroom func(limit, maxPayload int64) int64
	underWay atomic.Int64
	// shortage is nil unless a write has been refused, and no room has been made since.
	shortage atomic.Pointer[shortage]

	// reading is a lock for the fields below, which can be waited for with a deadline.
	reading   chan struct{}
	allowance int64 // This much may be added before the size is read again.
	readAt    time.Time
}

type shortage struct {
	free int64
	err  error
}

func newQuota(b *bucket, headroom func(limit, maxPayload int64) int64) *quota {
	return &quota{bucket: b, headroom: headroom, reading: make(chan struct{}, 1)}
}

// spend calls write, which adds so many bytes to the bucket, unless there is no room for those.
func (q *quota) spend(ctx context.Context, bytes int, write func() error) error {
	if bytes <= 0 {
		if q.problem() != nil {
			defer q.bucket.c.recovery.request() // This may make room.
		}
		return write()
	}
	if err := q.take(ctx, int64(bytes)); err != nil {
		return err
	}
	defer q.underWay.Add(-int64(bytes))
	return write()
}

func (q *quota) take(ctx context.Context, bytes int64) error {
	select {
	case q.reading <- struct{}{}:
		defer func() { <-q.reading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if bytes > q.allowance || time.Since(q.readAt) > allowanceLife {
		underWay := q.underWay.Load()
		free, limit, err := q.measure(ctx)
		if err != nil {
			return err
		}
		if bytes > free-underWay {
			err := fault.Errorf(store.ErrFull, "JetStream is full: the stream %s is near its max_bytes of %d; destroy stored objects, or raise that", q.bucket.name, limit)
			q.shortage.Store(&shortage{free, err})
			q.allowance = 0
			return err
		}
		// Even if every member spends its allowance at once, half of the headroom remains.
		members := int64(max(q.bucket.c.memberList.size(), 1))
		q.allowance = min(free-underWay, q.headroom(limit, q.bucket.c.nats.MaxPayload())/2/members)
		q.readAt = time.Now()
	}
	q.allowance -= bytes
	q.underWay.Add(bytes)
	return nil
}

// measure returns how many bytes stored objects may yet add, and the bucket's max_bytes.
func (q *quota) measure(ctx context.Context) (free, limit int64, err error) {
	info, err := q.bucket.info(ctx)
	if err != nil {
		return 0, 0, err
	}
	limit = info.Config.MaxBytes
	if limit <= 0 {
		limit = math.MaxInt64
	}
	free = limit - q.headroom(limit, q.bucket.c.nats.MaxPayload()) - int64(info.State.Bytes)
	if last := q.shortage.Load(); last != nil && free > max(last.free, 0) {
		q.shortage.CompareAndSwap(last, nil)
	}
	return free, limit, nil
}

// review finds out whether a shortage is over.
func (q *quota) review(ctx context.Context) error {
	if q.problem() == nil {
		return nil
	}
	_, _, err := q.measure(ctx)
	return err
}

func (q *quota) problem() error {
	if last := q.shortage.Load(); last != nil {
		return last.err
	}
	return nil
}
