package cluster

import (
	"context"
	"errors"
	"time"
)

// Leases expire during an outage of JetStream, although their owners live. The first member to find
// that nobody has renewed for a while therefore begins a period of grace: a key in the bucket of
// leases, which expires as a lease does. While it lasts, no listed member counts as dead.

// graceKey has a dot, which the key of a lease never has.
const graceKey = "cluster.grace"

// sinceRenewal returns the age of the last renewal, which is very great if there has never been
// one.
func (l *lease) sinceRenewal() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.renewed)
}

func (l *lease) hasJoined() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.renewed.IsZero()
}

// allowForOutage begins a period of grace if JetStream has just come back. It comes before every
// other write to the bucket, since that would hide the silence.
func (l *lease) allowForOutage(ctx context.Context) error {
	reconnects := l.c.nats.Stats().Reconnects
	l.mu.Lock()
	wasOutOfTouch := time.Since(l.renewed) >= 2*l.period() || reconnects != l.reconnects
	hasLease := l.holder != holder{}
	l.mu.Unlock()
	if hasLease && !wasOutOfTouch {
		return nil
	}
	info, err := l.bucket.info(ctx)
	if err != nil {
		return err
	}
	if err := l.setLife(info.Config.MaxAge); err != nil {
		return err
	}
	isNewCluster := info.State.LastSeq == 0 && !l.hasJoined()
	wasSilent := info.State.Msgs == 0 || info.TimeStamp.Sub(info.State.LastTime) >= 2*l.period()
	if wasSilent && !isNewCluster {
		if err := l.beginGrace(ctx); err != nil {
			return err
		}
	}
	if wasOutOfTouch {
		l.noteReturn(reconnects)
	}
	return nil
}

func (l *lease) noteReturn(reconnects uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reconnects = reconnects
	if !l.renewed.IsZero() {
		l.backAt = time.Now()
	}
}

// hasJustReturned reports whether this member was itself out of touch within the last lease. It
// then waits in any case: a renewal that a frozen server took late can hide an outage.
func (l *lease) hasJustReturned() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.backAt) < l.life()
}

func (l *lease) beginGrace(ctx context.Context) error {
	found, err := l.bucket.read(ctx, graceKey)
	if err != nil {
		return err
	}
	_, err = l.bucket.write(ctx, graceKey, []byte("()"), found.revision)
	if errors.Is(err, errConflict) { // Another member has just done it.
		return nil
	}
	return err
}

func (l *lease) isInGrace(ctx context.Context) (bool, error) {
	if err := l.allowForOutage(ctx); err != nil {
		return false, err
	}
	if l.hasJustReturned() {
		return true, nil
	}
	found, err := l.bucket.read(ctx, graceKey)
	return found.value != nil, err
}

// isExcused reports whether a member whose lease has ended may only have been waiting for JetStream.
// One that has said farewell, or has been found dead before, is not waited for.
func (l *lease) isExcused(ctx context.Context, h holder) (bool, error) {
	inGrace, err := l.isInGrace(ctx)
	if !inGrace {
		return false, err
	}
	found, err := l.c.names.read(ctx, memberKey(h))
	if err != nil {
		return false, err
	}
	var listed listing
	isListed := decode(found.value, &listed) == nil && listed.holder == h
	return isListed && !listed.Left, nil
}
