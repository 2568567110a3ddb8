package cluster

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/internal/base/blocking"
)

// recovery looks at the buckets after each reconnect, when a request finds none, and once in each
// lease. It makes those that are gone, and has what they have lost written again.
type recovery struct {
	c         *Cluster
	due       <-chan struct{} // This comes from [rechecks.watch].
	suspected chan struct{}
}

func (r *recovery) request() { blocking.Nudge(r.suspected) }

func (r *recovery) subject() string { return r.c.prefix + memberRole + ".recheck" }

// listen lets other members ask for a look.
func (r *recovery) listen() error {
	_, err := r.c.nats.Subscribe(r.subject(), func(*nats.Msg) { r.request() })
	return err
}

// alertAll has every member look now. One that misses this looks within a lease.
func (r *recovery) alertAll() { _ = r.c.nats.Publish(r.subject(), nil) }

func (r *recovery) run(ctx context.Context) {
	c := r.c
	ticker := time.NewTicker(c.lease.period())
	defer ticker.Stop()
	for next := time.Now().Add(c.lease.life()); ; {
		select {
		case <-r.due:
		case <-r.suspected:
		case <-ticker.C:
			if time.Now().Before(next) {
				if tryOnce(ctx, c.history.keepWitness) != nil {
					next = time.Now()
				}
				continue
			}
		case <-ctx.Done():
			return
		}
		next = time.Now().Add(c.lease.life())
		err := c.within(ctx, r.look)
		if err != nil || c.roomProblem() != nil {
			next = time.Now()
		}
		if err != nil && ctx.Err() == nil {
			c.log.Debug("cannot check the buckets; will try again", "cause", err)
		}
		_ = blocking.Sleep(ctx, c.lease.period()/10) // Every failed request asks for another look.
	}
}

// tryOnce makes one attempt. To repeat it would be to wait for a bucket that only the next look makes.
func tryOnce(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	return attempt(ctx)
}

func (r *recovery) look(ctx context.Context) error {
	c := r.c
	leases := c.bucketConfig("leases", c.lease.life())
	if room := c.room.Load(); room != 0 {
		leases.Metadata = map[string]string{roomKey: strconv.FormatInt(room, 10)}
	}
	if _, err := c.openStream(ctx, leases); err != nil {
		return err
	}
	if _, err := c.openStream(ctx, c.bucketConfig("objects", 0)); err != nil {
		return err
	}
	if err := tryOnce(ctx, c.history.check); err != nil {
		return err
	}
	if _, err := c.openStream(ctx, c.bucketConfig("names", 0)); err != nil {
		return err
	}
	return errors.Join(tryOnce(ctx, r.checkNames), tryOnce(ctx, c.objectsQuota.review), tryOnce(ctx, c.namesQuota.review))
}

// checkNames claims every name again if their bucket has gone back. That does no harm if it is
// only a deposed leader that says so.
func (r *recovery) checkNames(ctx context.Context) error {
	c := r.c
	highest := c.names.highest.Load()
	info, err := c.names.info(ctx)
	if err != nil {
		return err
	}
	isIntact := info.State.LastSeq >= highest
	if h, serving := c.lease.current(); serving && isIntact {
		found, err := c.names.read(ctx, memberKey(h))
		if err != nil {
			return err
		}
		var listed listing
		isIntact = decode(found.value, &listed) == nil && listed.holder == h
	}
	if isIntact {
		return nil
	}
	if err := c.lease.beginGrace(ctx); err != nil {
		return err
	}
	c.log.Warn("JetStream has lost names; claiming them again")
	c.names.highest.Store(info.State.LastSeq)
	c.memberList.reload()
	c.claims.startOver()
	c.rechecks.request()
	return nil
}

// describeBucket returns nil if there is no such bucket.
func (c *Cluster) describeBucket(ctx context.Context, part string) (info *jetstream.StreamInfo, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		stream, err := c.js.Stream(ctx, c.bucketConfig(part, 0).Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil
		}
		if err == nil {
			info = stream.CachedInfo()
		}
		return err
	})
	return info, err
}

func (c *Cluster) hasBucket(ctx context.Context, part string) (bool, error) {
	info, err := c.describeBucket(ctx, part)
	return info != nil, err
}
