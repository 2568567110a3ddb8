package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// All events are in one stream, one to a message, on the subject events.PUBLISHER.TYPE. Its order
// is the order in which every subscriber gets them.

const (
	defaultLogBytes = 256 << 20
	defaultAge      = 24 * time.Hour
	defaultAway     = 48 * time.Hour
)

// These are the formats of the records in the bucket of clients.
const (
	sessionFormat   = 2
	eventLossFormat = 1
)

func checkFormat(what string, found, known int) error {
	if found > known {
		return fault.Errorf(store.ErrNewer, "%s has format %d, and this program knows only %d", what, found, known)
	}
	return nil
}

// An eventLog is the stream of events, and the bucket of its clients. Both handles go by name, so
// they stay good when their streams are made again.
type eventLog struct {
	c       *Cluster
	limits  pubsub.Limits
	started time.Time // This is when the member became a dispatcher.
	stream  jetstream.Stream
	name    string
	prefix  string
	bytes   atomic.Int64 // This is the stream's limit, as it was last seen.
	clients *bucket
	checker logChecker
}

func (c *Cluster) openEventLog(ctx context.Context, limits pubsub.Limits, started time.Time) (_ *eventLog, err error) {
	log := &eventLog{c: c, limits: limits, started: started, name: c.streamName("events"), prefix: c.prefix + "events."}
	log.checker.log = log
	log.checker.turn = make(chan struct{}, 1)
	log.stream, log.clients, err = log.openStreams(ctx)
	return log, err
}

// openStreams opens the stream of events and the bucket of clients, and makes those that are
// missing.
func (log *eventLog) openStreams(ctx context.Context) (jetstream.Stream, *bucket, error) {
	limits := log.limits
	sizes := slices.DeleteFunc([]int{limits.Backlog, limits.Backlogs, limits.Log}, func(size int) bool { return size == 0 })
	if len(sizes) == 0 {
		sizes = []int{defaultLogBytes}
	}
	stream, err := log.c.openStream(ctx, jetstream.StreamConfig{
		Name:               log.name,
		Subjects:           []string{log.prefix + ">"},
		AllowAtomicPublish: true,
		MaxBytes:           int64(slices.Min(sizes)),
		MaxAge:             cmp.Or(limits.Age, defaultAge),
	})
	if err != nil {
		return nil, nil, err
	}
	log.bytes.Store(stream.CachedInfo().Config.MaxBytes)
	clients, err := log.c.openBucket(ctx, "clients", cmp.Or(limits.Away, defaultAway))
	return stream, clients, err
}

// clientsStream returns the name of the stream behind the bucket of clients.
func (c *Cluster) clientsStream() string { return "KV_" + c.streamName("clients") }

// info asks for the state of the stream. The handle in log.stream is not safe to refresh while
// others use it.
func (log *eventLog) info(ctx context.Context) (*jetstream.StreamInfo, error) {
	s, err := log.c.js.Stream(ctx, log.name)
	if err != nil {
		return nil, err
	}
	info := s.CachedInfo()
	// Without a leader any replica answers, however far behind it is.
	if info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
		return nil, errors.New("the stream of events has no leader")
	}
	log.bytes.Store(info.Config.MaxBytes)
	return info, nil
}

func (log *eventLog) state(ctx context.Context) (jetstream.StreamState, error) {
	info, err := log.info(ctx)
	if err != nil {
		return jetstream.StreamState{}, err
	}
	return info.State, nil
}

// end returns the mark of the last message.
func (log *eventLog) end(ctx context.Context) (last mark, err error) {
	err = log.c.retry(ctx, func(ctx context.Context) error {
		e, err := log.checker.prepare(ctx)
		if err != nil {
			return err
		}
		state, err := log.state(ctx)
		last = endOf(state)
		log.checker.sawRead(e, last)
		return err
	})
	return last, err
}

// suspect repeats [logChecker.suspect] until it is answered or ctx ends.
func (log *eventLog) suspect(ctx context.Context, since int64) error {
	return log.c.retry(ctx, func(ctx context.Context) error { return log.checker.suspect(ctx, since) })
}

// roomForClient refuses a new client or subscription once the bucket is half full. The other half is
// kept for the records that are there, which grow a little with receipts and even by unsubscribing.
// It returns what the server says of the bucket.
func (log *eventLog) roomForClient(ctx context.Context, bytes int) (clients *jetstream.StreamInfo, err error) {
	err = log.c.retry(ctx, func(ctx context.Context) error {
		if _, err := log.checker.prepare(ctx); err != nil {
			return err
		}
		s, err := log.c.js.Stream(ctx, log.c.clientsStream())
		if err == nil {
			clients = s.CachedInfo()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if limit := clients.Config.MaxBytes; limit > 0 && int64(clients.State.Bytes)+int64(bytes) > limit/2 {
		return nil, fault.Errorf(store.ErrFull, "JetStream has no room for more clients or subscriptions: they may take half of the max_bytes of %s, which is %d", clients.Config.Name, limit)
	}
	return clients, nil
}
