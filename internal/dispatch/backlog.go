package dispatch

import (
	"sort"
	"time"
)

// A session numbers its events from 1, and keeps them until the client has
// acknowledged them. Events that are lost or dropped keep their numbers, so a gap
// is a hole in the backlog, and its count is the size of the hole.

const (
	// Window is how many bytes a client is sent beyond what it has acknowledged.
	Window = 1 << 20
	// Overhead is what a delivery counts for, beside its events.
	Overhead = 256

	entryBytes = 64
)

// An Entry is a parcel in a backlog.
type Entry struct {
	First  int64 // the number of its first event
	At     time.Time
	Parcel *Parcel
}

// A Delivery is the next events for a client, or how many it has lost instead.
type Delivery struct {
	First  int64
	Lost   int64
	Parcel *Parcel
	Skip   int64 // the parcel's first events, which the client has had
}

type entry struct {
	client string
	first  int64
	at     time.Time
	parcel *kept
}

func (e entry) last() int64 { return e.first + e.parcel.Count - 1 }

type backlog struct {
	entries []entry
	bytes   int

	sent     int64
	flights  []flight // the deliveries not yet acknowledged
	inFlight int
}

type flight struct {
	last  int64
	bytes int
}

// after returns the entries that have events beyond a number.
func (b *backlog) after(number int64) []entry {
	return b.entries[sort.Search(len(b.entries), func(i int) bool { return b.entries[i].last() > number }):]
}

func (n *Node) stock(s *session, given Entry) {
	e := entry{s.Client, given.First, given.At, n.keep(given.Parcel)}
	if e.parcel.backlogs++; e.parcel.backlogs == 1 {
		n.stocked += e.parcel.bytes
	}
	s.entries, s.bytes, n.stocked = append(s.entries, e), s.bytes+e.parcel.bytes, n.stocked+entryBytes
	if n.stores(s) {
		n.note(e)
	}
}

// append gives a parcel the session's next numbers.
func (n *Node) append(s *session, p *Parcel) {
	n.stock(s, Entry{s.Last + 1, n.now, p})
	s.Last += p.Count
	n.note(s)
}

func (n *Node) unstock(s *session) {
	e := s.entries[0]
	s.entries, s.bytes, n.stocked = dropFirst(s.entries), s.bytes-e.parcel.bytes, n.stocked-entryBytes
	if e.parcel.backlogs--; e.parcel.backlogs == 0 {
		n.stocked -= e.parcel.bytes
		n.dropIfUnused(e.parcel)
	}
	if n.stores(s) {
		n.erase(e)
	}
}

func (n *Node) lose(s *session, count int64) {
	if count > 0 {
		s.Last += count
		n.note(s)
	}
}

// pump sends a present client as much as its window allows.
func (n *Node) pump(s *session) {
	for s.present() && s.sent < s.Last && s.inFlight < Window {
		d, size := Delivery{First: s.sent + 1}, Overhead
		switch next := s.after(s.sent); {
		case len(next) == 0:
			d.Lost, s.sent = s.Last-s.sent, s.Last
		case next[0].first > d.First:
			d.Lost, s.sent = next[0].first-d.First, next[0].first-1
		default:
			d.Parcel, d.Skip, s.sent = next[0].parcel.Parcel, d.First-next[0].first, next[0].last()
			size += len(d.Parcel.Events.String())
		}
		s.flights, s.inFlight = append(s.flights, flight{s.sent, size}), s.inFlight+size
		n.host.Deliver(s.Client, s.Move, d)
	}
}

// Acknowledge says that a client has taken its events up to a number.
func (n *Node) Acknowledge(client string, move, received int64) error {
	defer n.step()()
	s, err := n.present(client, move)
	if err == nil {
		err = s.checkReceived(received)
	}
	if err == nil {
		n.acknowledge(s, received)
		n.pump(s)
	}
	return err
}

func (n *Node) acknowledge(s *session, received int64) {
	if received <= s.Received {
		return
	}
	s.Received, s.sent = received, max(s.sent, received)
	for len(s.flights) > 0 && s.flights[0].last <= received {
		s.inFlight -= s.flights[0].bytes
		s.flights = dropFirst(s.flights)
	}
	for len(s.entries) > 0 && s.entries[0].last() <= received {
		n.unstock(s)
	}
	n.note(s)
}

// trimBacklog drops the oldest events, past the age limit or the given size.
func (n *Node) trimBacklog(s *session, bytes int) {
	for len(s.entries) > 0 && (s.bytes > bytes || n.since(s.entries[0].at) > n.limits.Age) {
		n.unstock(s)
	}
}

// trimBacklogs keeps all backlogs together within their limit, at the cost of the
// longest.
func (n *Node) trimBacklogs() {
	for n.stocked > n.limits.Backlogs {
		longest := 0
		for s := range n.sessions.all() {
			longest = max(longest, s.bytes)
		}
		for s := range n.sessions.all() {
			n.trimBacklog(s, longest-longest/16-1)
		}
	}
}
