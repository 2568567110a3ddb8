package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/clusterstore"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// An executable has one lease, a key that the server lets expire, and all its claims name that. So
// renewing costs the same however many there are. The executable stops serving when four fifths
// of a lease have passed since it last asked for a renewal that it got. The rest is for the
// difference between the servers' clocks.

const renewalsPerLease = 6

// A holder is one lease of an executable. Once that has ended it never holds anything again.
type holder struct {
	Executable kqml.Symbol
	Run        string
	Term       uint64 // Term is the revision that began the lease. It is 0 in that revision itself.
}

func (c *conn) member(h holder) clusterstore.Member {
	return clusterstore.Member{
		Executable:  h.Executable,
		Incarnation: fmt.Sprint(h.Run, "-", h.Term),
		URL:         c.urlOf(string(h.Executable)),
	}
}

// holder returns the holder that a cell of the bucket of leases names. It is zero if the lease has
// ended.
func (l cell) holder() (h holder) {
	if l.value != nil && decode(l.value, &h) == nil {
		h.Term = cmp.Or(h.Term, l.revision)
	}
	return h
}

type lease struct {
	c        *Cluster
	bucket   *bucket
	revision uint64 // This belongs to the goroutine that renews the lease.
	// duration is that of a lease. It may change if the bucket is made anew.
	duration atomic.Int64

	mu      sync.Mutex
	holder  holder    // This is zero between two leases.
	renewed time.Time // renewed is when the member last asked for a renewal that it got.
	until   time.Time
	// backAt is when JetStream last answered after this member had been out of touch.
	backAt     time.Time
	reconnects uint64 // This is how many there had been by then.
	// serving says that all of the executable's names are claimed under this lease.
	serving bool
}

func (l *lease) life() time.Duration   { return time.Duration(l.duration.Load()) }
func (l *lease) period() time.Duration { return l.life() / renewalsPerLease }

// open makes the bucket of leases with that life, unless it exists.
func (l *lease) open(ctx context.Context, life time.Duration) (err error) {
	l.bucket, err = l.c.openBucket(ctx, "leases", life)
	if err != nil {
		return err
	}
	l.c.leaseReplicas = l.bucket.stream.CachedInfo().Config.Replicas
	return l.c.retry(ctx, l.allowForOutage)
}

func (l *lease) setLife(life time.Duration) error {
	if life < shortestLease {
		return fault.Errorf(object.ErrFailed, "the bucket %s lets its keys live for %v; leases need %v or more", l.c.streamName("leases"), life, shortestLease)
	}
	l.duration.Store(int64(life))
	return nil
}

// problem is a health check.
func (l *lease) problem() error {
	if _, serving := l.current(); serving {
		return nil
	}
	return errors.New("its lease in the cluster has lapsed, so it serves nothing by name")
}

// current returns the holder, and whether it may serve.
func (l *lease) current() (holder, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.holder, l.serving && time.Now().Before(l.until)
}

func (l *lease) extend(h holder, asked time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holder = h
	l.renewed = asked
	l.until = asked.Add(l.life() * 4 / 5)
	if l.serving {
		l.c.tenant.HoldNames(l.until)
	}
}

// serve says that everything has been claimed in h's name.
func (l *lease) serve(h holder) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.holder == h && !l.serving {
		l.serving = true
		l.c.tenant.HoldNames(l.until)
		l.c.listener.change(func() { l.c.listener.leased = true })
	}
}

func (l *lease) stopServing() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holder = holder{}
	l.serving = false
	l.c.tenant.HoldNames(time.Time{})
	l.c.listener.change(func() { l.c.listener.leased = false })
}

// acquire waits out the lease of a run that has died, and fails if that is still renewed.
func (l *lease) acquire(ctx context.Context) error {
	self := holder{Executable: kqml.Symbol(l.c.exe.Name()), Run: l.c.run}
	waitingFor := uint64(0)
	ctx, cancel := context.WithTimeout(ctx, l.life()+joinTimeout)
	defer cancel()
	return l.c.retry(ctx, func(ctx context.Context) error {
		if err := l.allowForOutage(ctx); err != nil {
			return err
		}
		found, err := l.bucket.read(ctx, l.key())
		if err != nil {
			return err
		}
		other := found.holder()
		if other != (holder{}) && other.Run != self.Run {
			if waitingFor == 0 {
				l.c.log.Info("an executable of this name still has a lease; waiting to see it end", "lease", l.life())
			} else if found.revision > waitingFor {
				return fault.Errorf(object.ErrNameTaken, "an executable named %s is already in the cluster: choose another --name", other.Executable)
			}
			waitingFor = found.revision
			return errAgain
		}
		asked := time.Now()
		if l.revision, err = l.bucket.write(ctx, l.key(), encode(self), found.revision); err == nil {
			l.extend(holder{Executable: self.Executable, Run: self.Run, Term: l.revision}, asked)
		}
		return err
	})
}

func (l *lease) key() string { return token(l.c.exe.Name()) }

var errEnded = fault.Errorf(object.ErrUnreachable, "the lease has ended")

// rewrite renews h's lease, or with a nil value ends it.
func (l *lease) rewrite(ctx context.Context, h holder, value []byte) error {
	return l.c.retry(ctx, func(ctx context.Context) error {
		if err := l.allowForOutage(ctx); err != nil {
			return err
		}
		asked := time.Now()
		revision, err := l.bucket.write(ctx, l.key(), value, l.revision)
		if err == nil && value != nil {
			l.revision = revision
			l.extend(h, asked)
		}
		if !errors.Is(err, errConflict) {
			return err
		}
		found, err := l.bucket.read(ctx, l.key())
		if err != nil {
			return err
		}
		wentBack := found.revision != 0 && found.revision < l.revision
		vanished := found.revision == 0 && l.sinceRenewal() < l.life()*4/5
		if wentBack || vanished { // The bucket has been restored or emptied.
			if err := l.beginGrace(ctx); err != nil {
				return err
			}
			l.c.claims.startOver()
			l.c.rechecks.request()
		}
		if found.holder() != h {
			return errEnded
		}
		l.revision = found.revision // If it is higher, an earlier attempt came through after all.
		return errConflict
	})
}

// keep renews the lease, and takes a new one if it has ended. It also does so at each recheck,
// since the lease may have been lost with its bucket.
func (l *lease) keep(ctx context.Context) {
	recheck := l.c.rechecks.watch()
	lapsed := false
	for pause := l.period(); ; {
		select {
		case <-time.After(pause):
		case <-recheck:
		case <-ctx.Done():
			return
		}
		h, _ := l.current()
		round, cancel := context.WithTimeout(ctx, max(l.period(), attemptTimeout))
		err := l.rewrite(round, h, encode(h))
		cancel()
		l.mu.Lock()
		expired := time.Now().After(l.until)
		l.mu.Unlock()
		pause = l.period()
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			lapsed = false
		case errors.Is(err, errEnded):
			l.replace(ctx)
			lapsed = false
		case expired && !lapsed:
			l.c.log.Error("the lease cannot be renewed; nothing is served by name until it is", "cause", err)
			// Breaking the links makes shadows look for their objects again.
			l.c.links.failAll(errors.New("this executable's lease has lapsed"))
			lapsed = true
			fallthrough
		default:
			pause /= 10
		}
	}
}

// confirm fails with errEnded unless the bucket has h's lease. After a loss, whatever was written
// in the name of a lease that is gone would look abandoned.
func (l *lease) confirm(ctx context.Context, h holder) error {
	found, err := l.bucket.read(ctx, l.key())
	if err == nil && (h == holder{} || found.holder() != h) {
		return errEnded
	}
	return err
}

func (l *lease) replace(ctx context.Context) {
	l.c.log.Warn("the lease has ended; joining the cluster again")
	l.stopServing()
	l.c.links.failAll(errEnded)
	for {
		err := l.acquire(ctx)
		if err == nil {
			l.c.claims.startOver() // In a new bucket, the new lease may have the old one's term.
			l.c.rechecks.request()
			return
		}
		if blocking.Sleep(ctx, l.period()) != nil {
			return
		}
		l.c.log.Error("not in the cluster; will keep trying", "cause", err)
	}
}

// alive reports whether h's lease lasts, or h is being given time to take a new one. It says no
// only when no renewal can succeed.
func (l *lease) alive(ctx context.Context, h holder) (bool, error) {
	key := token(string(h.Executable))
	found, err := l.bucket.read(ctx, key)
	if err != nil || found.holder() == h {
		return err == nil, err
	}
	mayReturn := found.value == nil || found.holder().Run == h.Run
	if mayReturn {
		if excused, err := l.isExcused(ctx, h); err != nil || excused {
			return excused, err
		}
	}
	if found.revision > h.Term {
		return false, nil
	}
	// Writing the same value again proves that the read was current.
	_, err = l.bucket.write(ctx, key, found.value, found.revision)
	return false, err
}
