package dispatch

import (
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
)

// This file keeps a node's records within the size of its store. A commit that does not fit stops
// everything, even what would free space, so the node must never come to that. The log gives way
// first. When the backlogs alone fill the room, the node takes in no more events, but clients can
// still come for theirs, unsubscribe and end.

const (
	// storeOverhead is how much larger a store can be than its records: its pages may be half
	// empty, and a commit copies those that it changes.
	storeOverhead = 3

	storedEntryBytes   = 256
	storedSessionBytes = 512
	storedPostBytes    = 96
)

// room returns how many bytes the records may have.
func (n *Node) room() int { return n.config.MaxBytes / storeOverhead }

// clientBytes returns roughly what is stored for clients, apart from their events.
func (n *Node) clientBytes() int {
	publishers := storedPostBytes * n.postStreams
	return storedEntryBytes*n.entries + storedSessionBytes*n.sessions.len() + n.subscribed + n.tableSize + publishers
}

// isLogInTheWay reports whether the log must give way.
func (n *Node) isLogInTheWay() bool {
	return n.config.MaxBytes > 0 && n.keptBytes+n.clientBytes() > n.room()
}

// isFull reports whether the records would pass their room with so many more bytes, even with no log.
func (n *Node) isFull(more int) bool {
	return n.config.MaxBytes > 0 && n.backlogBytes+n.clientBytes()+more > n.room()
}

// CheckSpace returns why the node cannot take in events of so many bytes, or nil. The last events
// that it takes may pass the room by the size of one.
func (n *Node) CheckSpace(bytes int) error {
	if !n.isFull(max(0, bytes-MaxEventSize)) {
		return nil
	}
	if storedPostBytes*n.postStreams > n.room()/2 {
		return fault.Errorf(store.ErrFull, "the store of %s is full of the records of %d durable objects that have published: raise data-size, which is %d bytes",
			n.self.name, n.postStreams, n.config.MaxBytes)
	}
	return fault.Errorf(store.ErrFull, "the store of %s is full of events that its subscribers have yet to take, at a data-size of %d bytes: "+
		"have them take those or unsubscribe, or raise data-size", n.self.name, n.config.MaxBytes)
}

// mustWaitForSpace reports whether a chunk from elsewhere has to stay in its origin's log for now.
// A client that keeps up is never made to wait.
func (n *Node) mustWaitForSpace(s *session, p *Chunk) bool {
	keepsUp := s.present() && len(s.entries) == 0
	return n.isFull(0) && p.Origin != n.origin && !keepsUp
}
