package roles

import "math/rand/v2"

// axes is how many coordinates of a point are indexed. Leaving out the others only finds more candidates.
const axes = 3

type coordinates [axes]float64

// A box has sides that are parallel to the axes, and includes them.
type box struct{ low, high coordinates }

func (b *box) overlaps(other *box) bool {
	for axis := range axes {
		if b.high[axis] < other.low[axis] || other.high[axis] < b.low[axis] {
			return false
		}
	}
	return true
}

func (b *box) extendOver(other *box) {
	for axis := range axes {
		b.low[axis] = min(b.low[axis], other.low[axis])
		b.high[axis] = max(b.high[axis], other.high[axis])
	}
}

// A ball is all that lies within a radius of a centre. The centre is finite, but the radius need not be.
type ball struct {
	center coordinates
	radius float64
}

func (b ball) box() (around box) {
	for axis, at := range b.center {
		around.low[axis] = at - b.radius
		around.high[axis] = at + b.radius
	}
	return around
}

// A boxTree gives each item a ball, and finds the items whose balls may meet another.
// Unlike a grid it has no cell size, so it suits any unit of length and any mix of radii.
//
// It is a treap: a search tree that random priorities keep balanced. Its entries are in the
// Z-order of their centres, so those of a subtree lie close together. A search skips
// each subtree whose bounding box it misses. The zero value is an empty tree.
type boxTree[T comparable] struct {
	root    *boxEntry[T]
	entries map[T]*boxEntry[T]
	serial  uint64
}

type boxEntry[T comparable] struct {
	item     T
	box      box
	cell     [axes]uint64 // This is the centre in fixed point.
	serial   uint64       // This orders the entries of one cell.
	priority uint64

	left, right *boxEntry[T]
	bounds      box // This covers the whole subtree.
}

// add adds an item that is not in the tree.
func (t *boxTree[T]) add(item T, b ball) {
	t.serial++
	e := &boxEntry[T]{item: item, box: b.box(), cell: cellOf(b.center), serial: t.serial, priority: rand.Uint64()}
	if t.entries == nil {
		t.entries = map[T]*boxEntry[T]{}
	}
	t.entries[item] = e
	t.root = t.root.with(e)
}

// remove does nothing for an item that is not in the tree.
func (t *boxTree[T]) remove(item T) {
	if e := t.entries[item]; e != nil {
		delete(t.entries, item)
		t.root = t.root.without(e)
	}
}

// collect adds to found every item whose ball meets b, and some whose balls come close.
func (t *boxTree[T]) collect(b ball, found map[T]bool) {
	wanted := b.box()
	t.root.collect(&wanted, found)
}

func (e *boxEntry[T]) collect(wanted *box, found map[T]bool) {
	if e == nil || !e.bounds.overlaps(wanted) {
		return
	}
	if e.box.overlaps(wanted) {
		found[e.item] = true
	}
	e.left.collect(wanted, found)
	e.right.collect(wanted, found)
}

// cellOf only decides the order of entries, so what it rounds off can cost time but never a result.
func cellOf(center coordinates) (cell [axes]uint64) {
	const (
		cellsPerUnit = 1 << 24
		furthest     = 1 << 61
	)
	for axis, at := range center {
		clamped := min(max(at*cellsPerUnit, -furthest), furthest)
		cell[axis] = uint64(int64(clamped) + furthest)
	}
	return cell
}

// precedes gives the Z-order, in which the axis that differs in the highest bit decides.
func (e *boxEntry[T]) precedes(other *boxEntry[T]) bool {
	deciding := 0
	var highest uint64
	for axis := range axes {
		difference := e.cell[axis] ^ other.cell[axis]
		hasHigherBit := difference&^highest > highest
		if hasHigherBit {
			deciding = axis
			highest = difference
		}
	}
	if highest == 0 {
		return e.serial < other.serial
	}
	return e.cell[deciding] < other.cell[deciding]
}

// with returns the subtree with one more entry.
func (e *boxEntry[T]) with(added *boxEntry[T]) *boxEntry[T] {
	switch {
	case e == nil || added.priority > e.priority:
		added.left, added.right = e.split(added)
		return added.refit()
	case added.precedes(e):
		e.left = e.left.with(added)
	default:
		e.right = e.right.with(added)
	}
	e.bounds.extendOver(&added.box)
	return e
}

// without returns the subtree without one of its entries.
func (e *boxEntry[T]) without(removed *boxEntry[T]) *boxEntry[T] {
	switch {
	case e == removed:
		return e.left.join(e.right)
	case removed.precedes(e):
		e.left = e.left.without(removed)
	default:
		e.right = e.right.without(removed)
	}
	return e.refit()
}

// split divides the subtree into the entries that precede at, and the others.
func (e *boxEntry[T]) split(at *boxEntry[T]) (before, after *boxEntry[T]) {
	if e == nil {
		return nil, nil
	}
	if e.precedes(at) {
		e.right, after = e.right.split(at)
		return e.refit(), after
	}
	before, e.left = e.left.split(at)
	return before, e.refit()
}

// join returns one subtree for two. All entries of e must precede those of after.
func (e *boxEntry[T]) join(after *boxEntry[T]) *boxEntry[T] {
	switch {
	case e == nil:
		return after
	case after == nil:
		return e
	case e.priority > after.priority:
		e.right = e.right.join(after)
		return e.refit()
	}
	after.left = e.join(after.left)
	return after.refit()
}

// refit works out the bounds again after the children have changed, and returns e.
func (e *boxEntry[T]) refit() *boxEntry[T] {
	e.bounds = e.box
	if e.left != nil {
		e.bounds.extendOver(&e.left.bounds)
	}
	if e.right != nil {
		e.bounds.extendOver(&e.right.bounds)
	}
	return e
}
