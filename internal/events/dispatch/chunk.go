package dispatch

import (
	"slices"
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// A Chunk is consecutive events of one publisher that the same groups want. It
// is never changed, and is shared by all who hold it.
//
// On the wire and in the store it is called a parcel.
type Chunk struct {
	Origin    string
	Seq       int64  // Seq counts all the origin's chunks.
	At        int64  // At is Unix time at the origin.
	Publisher string `kqml:",omitempty"`
	Marks     []Mark // Marks are in order of group.
	After     Clock  `kqml:",omitempty"`
	Count     int64
	Events    kqml.Value // Events is a list.
	Traces    Traces     `kqml:",omitempty"`
}

// Batch returns the chunk's events.
func (p *Chunk) Batch() Batch {
	return Batch{Events: slices.Collect(p.Events.Items()), Traces: p.Traces}
}

// A Position is a place in a stream: just after a chunk, and so many events.
type Position struct {
	Seq, Count int64
}

// A Mark says where a group's stream stood before the chunk.
type Mark struct {
	Group string
	Position
}

func (p *Chunk) mark(group string) (Mark, bool) {
	i, found := slices.BinarySearchFunc(p.Marks, group, func(m Mark, group string) int { return strings.Compare(m.Group, group) })
	if !found {
		return Mark{}, false
	}
	return p.Marks[i], true
}

func (p *Chunk) isUnwanted() bool { return len(p.Marks) == 1 && p.Marks[0].Group == unwanted }

// head returns where the marked stream stands after the chunk.
func (p *Chunk) head(m Mark) Head {
	return Head{Origin: p.Origin, Position: Position{p.Seq, m.Count + p.Count}, At: p.At}
}

// isValid reports whether a chunk from outside can be worked with.
func (p *Chunk) isValid() bool {
	if p == nil || p.Count <= 0 || p.Events.Kind() != kqml.KindList {
		return false
	}
	for i := 1; i < len(p.Marks); i++ {
		// The method mark could not find marks that are out of order.
		if p.Marks[i-1].Group >= p.Marks[i].Group {
			return false
		}
	}
	return true
}

// size is roughly what the chunk takes, in memory or as text.
func (p *Chunk) size() int {
	size := 160 + len(p.Events.String()) + p.Traces.Size() + 48*len(p.Marks)
	for i := range p.After {
		size += 64 + 32*len(p.After[i].Steps)
	}
	return size
}

type chunkID struct {
	Origin string
	Seq    int64
}

// A sharedChunk is a chunk that is in the log or in backlogs. It is stored, and counted, once.
type sharedChunk struct {
	*Chunk
	bytes    int
	logged   bool
	backlogs int

	receipt *Receipt // receipt is set for an event that was given to one client.
}

func (k *sharedChunk) id() chunkID { return chunkID{k.Origin, k.Seq} }

// keep returns the one shared copy of a chunk, and stores it if it is new.
func (n *Node) keep(p *Chunk) *sharedChunk {
	k := n.chunks[chunkID{p.Origin, p.Seq}]
	if k == nil {
		k = &sharedChunk{Chunk: p, bytes: p.size()}
		n.chunks[k.id()] = k
		n.keptBytes += k.bytes
		n.markChanged(k)
	}
	return k
}

func (n *Node) dropIfUnused(k *sharedChunk) {
	if !k.logged && k.backlogs == 0 {
		delete(n.chunks, k.id())
		n.keptBytes -= k.bytes
		n.markDeleted(k)
	}
}
