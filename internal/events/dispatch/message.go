package dispatch

import "time"

// A Message is one thing that a dispatcher tells another. One field is set.
type Message struct {
	Greeting *Greeting `kqml:",omitempty"`
	// Briefed says that the table of groups that follows a greeting is complete.
	Briefed bool `kqml:",omitempty"`

	Announce *Record `kqml:",omitempty"`
	Stand    *Stand  `kqml:",omitempty"`
	Place    *Place  `kqml:",omitempty"`

	Carry  *Carry  `kqml:",omitempty"`
	Heads  *Heads  `kqml:",omitempty"`
	Fetch  *Fetch  `kqml:",omitempty"`
	Replay *Replay `kqml:",omitempty"`
	Probe  *Probe  `kqml:",omitempty"`
	Vouch  *Vouch  `kqml:",omitempty"`
	Gone   string  `kqml:",omitempty"` // Gone names an origin that the sender no longer is.

	Claim   *Claim    `kqml:",omitempty"`
	Refusal *Refusal  `kqml:",omitempty"`
	Piece   *Piece    `kqml:",omitempty"`
	More    *Transfer `kqml:",omitempty"`
	Taken   *Transfer `kqml:",omitempty"`

	Page *PageNews `kqml:",omitempty"`

	Loss *Loss `kqml:",omitempty"`
	// Copies lists sessions that the sender has, and the receiver may have too.
	Copies []Copy `kqml:",omitempty"`
}

// Size returns roughly the bytes of m as text.
func (m Message) Size() int {
	const item = 80 // This is about the size of a head, a cursor or a name.
	size := 128 + item*len(m.Copies)
	switch {
	case m.Greeting != nil:
		size += item * (len(m.Greeting.Peers) + len(m.Greeting.Runs))
	case m.Announce != nil:
		size += len(m.Announce.Filter) + item*len(m.Announce.Tree)
	case m.Stand != nil:
		size += item * len(m.Stand.Heads.Heads)
	case m.Place != nil:
		size += item * len(m.Place.Heads.Heads)
	case m.Heads != nil:
		size += item * len(m.Heads.Heads)
	case m.Vouch != nil:
		size += 2 * item * len(m.Vouch.Grown)
	case m.Page != nil:
		size += m.Page.size()
	case m.Carry != nil:
		size += m.Carry.Chunk.size()
	case m.Replay != nil:
		size += sizeOf(m.Replay.Chunks)
		if m.Replay.Late != nil {
			size += sizeOf(m.Replay.Late.Chunks)
		}
	case m.Piece != nil:
		for _, e := range m.Piece.Entries {
			size += e.Chunk.size()
		}
		for _, sub := range m.Piece.Subscriptions {
			size += len(sub.Filter) + item*(1+len(sub.Cursors))
		}
	}
	return size
}

func sizeOf(chunks []*Chunk) (size int) {
	for _, p := range chunks {
		size += p.size()
	}
	return size
}

// A Greeting is the first message on a channel.
type Greeting struct {
	Origin   string
	URLs     []string  `kqml:"urls"`
	Neighbor bool      `kqml:",omitempty"`
	Peers    []Address `kqml:",omitempty"`
	Runs     Runs      `kqml:",omitempty"`
}

// An Address says where a dispatcher is.
type Address struct {
	Name    string
	URLs    []string      `kqml:"urls"`
	Missing time.Duration `kqml:",omitempty"` // Missing is how long it has been out of reach.
}

// A Record says who leads a group. Of two, the higher term wins, then the one
// that has not ended, then the higher name.
type Record struct {
	Group  string
	Filter string
	Term   int64
	Leader string
	Ended  bool `kqml:",omitempty"` // Ended says that the group has no members.
	Tree   Tree `kqml:",omitempty"` // Tree is what a leader that leaves hands on.
}

// A Stand is every dispatcher's answer to a leader's record, and is sent again
// when it joins or leaves.
type Stand struct {
	Heads
	Term   int64
	Member bool `kqml:",omitempty"`
	Relay  bool `kqml:",omitempty"` // Relay says that the sender takes itself to be in the tree.
}

// A Place is a leader's word on whom a dispatcher is joined to in the tree.
type Place struct {
	Heads
	Term   int64
	Member bool     `kqml:",omitempty"`
	Edges  []string `kqml:",omitempty"`
}

// A Carry takes a chunk along one edge of the trees of some groups.
type Carry struct {
	Groups []string
	Chunk  *Chunk `kqml:"parcel"`
}

// Heads say how far some of a group's streams reach.
type Heads struct {
	Group string
	Heads []Head `kqml:",omitempty"`
}

// A Head is the last position in a stream.
type Head struct {
	Origin string
	Position
	At int64 // At is Unix time at the origin.
}

// A Fetch asks an origin for the chunks of a group that come after a number.
type Fetch struct {
	Group, Origin string
	After         int64
}

// A Replay answers a Fetch with the first of them.
type Replay struct {
	Group, Origin string
	Trimmed       Position // The log has nothing up to here.
	Chunks        []*Chunk `kqml:"parcels,omitempty"`

	Unheard bool  `kqml:",omitempty"` // Unheard says that the origin does not know the group.
	Head    int64 `kqml:",omitempty"` // The stream has no chunk after Head and up to Through.
	Through int64 `kqml:",omitempty"` // Through is the origin's last number.

	Start int64 `kqml:",omitempty"` // Start is the end of the stream's late part, if it has one.
	Late  *Late `kqml:",omitempty"` // Late is set if the Fetch was for the late part.
}

// A Probe asks an origin which of its streams have grown after a number.
type Probe struct {
	Origin string
	After  int64
}

// A Vouch answers a Probe.
type Vouch struct {
	Probe
	Through int64
	Grown   []Heads `kqml:",omitempty"`
}

// A Claim asks for a session, for a client that has moved in at the sender.
type Claim struct {
	Ticket
	Call   int64
	Origin string // Origin is the sender.
}

// A Refusal answers a Claim with an error, or with where to ask instead.
type Refusal struct {
	Call          int64
	Code, Comment string `kqml:",omitempty"`
	Ask           string `kqml:",omitempty"`

	// Forgotten is set if the sender may have lost the session in a restore.
	Forgotten *Fence `kqml:",omitempty"`
}

// A Transfer names a hand-over, and the last event number that has crossed.
type Transfer struct {
	Client string
	Move   int64
	After  int64 `kqml:",omitempty"`
}

// A Piece is part of a backlog on its way. The last has the rest of the session.
type Piece struct {
	Transfer
	To            string              // To is the origin that is to take the session.
	Entries       []Entry             `kqml:",omitempty"`
	State         *State              `kqml:",omitempty"`
	Subscriptions []SubscriptionState `kqml:",omitempty"`
}
