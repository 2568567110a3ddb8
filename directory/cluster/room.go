package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/object"
)

// A server or an account that is full refuses every write, even the renewal of a lease. So each of
// a cluster's streams has a max_bytes, which the server reserves, and together they stay below the
// room that there is. A stream that reaches its own limit then harms no other.
//
// No server tells a client its limit. The first member finds that out by asking for ever less room
// for the bucket of leases, and writes the result into that bucket's metadata.

const (
	roomKey = "bond-room" // The room is kept under this key in the metadata.

	// measuringKey is in the bucket of leases while a member measures the room.
	measuringKey = "cluster.measuring"
	notPermitted = "(not-permitted)"

	smallestStream = 16 << 10
	smallestRoom   = 256 << 10
	largestRoom    = 16 << 40

	// modestRoom is taken even if that leaves nothing for other users of JetStream.
	modestRoom = 1 << 30
)

// shares gives each stream's part of the room, in 64ths. The rest is slack, since the server stores
// a new value before it removes the old one.
var shares = map[string]int64{"objects": 32, "events": 16, "names": 10, "clients": 2, "leases": 1}

func shareOf(room int64, part string) int64 { return max(room/64*shares[part], smallestStream) }

// sizeFor returns the max_bytes for a new stream: its share of the room, or what is wanted if that
// is less. Zero stands for no limit.
func (c *Cluster) sizeFor(stream string, wanted int64) int64 {
	room := c.room.Load()
	if room == 0 {
		return wanted
	}
	share := shareOf(room, stream[strings.LastIndex(stream, "_")+1:])
	if wanted > 0 {
		return min(wanted, share)
	}
	return share
}

// learnRoom reads the cluster's room, or measures it if nobody has. Wanted may be 0.
func (c *Cluster) learnRoom(ctx context.Context, wanted int64) error {
	// A member that has died while measuring keeps the others waiting for a lease.
	waiting, cancel := context.WithTimeout(ctx, c.lease.life()+joinTimeout)
	defer cancel()
	leases := c.lease.bucket
	var config jetstream.StreamConfig
	var turn uint64 // This is the revision of measuringKey, if this member is to measure.
	err := c.retry(waiting, func(ctx context.Context) error {
		found, err := leases.read(ctx, measuringKey)
		if err != nil {
			return err
		}
		info, err := leases.info(ctx)
		if err != nil {
			return err
		}
		config = info.Config
		switch {
		case config.Metadata[roomKey] != "" || string(found.value) == notPermitted:
			return nil
		case found.value != nil && string(found.value) != c.run:
			return errAgain
		}
		turn, err = leases.write(ctx, measuringKey, []byte(c.run), found.revision)
		return err
	})
	if err != nil {
		return err
	}
	room, _ := strconv.ParseInt(config.Metadata[roomKey], 10, 64)
	if turn != 0 {
		room, err = c.divideRoom(waiting, config, wanted)
	}
	c.room.Store(room)
	if errors.Is(err, object.ErrDenied) && config.MaxBytes <= 0 {
		c.log.Warn("the buckets have no max_bytes, so stored objects can fill JetStream and stop the leases", "cause", err)
		// If this fails, the others wait for the key to expire.
		_, _ = leases.write(waiting, measuringKey, []byte(notPermitted), turn)
		return nil
	}
	return err
}

// divideRoom measures the room, and gives their shares to the buckets that exist.
func (c *Cluster) divideRoom(ctx context.Context, leases jetstream.StreamConfig, wanted int64) (int64, error) {
	room, err := c.reserveMost(ctx, leases, cmp.Or(wanted, largestRoom), smallestRoom)
	if err != nil {
		return 0, err
	}
	if wanted == 0 {
		room = max(min(room, modestRoom), room/4)
	}
	leases.MaxBytes = shareOf(room, "leases")
	if _, err := c.reserveMost(ctx, leases, leases.MaxBytes, leases.MaxBytes); err != nil {
		return 0, err
	}
	for _, part := range []string{"names", "clients", "objects"} {
		err := c.limitBucket(ctx, part, shareOf(room, part))
		if errors.Is(err, store.ErrFull) {
			c.log.Warn("a bucket holds too much to be given a max_bytes, and can fill JetStream", "cause", err)
		} else if err != nil {
			return 0, err
		}
	}
	leases.Metadata = maps.Collect(maps.All(leases.Metadata))
	leases.Metadata[roomKey] = strconv.FormatInt(room, 10)
	_, err = c.reserveMost(ctx, leases, leases.MaxBytes, leases.MaxBytes)
	return room, err
}

// limitBucket gives a max_bytes to a bucket that exists without one. That is well above what the
// bucket holds, since the server would drop values to keep to it.
func (c *Cluster) limitBucket(ctx context.Context, part string, share int64) error {
	info, err := c.describeBucket(ctx, part)
	if info == nil || info.Config.MaxBytes > 0 {
		return err
	}
	used := int64(info.State.Bytes)
	_, err = c.reserveMost(ctx, info.Config, max(share, 3*used), used+used/8+smallestStream)
	return err
}

// reserveMost sets a stream's max_bytes to nearly the most that the server grants, between two bounds.
func (c *Cluster) reserveMost(ctx context.Context, config jetstream.StreamConfig, most, least int64) (int64, error) {
	for size := max(most, least); ; size = max(size/4*3, least) {
		config.MaxBytes = size
		var answer error
		err := c.retry(ctx, func(ctx context.Context) error {
			_, answer = c.js.UpdateStream(ctx, config)
			if isTooLarge(answer) {
				return nil
			}
			return answer
		})
		switch {
		case err != nil:
			return 0, fmt.Errorf("cannot set the size of the stream %s: %w", config.Name, err)
		case answer == nil:
			return size, nil
		case size == least:
			return 0, fault.Errorf(store.ErrFull, "cannot reserve %d bytes for the stream %s: %v", size, config.Name, refusalOf(answer))
		}
	}
}

// roomProblem is a health check.
func (c *Cluster) roomProblem() error {
	if last := c.full.Load(); last != nil && time.Since(last.at) < 2*c.lease.period() {
		return last.err
	}
	return cmp.Or(c.objectsQuota.problem(), c.namesQuota.problem())
}
