package cluster

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/object"
)

// Each member that serves wakes lists every second just before it begins, and serves the wakes of the
// objects that it holds. For any other wake, the members agree on one of them to see that the object
// has a living holder. Sweeps find what is still there later, and so repeat what has failed.

const (
	maxWakesAtOnce = 256

	// lookAhead is how many seconds beyond the present one may have been listed.
	lookAhead = 2

	// writeAllowance is the time that a record gets to follow its wake, if that is due at once.
	writeAllowance = 50 * time.Millisecond

	// orphanAge is how long a wake waits for its record to be created.
	orphanAge = time.Minute

	// holderPatience is how late a wake may be before its living holder is reminded of the object.
	holderPatience = 5 * time.Second

	fullSweepPeriod   = time.Minute
	shortestSweepRest = 250 * time.Millisecond

	noSweep = math.MaxInt64
)

// A waker finds the wakes that are due, and has their objects woken.
type waker struct {
	c      *Cluster
	queue  wakeQueue
	urgent chan struct{} // This asks for a sweep without the usual pause.

	mu   sync.Mutex
	wake func(ctx context.Context, key string, at time.Time) error // This is nil until start.
	// sweepFrom is the first second that the next sweep must cover, or noSweep.
	sweepFrom int64
}

func (k *waker) init(c *Cluster) {
	k.c = c
	k.urgent = make(chan struct{}, 1)
	k.queue.init()
}

func (k *waker) start(wake func(ctx context.Context, key string, at time.Time) error) {
	k.mu.Lock()
	k.wake = wake
	k.mu.Unlock()
	k.c.claims.rounds.Request() // The member's listing says that it serves wakes.
	for _, task := range []func(context.Context){k.listAhead, k.sweepRepeatedly, k.dispatch} {
		k.c.spawn(func() {
			select {
			case <-k.c.listener.accepted: // By then the executable has been set up.
				task(k.c.ctx)
			case <-k.c.ctx.Done():
			}
		})
	}
}

func (k *waker) isStarted() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.wake != nil
}

// sweepLater has the next sweep cover a second, and all that follow.
func (k *waker) sweepLater(second int64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.sweepFrom = min(k.sweepFrom, second)
}

// sweepAll follows a change of members, after which any wake may be this member's to look after.
func (k *waker) sweepAll() {
	k.sweepLater(0)
	blocking.Nudge(k.urgent)
}

// gained follows a take-over. The object's wakes may have been passed over as another's.
func (k *waker) gained(key string) {
	if !k.queue.isServing(key) {
		k.sweepLater(time.Now().Unix() - lookAhead)
		blocking.Nudge(k.urgent)
	}
}

// expect is for a wake that has just been set here, perhaps in a second that has been listed already.
func (k *waker) expect(w wake) {
	now := time.Now()
	if w.second() > now.Unix()+lookAhead || !k.isStarted() {
		return
	}
	if full := k.queue.offer(w, max(w.millis, now.Add(writeAllowance).UnixMilli())); full != nil {
		k.sweepLater(w.second())
	}
}

func (k *waker) listAhead(ctx context.Context) {
	for first := time.Now().Unix(); ctx.Err() == nil; {
		last := time.Now().Unix() + 1
		first = min(first, last) // The clock may have been set back.
		k.search(ctx, first, last)
		first = last + 1
		_ = blocking.Sleep(ctx, min(time.Until(time.Unix(last, 0)), time.Second))
	}
}

// sweepRepeatedly sweeps less and less often while the same old wake stays uncleared.
func (k *waker) sweepRepeatedly(ctx context.Context) {
	fresh := retry.Backoff{First: time.Second, Longest: 8 * time.Second}
	backoff := fresh
	var previous int64
	var lastFull time.Time
	for {
		k.mu.Lock()
		first := k.sweepFrom
		k.sweepFrom = noSweep
		k.mu.Unlock()
		if first != previous || first == noSweep {
			backoff = fresh
		}
		previous = first
		began := time.Now()
		if first == 0 || began.Sub(lastFull) > fullSweepPeriod {
			first = 0
			lastFull = began
		}
		if first != noSweep && k.search(ctx, first, began.Unix()+1) {
			k.queue.disownUnseen(began)
		}
		if blocking.Sleep(ctx, shortestSweepRest) != nil {
			return
		}
		select {
		case <-time.After(backoff.Next()):
		case <-k.urgent:
		case <-ctx.Done():
			return
		}
	}
}

// search queues the wakes of some seconds, as far as they concern this member. If it fails, it leaves
// them to a sweep and reports false.
func (k *waker) search(ctx context.Context, first, last int64) bool {
	if !k.isServing() {
		k.sweepLater(first)
		return false
	}
	wakers := k.c.memberList.wakers()
	found := func(w wake) error {
		switch {
		case k.c.checkpoints.holds(w.key):
			k.queue.own(w)
		case !k.isFirstFor(w.key, wakers):
			k.sweepLater(w.second())
			return nil
		}
		return k.queue.add(ctx, w, w.millis)
	}
	err := wakeSearch{bucket: k.c.checkpoints.bucket, first: first, last: last, found: found}.run(ctx)
	if err != nil && ctx.Err() == nil {
		k.c.log.Debug("cannot list the wakes; will try again", "cause", err)
		k.sweepLater(first)
	}
	return err == nil
}

func (k *waker) isServing() bool {
	_, serving := k.c.lease.current()
	return serving && !k.c.closing.Load()
}

// isFirstFor reports whether this member is the one to find a holder for an object.
func (k *waker) isFirstFor(key string, wakers []listing) bool {
	ranked := rank(key, wakers)
	return len(ranked) == 0 || ranked[0].Run == k.c.run
}

func (k *waker) dispatch(ctx context.Context) {
	var serving sync.WaitGroup
	defer serving.Wait()
	places := make(chan struct{}, maxWakesAtOnce)
	for {
		places <- struct{}{}
		w, err := k.queue.next(ctx)
		if err != nil {
			return
		}
		serving.Go(func() {
			defer func() { <-places }()
			defer k.queue.finish(w)
			isGone, err := k.serve(ctx, w)
			if err != nil && ctx.Err() == nil {
				k.c.log.Debug("an object has not been woken; will try again", "object", w.key, "cause", err)
			}
			if isGone {
				k.queue.disown(w)
			} else {
				k.sweepLater(w.second())
			}
		})
	}
}

// serve has one object woken, here or elsewhere. It reports whether the wake is known to be gone.
func (k *waker) serve(ctx context.Context, w wake) (isGone bool, err error) {
	if !k.isServing() {
		return false, nil
	}
	s := &k.c.checkpoints
	bounded, cancel := context.WithTimeout(ctx, k.c.taskTimeout())
	defer cancel()
	found, err := s.bucket.fetch(bounded, w.bucketKey())
	if err != nil || found.value == nil {
		return err == nil, err
	}
	// A damaged value does no harm, since the key says all that is needed to serve the wake.
	var value wakeValue
	_ = decode(found.value, &value)
	if value.Format > wakeFormat {
		return false, errNewerKey(w.bucketKey(), value.Format, wakeFormat)
	}
	if !s.holds(w.key) {
		err = k.findHolder(bounded, w)
	}
	switch {
	case errors.Is(err, object.ErrSorry):
		return k.clearOrphan(bounded, w, value, found.revision)
	case err != nil:
		k.queue.own(w)
		return false, err
	case !s.holds(w.key):
		return false, nil
	}
	k.queue.own(w)
	return false, k.wake(ctx, w.key, w.time())
}

// findHolder has an object taken over if it needs that. The error is [object.ErrSorry] if it has no record.
func (k *waker) findHolder(ctx context.Context, w wake) error {
	last, err := k.c.checkpoints.holderOf(ctx, w.key)
	if err != nil && !isUnreadable(err) {
		return err
	}
	// A member lets go of its passive objects when it has been out of touch, though their records name it.
	isInHand := last.Run != k.c.run && k.c.memberList.has(last) && time.Since(w.time()) < holderPatience
	if isInHand {
		return nil
	}
	_, err = k.c.revive(ctx, w.key)
	return err
}

// clearOrphan clears a wake that has no record, unless that may yet be created or written again.
func (k *waker) clearOrphan(ctx context.Context, w wake, value wakeValue, revision uint64) (isGone bool, err error) {
	if time.Since(time.Unix(value.Set+1, 0)) < orphanAge {
		return false, nil
	}
	if err := errors.Join(k.c.history.check(ctx), k.c.history.problem()); err != nil {
		return false, err
	}
	_, err = k.c.checkpoints.bucket.writeFor(ctx, w.bucketKey(), nil, revision, briefMarkerLife)
	return err == nil, err
}
