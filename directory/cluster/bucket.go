package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/internal/store"
	"github.com/bondkqml/bond/kqml"
)

const (
	operationHeader = "KV-Operation"

	// markerLife is how long the mark of an erased key stays, for watchers to see.
	markerLife = 10 * time.Minute
)

// A bucket is a key-value store in which every write names the revision that it replaces. Its
// methods make one attempt each.
type bucket struct {
	c      *Cluster
	kv     jetstream.KeyValue
	stream jetstream.Stream
	prefix string
	life   time.Duration // of a value; 0 for ever
}

// A cell is what a key holds. An erased key has no value, but may still have a revision.
type cell struct {
	value    []byte
	revision uint64
}

// openBucket sets the stream up itself: NATS would let any replica answer a read, however far behind.
func (c *Cluster) openBucket(ctx context.Context, part string, life time.Duration) (_ *bucket, err error) {
	name := c.streamName(part)
	b := &bucket{c: c, prefix: "$KV." + name + "."}
	if b.stream, err = c.openStream(ctx, jetstream.StreamConfig{
		Name: "KV_" + name, Subjects: []string{b.prefix + ">"}, MaxMsgsPerSubject: 1, MaxAge: life,
		Discard: jetstream.DiscardNew, AllowRollup: true, DenyDelete: true, AllowMsgTTL: true,
	}); err != nil {
		return nil, err
	}
	b.life = b.stream.CachedInfo().Config.MaxAge
	return b, c.insist(ctx, func(ctx context.Context) (err error) {
		b.kv, err = c.js.KeyValue(ctx, name)
		return err
	})
}

// read takes a wildcard too, and then gives the latest of those keys. A leader that has just been
// deposed may give an old cell: only a write proves that one is current.
func (b *bucket) read(ctx context.Context, key string) (cell, error) {
	m, err := b.stream.GetLastMsgForSubject(ctx, b.prefix+key)
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		return cell{}, nil
	case err != nil:
		return cell{}, err
	case m.Header.Get(operationHeader) != "" || len(m.Data) == 0:
		return cell{nil, m.Sequence}, nil
	}
	return cell{m.Data, m.Sequence}, nil
}

// write erases the key if value is nil. The error is errConflict if the key has another revision.
func (b *bucket) write(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	m := &nats.Msg{Subject: b.prefix + key, Header: nats.Header{}, Data: value}
	if value == nil {
		m.Header.Set(operationHeader, "DEL")
		if b.life == 0 {
			m.Header.Set(jetstream.MsgTTLHeader, markerLife.String())
		}
	}
	return b.c.publishIf(ctx, m, revision)
}

// watch calls each with what the keys hold, then with an empty key, and then at each change, until
// ctx ends or each returns false.
func (b *bucket) watch(ctx context.Context, keys []string, each func(key string, c cell) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	slow := time.AfterFunc(attemptPatience, cancel)
	w, err := b.kv.WatchFiltered(ctx, keys)
	if slow.Stop(); err != nil {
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
			} else if !each(cellOf(entry)) {
				return nil
			}
		case <-ctx.Done():
			return errAgain
		}
	}
}

func cellOf(entry jetstream.KeyValueEntry) (key string, c cell) {
	if entry != nil {
		if key, c.revision = entry.Key(), entry.Revision(); entry.Operation() == jetstream.KeyValuePut {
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
	err = b.c.insist(ctx, func(context.Context) error {
		all = map[string]cell{}
		ctx, cancel := context.WithCancel(ctx) // it may take long, so only a standstill ends it
		defer cancel()
		standstill := time.AfterFunc(2*attemptPatience, cancel)
		defer standstill.Stop()
		return b.watch(ctx, []string{keys}, func(key string, c cell) bool {
			if standstill.Reset(2 * attemptPatience); c.value != nil {
				all[key] = c
			}
			return key != ""
		})
	})
	return all, err
}

// encode is for this package's records, whose strings have all come as KQML.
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
		return store.ErrDamaged.Errorf("a record in JetStream is damaged: %v", err)
	}
	return nil
}
