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

// An Entry is a chunk in a backlog.
type Entry struct {
	First int64 // First is the number of its first event.
	At    time.Time
	Chunk *Chunk `kqml:"parcel"`
}

// A Delivery is the next events for a client, or how many it has lost instead.
type Delivery struct {
	First int64
	Lost  int64
	// Unknown says that nobody knows how many it has lost. Lost is then only the numbers that the gap
	// takes up.
	Unknown bool
	Chunk   *Chunk
	Skip    int64 // Skip counts the chunk's first events, which the client has had.
}

type entry struct {
	client string
	first  int64
	at     time.Time
	chunk  *sharedChunk
}

func (e entry) last() int64 { return e.first + e.chunk.Count - 1 }

// A backlog holds a session's events until its client has acknowledged them.
type backlog struct {
	entries []entry
	bytes   int

	sent      int64
	unacked   []unackedDelivery // unacked holds the deliveries not yet acknowledged.
	inFlight  int
	unsentGap int64 // unsentGap is the last number of an unknown gap that has certainly not been sent.
}

// An unackedDelivery is a delivery that counts against the client's window.
type unackedDelivery struct {
	last  int64
	bytes int
}

// after returns the entries that have events beyond a number.
func (b *backlog) after(number int64) []entry {
	first := sort.Search(len(b.entries), func(i int) bool { return b.entries[i].last() > number })
	return b.entries[first:]
}

// addEntry appends an entry to a backlog, and accounts for its bytes.
func (n *Node) addEntry(s *session, given Entry) {
	e := entry{client: s.Client, first: given.First, at: given.At, chunk: n.keep(given.Chunk)}
	e.chunk.backlogs++
	if e.chunk.backlogs == 1 {
		n.backlogBytes += e.chunk.bytes
	}
	s.entries = append(s.entries, e)
	s.bytes += e.chunk.bytes
	n.backlogBytes += entryBytes
	n.entries++
	if n.stores(s) {
		n.markChanged(e)
	}
}

// append gives a chunk the session's next numbers.
func (n *Node) append(s *session, p *Chunk) {
	n.addEntry(s, Entry{First: s.Last + 1, At: n.now, Chunk: p})
	s.Last += p.Count
	n.markChanged(s)
}

// dropOldestEntry removes the first entry of a backlog, whether or not its client has had it.
func (n *Node) dropOldestEntry(s *session) {
	e := s.entries[0]
	s.entries = dropFirst(s.entries)
	s.bytes -= e.chunk.bytes
	n.backlogBytes -= entryBytes
	n.entries--
	if e.chunk.receipt != nil {
		e.chunk.receipt.settle()
		e.chunk.receipt = nil
	}
	e.chunk.backlogs--
	if e.chunk.backlogs == 0 {
		n.backlogBytes -= e.chunk.bytes
		n.dropIfUnused(e.chunk)
	}
	if n.stores(s) {
		n.markDeleted(e)
	}
}

// addGap uses up some of a session's numbers, which its client sees as a gap of that many events.
func (n *Node) addGap(s *session, count int64) {
	if count > 0 {
		s.Last += count
		n.markChanged(s)
	}
}

// sendBacklog sends a present client as much as its window allows.
func (n *Node) sendBacklog(s *session) {
	for s.present() && s.sent < s.Last && s.inFlight < Window {
		d := Delivery{First: s.sent + 1}
		size := Overhead
		switch next := s.after(s.sent); {
		case len(next) == 0:
			d = s.nextGap(Span{d.First, s.Last})
			s.sent += d.Lost
		case next[0].first > d.First:
			d = s.nextGap(Span{d.First, next[0].first - 1})
			s.sent += d.Lost
		default:
			d.Chunk = next[0].chunk.Chunk
			d.Skip = d.First - next[0].first
			s.sent = next[0].last()
			size += len(d.Chunk.Events.String()) + d.Chunk.Traces.Size()
		}
		s.unacked = append(s.unacked, unackedDelivery{s.sent, size})
		s.inFlight += size
		if s.sent >= s.unsentGap {
			s.unsentGap = 0
		}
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
		n.sendBacklog(s)
	}
	return err
}

// acknowledge frees a session's events up to a number, and the part of its window that they took.
func (n *Node) acknowledge(s *session, received int64) {
	if received <= s.Received {
		return
	}
	s.Received = received
	s.sent = max(s.sent, received)
	for len(s.unacked) > 0 && s.unacked[0].last <= received {
		s.inFlight -= s.unacked[0].bytes
		s.unacked = dropFirst(s.unacked)
	}
	for len(s.entries) > 0 && s.entries[0].last() <= received {
		n.dropOldestEntry(s)
	}
	for len(s.Unknown) > 0 && s.Unknown[0].Last <= received {
		s.Unknown = s.Unknown[1:]
	}
	n.markChanged(s)
}

// trimBacklog drops the oldest events, past the age limit or the given size.
func (n *Node) trimBacklog(s *session, bytes int) {
	for len(s.entries) > 0 && (s.bytes > bytes || n.since(s.entries[0].at) > n.limits.Age) {
		n.dropOldestEntry(s)
	}
}

// trimBacklogs keeps all backlogs together within their limit, at the cost of the
// longest.
func (n *Node) trimBacklogs() {
	for n.backlogBytes > n.limits.Backlogs {
		longest := 0
		for s := range n.sessions.all() {
			longest = max(longest, s.bytes)
		}
		for s := range n.sessions.all() {
			n.trimBacklog(s, longest-longest/16-1)
		}
	}
}
