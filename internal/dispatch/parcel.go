package dispatch

import (
	"slices"
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// A Parcel is consecutive events of one publisher that the same groups want. It
// is never changed, and is shared by all who hold it.
type Parcel struct {
	Origin    string
	Seq       int64  // counts all the origin's parcels
	At        int64  // Unix time at the origin
	Publisher string `kqml:",omitempty"`
	Marks     []Mark // in order of group
	After     Clock  `kqml:",omitempty"`
	Count     int64
	Events    kqml.Value // a list
}

// A Position is a place in a stream: just after a parcel, and so many events.
type Position struct {
	Seq, Count int64
}

// A Mark says where a group's stream stood before the parcel.
type Mark struct {
	Group string
	Position
}

func (p *Parcel) mark(group string) (Mark, bool) {
	i, found := slices.BinarySearchFunc(p.Marks, group, func(m Mark, group string) int { return strings.Compare(m.Group, group) })
	if !found {
		return Mark{}, false
	}
	return p.Marks[i], true
}

// head returns where the marked stream stands after the parcel.
func (p *Parcel) head(m Mark) Head { return Head{p.Origin, Position{p.Seq, m.Count + p.Count}, p.At} }

// sound reports whether a parcel from outside can be worked with.
func (p *Parcel) sound() bool {
	if p == nil || p.Count <= 0 || p.Events.Kind() != kqml.KindList {
		return false
	}
	for i := 1; i < len(p.Marks); i++ {
		if p.Marks[i-1].Group >= p.Marks[i].Group { // mark could not find them
			return false
		}
	}
	return true
}

// size is roughly what the parcel takes, in memory or as text.
func (p *Parcel) size() int {
	size := 160 + len(p.Events.String()) + 48*len(p.Marks)
	for i := range p.After {
		size += 64 + 32*len(p.After[i].Steps)
	}
	return size
}

type parcelID struct {
	Origin string
	Seq    int64
}

// A kept parcel is in the log or in backlogs. It is stored, and counted, once.
type kept struct {
	*Parcel
	bytes    int
	logged   bool
	backlogs int
}

func (k *kept) id() parcelID { return parcelID{k.Origin, k.Seq} }

func (n *Node) keep(p *Parcel) *kept {
	k := n.parcels[parcelID{p.Origin, p.Seq}]
	if k == nil {
		k = &kept{Parcel: p, bytes: p.size()}
		n.parcels[k.id()] = k
		n.note(k)
	}
	return k
}

func (n *Node) dropIfUnused(k *kept) {
	if !k.logged && k.backlogs == 0 {
		delete(n.parcels, k.id())
		n.erase(k)
	}
}
