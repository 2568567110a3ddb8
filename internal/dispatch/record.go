package dispatch

import (
	"fmt"
	"time"

	"github.com/bondkqml/bond/internal/store"
	"github.com/bondkqml/bond/kqml"
)

// This file says what a durable node stores. Each record is KQML, and is written
// as it is when the changes are taken, however often it changed before.

const (
	bucketSelf          = "dispatcher"
	bucketPeers         = "peers"
	bucketGroups        = "groups"
	bucketParcels       = "parcels"
	bucketClients       = "clients"
	bucketSubscriptions = "subscriptions"
	bucketBacklogs      = "backlogs"
)

type (
	selfRecord struct {
		Origin       string
		Seq, Trimmed int64
	}
	peerRecord struct {
		Address
		Neighbor bool
	}
	groupRecord struct {
		Record
		Start int64
		Head  Position
	}
	entryRecord struct {
		Client string
		First  int64
		At     time.Time
		Parcel parcelID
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
func (n *Node) record() any    { return selfRecord{n.origin, n.log.seq, n.log.trimmed} }

func (p *peer) key() recordKey { return recordKey{bucket: bucketPeers, name: p.name} }
func (p *peer) record() any    { return peerRecord{Address{Name: p.name, URLs: p.urls}, p.neighbor} }

func (g *group) key() recordKey { return recordKey{bucket: bucketGroups, name: g.Group} }
func (g *group) record() any    { return groupRecord{g.Record, g.own.start, g.own.head} }

func (k *kept) key() recordKey {
	return recordKey{bucket: bucketParcels, name: k.Origin, number: k.Seq}
}
func (k *kept) record() any { return k.Parcel }

func (e entry) key() recordKey {
	return recordKey{bucket: bucketBacklogs, name: e.client, number: e.first}
}
func (e entry) record() any { return entryRecord{e.client, e.first, e.at, e.parcel.id()} }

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
	thing stored // nil to delete
}

func (n *Node) stores(s *session) bool { return n.config.Durable && !s.plain }

func (n *Node) note(thing stored) { n.change(thing, thing) }

func (n *Node) erase(thing stored) { n.change(thing, nil) }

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
			text, _ = kqml.Append(nil, c.thing.record()) // all its strings came as KQML
		}
		changes = append(changes, store.Change{Bucket: c.key.bucket, Key: c.key.String(), Value: text})
	}
	n.changed = table[recordKey, change]{}
	return changes
}
