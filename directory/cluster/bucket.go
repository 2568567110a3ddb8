package cluster

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/kqml"
)

const (
	operationHeader = "KV-Operation"

	// markerLife is how long the mark of an erased key stays, for watchers to see.
	markerLife = 10 * time.Minute
)

// A bucket is a key-value store in which every write names the revision that it replaces. read,
// write, info and watch make one attempt each.
type bucket struct {
	c      *Cluster
	kv     jetstream.KeyValue
	stream jetstream.Stream
	name   string // This is the name of its stream.
	prefix string
	// life is how long a value lasts, as it was when the bucket was opened. Zero means for ever.
	life time.Duration

	// highest is the highest revision that this member has met. A bucket that ends below it has
	// been rolled back.
	highest atomic.Uint64
	// replicas is the number of servers that keep it, as of the last call of info.
	replicas atomic.Int64
}

// A cell is what a key holds. An erased key has no value, but may still have a revision.
type cell struct {
	value    []byte
	revision uint64
}

// bucketConfig describes a bucket's stream. NATS's own settings would let any replica answer a
// read, however far behind.
func (c *Cluster) bucketConfig(part string, life time.Duration) jetstream.StreamConfig {
	name := c.streamName(part)
	return jetstream.StreamConfig{
		Name:              "KV_" + name,
		Subjects:          []string{"$KV." + name + ".>"},
		MaxMsgsPerSubject: 1,
		MaxAge:            life,
		Discard:           jetstream.DiscardNew,
		AllowRollup:       true,
		DenyDelete:        true,
		AllowMsgTTL:       true,
	}
}

// openBucket makes a bucket unless it exists.
func (c *Cluster) openBucket(ctx context.Context, part string, life time.Duration) (*bucket, error) {
	stream, err := c.openStream(ctx, c.bucketConfig(part, life))
	if err != nil {
		return nil, err
	}
	name := c.streamName(part)
	config := stream.CachedInfo().Config
	b := &bucket{c: c, stream: stream, name: config.Name, prefix: "$KV." + name + ".", life: config.MaxAge}
	return b, c.retry(ctx, func(ctx context.Context) (err error) {
		b.kv, err = c.js.KeyValue(ctx, name)
		return err
	})
}

// info asks for the state of the bucket's stream. The handle in b.stream is not safe to refresh
// while others use it.
func (b *bucket) info(ctx context.Context) (*jetstream.StreamInfo, error) {
	stream, err := b.c.js.Stream(ctx, b.name)
	b.observe(0, err)
	if err != nil {
		return nil, err
	}
	info := stream.CachedInfo()
	b.replicas.Store(int64(info.Config.Replicas))
	if lacksLeader(info) {
		return nil, errAgain
	}
	return info, nil
}

// lacksLeader reports whether any replica may have given the answer, however far behind it is.
func lacksLeader(info *jetstream.StreamInfo) bool {
	hasLeader := info.Cluster != nil && info.Cluster.Leader != ""
	return info.Config.Replicas > 1 && !hasLeader
}

// observe learns from the outcome of a request.
func (b *bucket) observe(revision uint64, err error) {
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrNoStreamResponse) {
		b.c.recovery.request()
	}
	for {
		highest := b.highest.Load()
		if revision <= highest || b.highest.CompareAndSwap(highest, revision) {
			return
		}
	}
}

// read returns what a key holds. Given a wildcard, it returns the latest of those keys. A leader
// that has just been deposed may give an old cell: only a write proves that one is current.
func (b *bucket) read(ctx context.Context, key string) (cell, error) {
	m, err := b.stream.GetLastMsgForSubject(ctx, b.prefix+key)
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		return cell{}, nil
	case err != nil:
		b.observe(0, err)
		return cell{}, err
	}
	b.observe(m.Sequence, nil)
	switch {
	case isErasure(m.Header):
		return cell{nil, m.Sequence}, nil
	case m.Data == nil:
		// A value that has been emptied is damaged, and must not pass for erased.
		return cell{[]byte{}, m.Sequence}, nil
	}
	return cell{m.Data, m.Sequence}, nil
}

// fetch repeats read until it is answered or ctx ends.
func (b *bucket) fetch(ctx context.Context, key string) (found cell, err error) {
	err = b.c.retry(ctx, func(ctx context.Context) (err error) {
		found, err = b.read(ctx, key)
		return err
	})
	return found, err
}

// isErasure reports whether a message marks its key as erased, by a client or by the server.
func isErasure(header nats.Header) bool {
	operation := header.Get(operationHeader)
	return operation == "DEL" || operation == "PURGE" || header.Get(jetstream.MarkerReasonHeader) != ""
}

// write erases the key if value is nil. The error is errConflict if the key has another revision.
func (b *bucket) write(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	if value == nil && b.life == 0 {
		return b.writeFor(ctx, key, value, revision, markerLife)
	}
	return b.writeFor(ctx, key, value, revision, 0)
}

// writeFor is like write, but the value expires after a life of its own, unless that is 0.
func (b *bucket) writeFor(ctx context.Context, key string, value []byte, revision uint64, life time.Duration) (uint64, error) {
	written, err := b.c.publishIf(ctx, b.message(key, value, life), revision)
	b.observe(written, err)
	return written, err
}

// watch calls each with what the keys hold, then with an empty key, and then at each change, until
// ctx ends or each returns false.
func (b *bucket) watch(ctx context.Context, keys []string, each func(key string, c cell) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	slow := time.AfterFunc(attemptTimeout, cancel)
	w, err := b.kv.WatchFiltered(ctx, keys)
	slow.Stop()
	if api, ok := errors.AsType[*nats.APIError](err); ok { // Watches use the older API of nats.go.
		return &jetstream.APIError{Code: api.Code, ErrorCode: jetstream.ErrorCode(api.ErrorCode), Description: api.Description}
	}
	if err != nil {
		return err
	}
	defer func() {
		cancel()
		drain(w.Updates())
	}()
	for {
		select {
		case entry, open := <-w.Updates():
			if !open || ctx.Err() != nil {
				return errAgain
			}
			if !each(cellOf(entry)) {
				return nil
			}
		case <-ctx.Done():
			return errAgain
		}
	}
}

func cellOf(entry jetstream.KeyValueEntry) (key string, c cell) {
	if entry != nil {
		key = entry.Key()
		c.revision = entry.Revision()
		if entry.Operation() == jetstream.KeyValuePut {
			c.value = entry.Value()
		}
	}
	return key, c
}

// drain frees the sender of a watch whose context has ended. It needs a deadline: nats.go never
// closes the channel if that context ended while the watch was being set up.
func drain(updates <-chan jetstream.KeyValueEntry) {
	deadline := time.After(time.Second)
	for open := true; open; {
		select {
		case _, open = <-updates:
		case <-deadline:
			return
		}
	}
}

// scan returns the cells that have a value.
func (b *bucket) scan(ctx context.Context, keys string) (all map[string]cell, err error) {
	err = b.c.retry(ctx, func(context.Context) error {
		all = map[string]cell{}
		return b.readAll(ctx, keys, func(key string, c cell) { all[key] = c })
	})
	return all, err
}

// each is like scan, for more cells than are worth keeping in memory. After a failure it starts
// over, so f may be called again for a key.
func (b *bucket) each(ctx context.Context, keys string, f func(key string, c cell)) error {
	return b.c.retry(ctx, func(context.Context) error { return b.readAll(ctx, keys, f) })
}

// readAll may take long, so only a standstill ends it early.
func (b *bucket) readAll(ctx context.Context, keys string, f func(key string, c cell)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	standstill := time.AfterFunc(2*attemptTimeout, cancel)
	defer standstill.Stop()
	return b.watch(ctx, []string{keys}, func(key string, c cell) bool {
		standstill.Reset(2 * attemptTimeout)
		if c.value != nil {
			f(key, c)
		}
		return key != ""
	})
}

// erase erases a key whatever it holds, and is repeated until it is answered or ctx ends.
func (b *bucket) erase(ctx context.Context, key string) error {
	return b.c.retry(ctx, func(ctx context.Context) error {
		found, err := b.read(ctx, key)
		if err == nil && found.value != nil {
			_, err = b.write(ctx, key, nil, found.revision)
		}
		return err
	})
}

// encode writes one of this package's records. That cannot fail, since all their strings have come
// as KQML.
func encode(record any) []byte {
	text, _ := kqml.Append(nil, record)
	return text
}

func decode(text []byte, record any) error {
	v, err := kqml.Parse(string(text))
	if err == nil {
		err = kqml.Unmarshal(v, record)
	}
	if err != nil {
		return fault.Errorf(store.ErrDamaged, "a record in JetStream is damaged: %v", err)
	}
	return nil
}
