package dispatch

import (
	"fmt"
	"time"

	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/kqml"
)

// This file says what a durable node stores. Each record is KQML, and is written
// as it is when the changes are taken, however often it changed before.

const (
	bucketSelf          = "dispatcher"
	bucketPeers         = "peers"
	bucketGroups        = "groups"
	bucketChunks        = "parcels"
	bucketClients       = "clients"
	bucketSubscriptions = "subscriptions"
	bucketBacklogs      = "backlogs"
	bucketLosses        = "losses"
	bucketPosts         = "posts"
)

// format is the version of the records. Those of version 1 do not name theirs. They are read as they
// are, and so are those of version 2, which has no posts, and of version 3, whose chunks have no traces.
const format = 4

type (
	selfRecord struct {
		Origin       string
		Seq, Trimmed int64

		Format               int
		Seal                 string `kqml:",omitempty"`
		Run                  int64
		PastRuns             Runs      `kqml:",omitempty"`
		Restored             time.Time `kqml:",omitempty"`
		SpareTrimmed, Latest int64
		Dropped              Moment
		PostStreams          int `kqml:",omitempty"`
	}
	peerRecord struct {
		Address
		Neighbor bool
		Origin   string `kqml:",omitempty"`
		Run      int64  `kqml:",omitempty"`
	}
	groupRecord struct {
		Record
		Start  int64
		Head   Position
		Latest int64 `kqml:",omitempty"`
	}
	entryRecord struct {
		Client string
		First  int64
		At     time.Time
		Chunk  chunkID `kqml:"parcel"`
	}
)

// A recordKey sorts, as text, by name and then by number.
type recordKey struct {
	bucket, name, part string
	number             int64
}

func (k recordKey) String() string {
	switch {
	case k.part != "":
		return k.name + " " + k.part
	case k.number != 0:
		return fmt.Sprintf("%s %016x", k.name, k.number)
	}
	return k.name
}

// A stored thing has a record, unless its key is zero.
type stored interface {
	key() recordKey
	record() any
}

func (n *Node) key() recordKey { return recordKey{bucket: bucketSelf, name: "self"} }
func (n *Node) record() any {
	return selfRecord{
		Origin:       n.origin,
		Seq:          n.log.seq,
		Trimmed:      n.log.trimmed,
		Format:       format,
		Seal:         n.config.Seal,
		Run:          n.run,
		PastRuns:     n.pastRuns,
		Restored:     n.restored,
		SpareTrimmed: n.log.unwantedTrimmed,
		Latest:       n.log.latest,
		Dropped:      n.log.dropped,
		PostStreams:  n.postStreams,
	}
}

func (l *Loss) key() recordKey { return recordKey{bucket: bucketLosses, name: l.ID} }
func (l *Loss) record() any    { return l }

func (p *peer) key() recordKey { return recordKey{bucket: bucketPeers, name: p.name} }
func (p *peer) record() any {
	return peerRecord{
		Address:  Address{Name: p.name, URLs: p.urls},
		Neighbor: p.neighbor,
		Origin:   p.origin,
		Run:      p.run,
	}
}

func (g *group) key() recordKey { return recordKey{bucket: bucketGroups, name: g.Group} }
func (g *group) record() any {
	return groupRecord{Record: g.Record, Start: g.own.start, Head: g.own.head, Latest: g.own.latest}
}

func (k *sharedChunk) key() recordKey {
	return recordKey{bucket: bucketChunks, name: k.Origin, number: k.Seq}
}
func (k *sharedChunk) record() any { return k.Chunk }

func (e entry) key() recordKey {
	return recordKey{bucket: bucketBacklogs, name: e.client, number: e.first}
}
func (e entry) record() any {
	return entryRecord{Client: e.client, First: e.first, At: e.at, Chunk: e.chunk.id()}
}

func (s *session) record() any { return &s.State }
func (s *session) key() recordKey {
	if s.plain {
		return recordKey{}
	}
	return recordKey{bucket: bucketClients, name: s.Client}
}

func (sub *subscription) record() any { return sub.state() }
func (sub *subscription) key() recordKey {
	if sub.session.plain {
		return recordKey{}
	}
	return recordKey{bucket: bucketSubscriptions, name: sub.session.Client, part: sub.group.Group}
}

type change struct {
	key   recordKey
	thing stored // thing is nil if the record is to be deleted.
}

func (n *Node) stores(s *session) bool { return n.config.Durable && !s.plain }

// markChanged has a thing's record written with the next changes.
func (n *Node) markChanged(thing stored) { n.change(thing, thing) }

// markDeleted has a thing's record deleted with the next changes.
func (n *Node) markDeleted(thing stored) { n.change(thing, nil) }

func (n *Node) change(thing, to stored) {
	if n.config.Durable {
		if key := thing.key(); key.bucket != "" {
			n.changed.put(key, change{key, to})
		}
	}
}

// Changed reports whether there are changes to take.
func (n *Node) Changed() bool { return n.changed.len() > 0 }

// Changes returns what has changed since the last call. It must be stored wholly
// or not at all.
func (n *Node) Changes() []store.Change {
	changes := make([]store.Change, 0, n.changed.len())
	for c := range n.changed.all() {
		var text []byte
		if c.thing != nil {
			text, _ = kqml.Append(nil, c.thing.record()) // This cannot fail, as all its strings came as KQML.
		}
		changes = append(changes, store.Change{Bucket: c.key.bucket, Key: c.key.String(), Value: text})
	}
	n.changed = table[recordKey, change]{}
	return changes
}
