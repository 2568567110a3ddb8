package dispatch

import (
	"errors"
	"maps"
	"slices"

	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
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
	var self selfRecord
	read(r, bucketSelf, func(record selfRecord) error {
		self = record
		return n.restoreSelf(record)
	})
	read(r, bucketPeers, func(record peerRecord) error {
		p := n.meetAt(record.Name, record.URLs)
		p.neighbor = record.Neighbor
		p.origin = record.Origin
		p.run = record.Run
		return nil
	})
	read(r, bucketLosses, func(l Loss) error {
		n.losses.put(l.ID, &l)
		return nil
	})
	read(r, bucketGroups, n.restoreGroup)
	read(r, bucketChunks, func(p Chunk) error {
		trimmed := n.log.trimmed
		if p.isUnwanted() {
			trimmed = n.log.unwantedTrimmed
		}
		k := n.keep(&p)
		if p.Origin == n.origin && p.Seq > trimmed {
			n.enterLog(k)
		}
		return nil
	})
	read(r, bucketClients, func(state State) error {
		s := &session{State: state, stored: true}
		n.sessions.put(s.Client, s)
		n.noteIfIdle(s)
		if s.here() && (s.Copied || s.Jumped.Last > 0) {
			n.noteCopy(s)
		}
		return nil
	})
	read(r, bucketBacklogs, func(e entryRecord) error {
		s := n.sessions.get(e.Client)
		k := n.chunks[e.Chunk]
		if s == nil || k == nil {
			return errors.New("its client or its events are missing")
		}
		n.addEntry(s, Entry{First: e.First, At: e.At, Chunk: k.Chunk})
		return nil
	})
	read(r, bucketSubscriptions, func(state SubscriptionState) error {
		s := n.sessions.get(state.Client)
		f, err := n.filterOf(state)
		if s == nil {
			err = errors.New("its client is missing")
		}
		subscriptions = append(subscriptions, func() { n.resume(s, state, f) })
		return err
	})
	if r.err != nil {
		return r.err
	}
	n.changed = table[recordKey, change]{} // Everything so far is as it was stored.
	n.markChanged(n)
	// Chunks that only plain sessions held are unused now.
	for _, k := range slices.Collect(maps.Values(n.chunks)) {
		n.dropIfUnused(k)
	}
	for s := range n.sessions.all() {
		n.detach(s)
	}
	isCopy := self.Seal != "" && !slices.Contains(n.config.OldSeals, self.Seal)
	if self.Origin != "" {
		n.beginRun(n.now.UnixMicro())
	}
	for _, resume := range subscriptions {
		resume()
	}
	if isCopy {
		n.startFromBackup()
	}
	n.trimLog()
	for g := range n.groups.all() {
		n.sendStand(g)
	}
	// The plain clock is not stored, so it starts after all that has been issued.
	if n.log.seq > 0 {
		n.plain.trail(n.origin, n.now.Unix()).raiseFloor(n.log.seq)
	}
	return nil
}

// startFromBackup is called before anything has been added to the sessions.
func (n *Node) startFromBackup() {
	for s := range n.sessions.all() {
		// A session that is marked already is from a run that had numbered its events anew.
		if !s.Copied {
			s.Sound = s.Last
		}
	}
	n.report(restoreOf(n.origin, n.run))
}

func (n *Node) restoreSelf(self selfRecord) error {
	if self.Format > format {
		return unusableRecord{fault.Errorf(store.ErrNewer, "the dispatcher's data has format %d, from a later release; this one reads up to %d", self.Format, format)}
	}
	if name := nameOf(self.Origin); name != n.self.name {
		return unusableRecord{errors.New("the data is that of the dispatcher " + name + ", by which name others know it: give it that name")}
	}
	n.origin = self.Origin
	n.run = self.Run
	n.pastRuns = self.PastRuns
	n.restored = self.Restored
	n.postStreams = self.PostStreams
	n.log = log{
		seq:             self.Seq,
		trimmed:         self.Trimmed,
		unwantedTrimmed: self.SpareTrimmed,
		latest:          self.Latest,
		dropped:         self.Dropped,
	}
	return nil
}

// An unusableRecord is the error for a record that is not damaged, but that this node must not use.
type unusableRecord struct{ error }

func (n *Node) restoreGroup(r groupRecord) error {
	f, err := rule.Parse(r.Filter)
	if err != nil {
		return err
	}
	g := n.addGroup(r.Group, f)
	g.Record = r.Record
	g.heads.remove(n.origin)
	n.startOriginStream(g, originStream{start: r.Start, latest: r.Latest, head: r.Head})
	if !g.Ended && g.Leader == n.self.name {
		g.lead = newLeaderState(Tree{{Name: g.Leader}})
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
		err := decodeRecord(text, &record)
		if err == nil {
			err = use(record)
		}
		if refused, ok := errors.AsType[unusableRecord](err); ok {
			r.err = refused.error
		} else if err != nil {
			r.err = errDamagedRecord(bucket, key, err)
		}
		if r.err != nil {
			return
		}
	}
}

func decodeRecord(text []byte, record any) error {
	v, err := kqml.Parse(string(text))
	if err != nil {
		return err
	}
	return kqml.Unmarshal(v, record)
}

func errDamagedRecord(bucket, key string, cause error) error {
	return fault.Errorf(store.ErrDamaged, "the record %q among the dispatcher's %s is damaged: %v", key, bucket, cause)
}
