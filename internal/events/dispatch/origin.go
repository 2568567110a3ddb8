package dispatch

import (
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file is a dispatcher's part as an origin: it accepts events, logs them,
// and answers those who have missed some.

const (
	chunkBytes = 8 << 10   // A chunk ends with the event that passes this size.
	pieceBytes = 512 << 10 // A Replay or a Piece ends with the chunk that passes this size.
)

// A log holds the latest chunks of this origin.
type log struct {
	seq      int64 // seq is the number of the last chunk ever issued.
	trimmed  int64 // trimmed is the number of the last chunk that was dropped.
	chunks   []*sharedChunk
	unwanted []*sharedChunk // unwanted holds the chunks that no group wanted. They are dropped first.
	bytes    int            // bytes is the size of both lists.

	unwantedTrimmed int64  // unwantedTrimmed is the number of the last unwanted chunk that was dropped.
	dropped         Moment // dropped is the last event of either kind that was dropped, or never kept.
	latest          int64  // latest is the Unix time of the last event.
}

// An originStream is this origin's stream in one group.
type originStream struct {
	start int64 // start is the origin's last chunk before it heard of the group.
	// latest is the Unix time of the last event before that, or 0 if the stream has no late part.
	latest int64
	head   Position
	chunks []*sharedChunk // chunks holds those that are still in the log.
}

func (n *Node) startOriginStream(g *group, own originStream) {
	g.own = own
	if own.head.Seq > 0 {
		g.spread(Head{Origin: n.origin, Position: own.head, At: n.now.Unix()})
	}
}

// Publish accepts events from a client, which numbers its own from 1. Those that
// it has sent before are passed over.
func (n *Node) Publish(client string, move, first int64, batch Batch) error {
	defer n.step()()
	s, err := n.present(client, move)
	if err != nil {
		return err
	}
	if first < 1 || first > s.Published+1 {
		return fault.Errorf(object.ErrBadArgument, "the client's next event is number %d, not %d", s.Published+1, first)
	}
	batch = batch.From(s.Published + 1 - first)
	s.Published += int64(len(batch.Events))
	n.markChanged(s)
	n.accept(client, &s.Clock, batch)
	return nil
}

// PublishPlain accepts events from a client that has no ticket.
func (n *Node) PublishPlain(batch Batch) {
	defer n.step()()
	n.accept("", &n.plain, batch)
}

// accept cuts events into chunks. A new one starts where other groups want an event, or the last is
// full.
func (n *Node) accept(publisher string, clock *Clock, batch Batch) {
	n.counts.Published += int64(len(batch.Events))
	var groups, next []*group
	start := 0
	size := 0
	for i, event := range batch.Events {
		next = n.match(next[:0], event)
		if size > chunkBytes || !slices.Equal(next, groups) {
			n.issueChunk(publisher, clock, groups, batch.Between(start, i))
			groups, next = next, groups // The old slice is used again for the next event.
			start = i
			size = 0
		}
		size += len(event.String()) + TraceSize(batch.Traces.At(i))
	}
	n.issueChunk(publisher, clock, groups, batch.From(int64(start)))
}

// issueChunk numbers a chunk of events, logs it, and sends it along the trees of the groups that want it.
func (n *Node) issueChunk(publisher string, clock *Clock, groups []*group, batch Batch) {
	if len(batch.Events) == 0 {
		return
	}
	n.log.seq++
	n.log.latest = n.now.Unix()
	if len(groups) == 0 && n.isAlone() {
		n.noteDropped(n.log.seq, n.log.latest)
		return
	}
	p := &Chunk{
		Origin:    n.origin,
		Seq:       n.log.seq,
		At:        n.now.Unix(),
		Publisher: publisher,
		After:     clock.clone(),
		Count:     int64(len(batch.Events)),
		Events:    kqml.List(batch.Events...),
		Traces:    batch.Traces,
		Marks:     make([]Mark, len(groups)),
	}
	ids := make([]string, len(groups))
	for i, g := range groups {
		ids[i] = g.Group
		p.Marks[i] = Mark{g.Group, g.own.head}
		g.own.head = p.head(p.Marks[i]).Position
		n.markChanged(g)
	}
	slices.SortFunc(p.Marks, func(a, b Mark) int { return strings.Compare(a.Group, b.Group) })
	if len(groups) == 0 {
		p.Marks = []Mark{{Group: unwanted}}
	}
	clock.add(p)
	n.enterLog(n.keep(p))
	n.markChanged(n)
	n.carry(p, ids, n.self)
	n.trimLog()
}

func (n *Node) enterLog(k *sharedChunk) {
	k.logged = true
	n.log.bytes += k.bytes
	if k.isUnwanted() {
		n.log.unwanted = append(n.log.unwanted, k)
		return
	}
	n.log.chunks = append(n.log.chunks, k)
	for _, m := range k.Marks {
		if g := n.groups.get(m.Group); g != nil && k.Seq > g.own.start {
			g.own.chunks = append(g.own.chunks, k)
		}
	}
}

// privateChunk returns a chunk of some events, which is for one client alone.
func (n *Node) privateChunk(of *Chunk, batch Batch) *Chunk {
	n.log.seq++
	p := &Chunk{
		Origin:    n.origin,
		Seq:       n.log.seq,
		At:        n.now.Unix(),
		Publisher: of.Publisher,
		Count:     int64(len(batch.Events)),
		Events:    kqml.List(batch.Events...),
		Traces:    batch.Traces,
	}
	n.enterLog(n.keep(p)) // A restart expects to find the chunk in the log.
	n.markChanged(n)
	return p
}

// trimLog drops the oldest chunks while the log is past a limit. Those that no group wanted go first.
func (n *Node) trimLog() {
	l := &n.log
	mustGo := func(k *sharedChunk) bool {
		return l.bytes > n.limits.Log || n.isLogInTheWay() || n.since(time.Unix(k.At+1, 0)) > n.limits.Age
	}
	// Once all dispatchers have been within reach for a while, no subscription can be unheard of.
	isNeedless := func(k *sharedChunk) bool {
		return min(n.since(time.Unix(k.At, 0)), n.since(n.allUpSince)) > endedGroupGrace
	}
	for len(l.unwanted) > 0 && (mustGo(l.unwanted[0]) || isNeedless(l.unwanted[0])) {
		k := l.unwanted[0]
		l.unwanted = dropFirst(l.unwanted)
		l.unwantedTrimmed = k.Seq
		n.leaveLog(k)
	}
	for len(l.chunks) > 0 && mustGo(l.chunks[0]) {
		k := l.chunks[0]
		l.chunks = dropFirst(l.chunks)
		l.trimmed = k.Seq
		for _, m := range k.Marks {
			if g := n.groups.get(m.Group); g != nil && k.Seq > g.own.start {
				g.own.chunks = dropFirst(g.own.chunks)
			}
		}
		n.leaveLog(k)
	}
}

func (n *Node) leaveLog(k *sharedChunk) {
	n.log.bytes -= k.bytes
	k.logged = false
	n.dropIfUnused(k)
	n.noteDropped(k.Seq, k.At)
}

// checkOrigin reports whether this node is the origin that a peer takes it for, and tells
// the peer if not.
func (n *Node) checkOrigin(origin string, asker *peer) bool {
	if origin != n.origin {
		n.send(asker.name, Message{Gone: origin})
	}
	return origin == n.origin
}

// onFetch answers with the logged chunks of a stream, and with what the asker needs to count those
// that have gone.
func (n *Node) onFetch(from *peer, f *Fetch) {
	if !n.checkOrigin(f.Origin, from) {
		return
	}
	g := n.groups.get(f.Group)
	if g == nil {
		n.send(from.name, Message{Replay: &Replay{Group: f.Group, Origin: n.origin, Unheard: true}})
		return
	}
	replay := &Replay{
		Group:   f.Group,
		Origin:  n.origin,
		Trimmed: g.own.head,
		Head:    g.own.head.Seq,
		Through: n.log.seq,
	}
	if len(g.own.chunks) > 0 {
		first, _ := g.own.chunks[0].mark(g.Group)
		replay.Trimmed = first.Position
	}
	if g.own.latest > 0 {
		replay.Start = g.own.start
	}
	if f.After < replay.Start {
		replay.Late = n.latePart(g, f.After)
	}
	size := 0
	for _, k := range beyond(g.own.chunks, f.After) {
		if size >= pieceBytes {
			break
		}
		replay.Chunks = append(replay.Chunks, k.Chunk)
		size += k.bytes
	}
	n.send(from.name, Message{Replay: replay})
}

func (n *Node) onProbe(from *peer, probe *Probe) {
	if !n.checkOrigin(probe.Origin, from) {
		return
	}
	vouch := &Vouch{Probe: *probe, Through: n.log.seq}
	for g := range n.groups.all() {
		if g.own.head.Seq > probe.After {
			vouch.Grown = append(vouch.Grown, Heads{g.Group, []Head{{
				Origin:   n.origin,
				Position: g.own.head,
				At:       n.now.Unix(),
			}}})
		}
	}
	n.send(from.name, Message{Vouch: vouch})
}
