package dispatch

import (
	"errors"
	"maps"
	"slices"

	"github.com/bondkqml/bond/internal/rule"
	"github.com/bondkqml/bond/internal/store"
	"github.com/bondkqml/bond/kqml"
)

// Records are what a node has stored.
type Records interface {
	Keys(bucket string) ([]string, error)
	Get(bucket, key string) ([]byte, error)
}

// restore fails on any damage: to go on without a record could lose events
// silently.
func (n *Node) restore(records Records) error {
	if records == nil {
		return nil
	}
	var subscriptions []func()
	r := &reader{records: records}
	read(r, bucketSelf, n.restoreSelf)
	read(r, bucketPeers, func(p peerRecord) error {
		n.meetAt(p.Name, p.URLs).neighbor = p.Neighbor
		return nil
	})
	read(r, bucketGroups, n.restoreGroup)
	read(r, bucketParcels, func(p Parcel) error {
		if k := n.keep(&p); p.Origin == n.origin && p.Seq > n.log.trimmed {
			n.enterLog(k)
		}
		return nil
	})
	read(r, bucketClients, func(state State) error {
		s := &session{State: state}
		n.sessions.put(s.Client, s)
		n.noteIfIdle(s)
		return nil
	})
	read(r, bucketBacklogs, func(e entryRecord) error {
		s, k := n.sessions.get(e.Client), n.parcels[e.Parcel]
		if s == nil || k == nil {
			return errors.New("its client or its events are missing")
		}
		n.stock(s, Entry{e.First, e.At, k.Parcel})
		return nil
	})
	read(r, bucketSubscriptions, func(state SubscriptionState) error {
		s := n.sessions.get(state.Client)
		f, err := rule.Parse(state.Filter)
		if s == nil {
			err = errors.New("its client is missing")
		}
		subscriptions = append(subscriptions, func() { n.resume(s, state, f) })
		return err
	})
	if r.err != nil {
		return r.err
	}
	n.changed = table[recordKey, change]{} // all so far is as it was stored
	n.note(n)
	for _, k := range slices.Collect(maps.Values(n.parcels)) { // of plain sessions
		n.dropIfUnused(k)
	}
	for s := range n.sessions.all() {
		n.detach(s)
	}
	for _, resume := range subscriptions {
		resume()
	}
	for g := range n.groups.all() {
		n.stand(g)
	}
	if n.log.seq > 0 { // the plain clock was not stored
		n.plain.trail(n.origin, n.now.Unix()).raiseFloor(n.log.seq)
	}
	return nil
}

func (n *Node) restoreSelf(self selfRecord) error {
	if name := nameOf(self.Origin); name != n.self.name {
		return renamed{name}
	}
	n.origin, n.log.seq, n.log.trimmed = self.Origin, self.Seq, self.Trimmed
	return nil
}

type renamed struct{ name string }

func (r renamed) Error() string {
	return "the data is that of the dispatcher " + r.name + ", by which name others know it: give it that name"
}

func (n *Node) restoreGroup(r groupRecord) error {
	f, err := rule.Parse(r.Filter)
	if err != nil {
		return err
	}
	g := n.addGroup(r.Group, f)
	g.Record = r.Record
	g.heads.remove(n.origin)
	n.startOutflow(g, r.Start, r.Head)
	if !g.Ended && g.Leader == n.self.name {
		g.lead = newLeadership(Tree{{Name: g.Leader}})
	}
	return nil
}

// A reader keeps its first error.
type reader struct {
	records Records
	err     error
}

// read passes a bucket's records to use, in order of key.
func read[T any](r *reader, bucket string, use func(T) error) {
	if r.err != nil {
		return
	}
	var keys []string
	keys, r.err = r.records.Keys(bucket)
	slices.Sort(keys)
	for _, key := range keys {
		var text []byte
		if text, r.err = r.records.Get(bucket, key); r.err != nil {
			return
		}
		var record T
		v, err := kqml.Parse(string(text))
		if err == nil {
			err = kqml.Unmarshal(v, &record)
		}
		if err == nil {
			err = use(record)
		}
		if _, ok := errors.AsType[renamed](err); ok {
			r.err = err
		} else if err != nil {
			r.err = store.ErrDamaged.Errorf("the record %q among the dispatcher's %s is damaged: %v", key, bucket, err)
		}
		if r.err != nil {
			return
		}
	}
}
