package dispatch

import "slices"

// Version is that of what dispatchers say to each other. A dispatcher that does not tell its
// version has version 1, and refuses any keyword that it does not know.
const Version = 2

// ForVersion1 returns m without what version 2 has added, or false if that leaves nothing. An
// unknown gap in a session that is handed over then looks like a counted one.
func (m Message) ForVersion1() (Message, bool) {
	switch {
	case m.Loss != nil, len(m.Copies) > 0:
		return Message{}, false
	case m.Greeting != nil:
		g := m.Greeting
		m.Greeting = &Greeting{Origin: g.Origin, URLs: g.URLs, Neighbor: g.Neighbor, Peers: g.Peers}
	case m.Replay != nil:
		r := m.Replay
		m.Replay = &Replay{Group: r.Group, Origin: r.Origin, Trimmed: r.Trimmed, Chunks: slices.Clone(r.Chunks)}
		for i, p := range r.Chunks {
			m.Replay.Chunks[i] = p.forVersion1()
		}
	case m.Carry != nil:
		m.Carry = &Carry{Groups: m.Carry.Groups, Chunk: m.Carry.Chunk.forVersion1()}
	case m.Refusal != nil:
		m.Refusal = new(*m.Refusal)
		m.Refusal.Forgotten = nil
	case m.Piece != nil:
		m.Piece = m.Piece.forVersion1()
	}
	return m, true
}

func (p *Chunk) forVersion1() *Chunk {
	if len(p.Traces) == 0 {
		return p
	}
	untraced := *p
	untraced.Traces = nil
	return &untraced
}

func (p Piece) forVersion1() *Piece {
	p.Entries = slices.Clone(p.Entries)
	for i, e := range p.Entries {
		p.Entries[i].Chunk = e.Chunk.forVersion1()
	}
	if p.State == nil {
		return &p
	}
	p.State = new(*p.State)
	p.State.Recovery = Recovery{}
	p.Subscriptions = slices.Clone(p.Subscriptions)
	for i := range p.Subscriptions {
		sub := &p.Subscriptions[i]
		sub.Since = 0
		sub.Cursors = slices.Clone(sub.Cursors)
		for j, c := range sub.Cursors {
			sub.Cursors[j] = Cursor{Origin: c.Origin, Position: c.Position, Loose: c.Loose}
		}
	}
	return &p
}
