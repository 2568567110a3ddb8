package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/patterns/pubsub"
)

// All events are in one stream, one to a message, on the subject events.PUBLISHER.TYPE. Its order
// is the order in which every subscriber gets them.

const (
	defaultLogBytes = 256 << 20
	defaultAge      = 24 * time.Hour
	defaultAway     = 48 * time.Hour
)

// An eventLog is the stream of events, and the bucket of its clients.
type eventLog struct {
	c       *Cluster
	stream  jetstream.Stream
	name    string
	prefix  string
	bytes   int64 // its limit
	clients *bucket
}

func (c *Cluster) openEventLog(ctx context.Context, limits pubsub.Limits) (_ *eventLog, err error) {
	sizes := slices.DeleteFunc([]int{limits.Backlog, limits.Backlogs, limits.Log}, func(size int) bool { return size == 0 })
	if len(sizes) == 0 {
		sizes = []int{defaultLogBytes}
	}
	log := &eventLog{c: c, name: c.streamName("events"), prefix: c.prefix + "events."}
	if log.stream, err = c.openStream(ctx, jetstream.StreamConfig{
		Name: log.name, Subjects: []string{log.prefix + ">"}, AllowAtomicPublish: true,
		MaxBytes: int64(slices.Min(sizes)), MaxAge: cmp.Or(limits.Age, defaultAge),
	}); err != nil {
		return nil, err
	}
	log.bytes = log.stream.CachedInfo().Config.MaxBytes
	log.clients, err = c.openBucket(ctx, "clients", cmp.Or(limits.Away, defaultAway))
	return log, err
}

// state asks afresh. The handle in log.stream is not safe to refresh while others use it.
func (log *eventLog) state(ctx context.Context) (jetstream.StreamState, error) {
	s, err := log.c.js.Stream(ctx, log.name)
	if err != nil {
		return jetstream.StreamState{}, err
	}
	info := s.CachedInfo()
	if info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") { // then any replica answers
		return info.State, errors.New("the stream of events has no leader")
	}
	return info.State, nil
}

// end returns the sequence of the last event.
func (log *eventLog) end(ctx context.Context) (last uint64, err error) {
	err = log.c.insist(ctx, func(ctx context.Context) error {
		state, err := log.state(ctx)
		last = state.LastSeq
		return err
	})
	return last, err
}
