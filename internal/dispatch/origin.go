package dispatch

import (
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file is a dispatcher's part as an origin: it accepts events, logs them,
// and answers those who have missed some.

const (
	parcelBytes = 8 << 10   // a parcel ends with the event that passes this
	pieceBytes  = 512 << 10 // likewise a Replay or a Piece
)

// A log holds the latest parcels of this origin.
type log struct {
	seq     int64 // of the last one ever
	trimmed int64 // of the last one dropped
	parcels []*kept
	bytes   int
}

// An outflow is this origin's stream in one group.
type outflow struct {
	start   int64 // the origin's last parcel before it heard of the group
	head    Position
	parcels []*kept // those still in the log
}

func (n *Node) startOutflow(g *group, start int64, head Position) {
	if g.own = (outflow{start: start, head: head}); head.Seq > 0 {
		g.spread(Head{n.origin, head, n.now.Unix()})
	}
}

// Publish accepts events from a client, which numbers its own from 1. Those that
// it has sent before are passed over.
func (n *Node) Publish(client string, move, first int64, events []kqml.Value) error {
	defer n.step()()
	s, err := n.present(client, move)
	if err != nil {
		return err
	} else if first < 1 || first > s.Published+1 {
		return object.ErrBadArgument.Errorf("the client's next event is number %d, not %d", s.Published+1, first)
	}
	events = events[min(s.Published+1-first, int64(len(events))):]
	s.Published += int64(len(events))
	n.note(s)
	n.accept(client, &s.Clock, events)
	return nil
}

// PublishPlain accepts events from a client that has no ticket.
func (n *Node) PublishPlain(events []kqml.Value) {
	defer n.step()()
	n.accept("", &n.plain, events)
}

func (n *Node) accept(publisher string, clock *Clock, events []kqml.Value) {
	n.counts.Published += int64(len(events))
	var groups, next []*group
	start, size := 0, 0
	for i, event := range events {
		if next = n.match(next[:0], event); size > parcelBytes || !slices.Equal(next, groups) {
			n.issue(publisher, clock, groups, events[start:i])
			groups, next, start, size = next, groups, i, 0
		}
		size += len(event.String())
	}
	n.issue(publisher, clock, groups, events[start:])
}

func (n *Node) issue(publisher string, clock *Clock, groups []*group, events []kqml.Value) {
	if len(groups) == 0 {
		return
	}
	n.log.seq++
	p := &Parcel{
		Origin: n.origin, Seq: n.log.seq, At: n.now.Unix(), Publisher: publisher, After: clock.clone(),
		Count: int64(len(events)), Events: kqml.List(events...), Marks: make([]Mark, len(groups)),
	}
	ids := make([]string, len(groups))
	for i, g := range groups {
		ids[i], p.Marks[i] = g.Group, Mark{g.Group, g.own.head}
		g.own.head = p.head(p.Marks[i]).Position
		n.note(g)
	}
	slices.SortFunc(p.Marks, func(a, b Mark) int { return strings.Compare(a.Group, b.Group) })
	clock.add(p)
	n.enterLog(n.keep(p))
	n.note(n)
	n.carry(p, ids, n.self)
	n.trimLog()
}

func (n *Node) enterLog(k *kept) {
	k.logged = true
	n.log.parcels, n.log.bytes = append(n.log.parcels, k), n.log.bytes+k.bytes
	for _, m := range k.Marks {
		if g := n.groups.get(m.Group); g != nil && k.Seq > g.own.start {
			g.own.parcels = append(g.own.parcels, k)
		}
	}
}

func (n *Node) trimLog() {
	for l := &n.log; len(l.parcels) > 0; {
		k := l.parcels[0]
		if l.bytes <= n.limits.Log && n.since(time.Unix(k.At+1, 0)) <= n.limits.Age {
			return
		}
		l.parcels, l.bytes, l.trimmed, k.logged = dropFirst(l.parcels), l.bytes-k.bytes, k.Seq, false
		for _, m := range k.Marks {
			if g := n.groups.get(m.Group); g != nil && k.Seq > g.own.start {
				g.own.parcels = dropFirst(g.own.parcels)
			}
		}
		n.dropIfUnused(k)
		n.note(n)
	}
}

// is reports whether this node is the origin that a peer takes it for, and tells
// the peer if not.
func (n *Node) is(origin string, asker *peer) bool {
	if origin != n.origin {
		n.send(asker.name, Message{Gone: origin})
	}
	return origin == n.origin
}

func (n *Node) onFetch(from *peer, f *Fetch) {
	if !n.is(f.Origin, from) {
		return
	}
	replay := &Replay{Group: f.Group, Origin: n.origin}
	if g := n.groups.get(f.Group); g != nil {
		logged := g.own.parcels
		if replay.Trimmed = g.own.head; len(logged) > 0 {
			first, _ := logged[0].mark(g.Group)
			replay.Trimmed = first.Position
		}
		i := sort.Search(len(logged), func(i int) bool { return logged[i].Seq > f.After })
		for size := 0; i < len(logged) && size < pieceBytes; i++ {
			replay.Parcels, size = append(replay.Parcels, logged[i].Parcel), size+logged[i].bytes
		}
	}
	n.send(from.name, Message{Replay: replay})
}

func (n *Node) onProbe(from *peer, probe *Probe) {
	if !n.is(probe.Origin, from) {
		return
	}
	vouch := &Vouch{Probe: *probe, Through: n.log.seq}
	for g := range n.groups.all() {
		if g.own.head.Seq > probe.After {
			vouch.Grown = append(vouch.Grown, Heads{g.Group, []Head{{n.origin, g.own.head, n.now.Unix()}}})
		}
	}
	n.send(from.name, Message{Vouch: vouch})
}
