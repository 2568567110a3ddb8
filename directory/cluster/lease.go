package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/blocking"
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
	Term       uint64 // the revision that began the lease; 0 in that revision itself
}

func (c *conn) member(h holder) directory.Member {
	return directory.Member{Executable: h.Executable, Incarnation: fmt.Sprint(h.Run, "-", h.Term), URLs: []string{c.urlOf(string(h.Executable))}}
}

// holder is zero if the lease has ended.
func (l cell) holder() (h holder) {
	if l.value != nil && decode(l.value, &h) == nil {
		h.Term = cmp.Or(h.Term, l.revision)
	}
	return h
}

type lease struct {
	c        *Cluster
	bucket   *bucket
	revision uint64 // the renewer's

	mu      sync.Mutex
	holder  holder // zero between two leases
	until   time.Time
	serving bool // what the executable has is claimed under this lease
}

func (l *lease) period() time.Duration { return l.bucket.life / renewalsPerLease }

// current returns the holder, and whether it may serve.
func (l *lease) current() (holder, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.holder, l.serving && time.Now().Before(l.until)
}

func (l *lease) extend(h holder, asked time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.holder, l.until = h, asked.Add(l.bucket.life*4/5); l.serving {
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
		l.c.door.change(func() { l.c.door.leased = true })
	}
}

func (l *lease) stopServing() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holder, l.serving = holder{}, false
	l.c.tenant.HoldNames(time.Time{})
	l.c.door.change(func() { l.c.door.leased = false })
}

// acquire waits out the lease of a run that has died, and fails if that is still renewed.
func (l *lease) acquire(ctx context.Context) error {
	self, waitingFor := holder{Executable: kqml.Symbol(l.c.exe.Name()), Run: l.c.run}, uint64(0)
	ctx, cancel := context.WithTimeout(ctx, l.bucket.life+joinPatience)
	defer cancel()
	return l.c.insist(ctx, func(ctx context.Context) error {
		found, err := l.bucket.read(ctx, l.key())
		if other := found.holder(); err != nil {
			return err
		} else if other != (holder{}) && other.Run != self.Run {
			if waitingFor == 0 {
				l.c.log.Info("an executable of this name still has a lease; waiting to see it end", "lease", l.bucket.life)
			} else if found.revision > waitingFor {
				return object.ErrNameTaken.Errorf("an executable named %s is already in the cluster: choose another --name", other.Executable)
			}
			waitingFor = found.revision
			return errAgain
		}
		asked := time.Now()
		if l.revision, err = l.bucket.write(ctx, l.key(), encode(self), found.revision); err == nil {
			l.extend(holder{self.Executable, self.Run, l.revision}, asked)
		}
		return err
	})
}

func (l *lease) key() string { return token(l.c.exe.Name()) }

var errEnded = object.ErrUnreachable.Errorf("the lease has ended")

// rewrite renews h's lease, or with a nil value ends it.
func (l *lease) rewrite(ctx context.Context, h holder, value []byte) error {
	return l.c.insist(ctx, func(ctx context.Context) error {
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
		if err == nil && found.holder() != h {
			return errEnded
		}
		l.revision = max(l.revision, found.revision) // an earlier attempt came through after all
		return cmp.Or(err, errConflict)
	})
}

// keep renews the lease, and takes a new one if it has ended.
func (l *lease) keep(ctx context.Context) {
	for lapsed, pause := false, l.period(); blocking.Sleep(ctx, pause) == nil; {
		h, _ := l.current()
		round, cancel := context.WithTimeout(ctx, max(l.period(), attemptPatience))
		err := l.rewrite(round, h, encode(h))
		cancel()
		l.mu.Lock()
		expired := time.Now().After(l.until)
		l.mu.Unlock()
		switch pause = l.period(); {
		case ctx.Err() != nil:
		case err == nil:
			lapsed = false
		case errors.Is(err, errEnded):
			l.replace(ctx)
			lapsed = false
		case expired && !lapsed:
			l.c.log.Error("the lease cannot be renewed; nothing is served by name until it is", "cause", err)
			l.c.links.failAll(errors.New("this executable's lease has lapsed")) // so that shadows look again
			lapsed = true
			fallthrough
		default:
			pause /= 10
		}
	}
}

func (l *lease) replace(ctx context.Context) {
	l.c.log.Warn("the lease has ended; joining the cluster again")
	l.stopServing()
	l.c.links.failAll(errEnded)
	for {
		err := l.acquire(ctx)
		if err == nil {
			blocking.Nudge(l.c.claims.wake)
			return
		} else if blocking.Sleep(ctx, l.period()) != nil {
			return
		}
		l.c.log.Error("not in the cluster; will keep trying", "cause", err)
	}
}

// alive reports whether h's lease lasts. It says no only when no renewal can succeed.
func (l *lease) alive(ctx context.Context, h holder) (bool, error) {
	key := token(string(h.Executable))
	found, err := l.bucket.read(ctx, key)
	switch {
	case err != nil || found.holder() == h:
		return err == nil, err
	case found.revision > h.Term:
		return false, nil
	}
	_, err = l.bucket.write(ctx, key, found.value, found.revision) // to prove that the read was current
	return false, err
}
