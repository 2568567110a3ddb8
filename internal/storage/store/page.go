package store

import (
	"bytes"
	"sort"
)

// A page is one node of a bbolt tree, in version 2 of that file format: a header, a table of
// elements, and then their keys and values, in order and with no gaps.
//
// A method may panic if the page is damaged, which guarded reports.
type page []byte

const (
	pageHeaderSize   = 16
	elementSize      = 16
	bucketHeaderSize = 16

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
)

func (p page) id() uint64       { return native.Uint64(p) }
func (p page) kind() uint16     { return native.Uint16(p[8:]) }
func (p page) count() int       { return int(native.Uint16(p[10:])) }
func (p page) overflow() uint64 { return uint64(native.Uint32(p[12:])) }
func (p page) isLeaf() bool     { return p.kind() == leafPage }

func elementOffset(i int) int { return pageHeaderSize + i*elementSize }

// span returns where an element's key starts, where its value starts, and where that ends.
func (p page) span(i int) (key, value, end int) {
	at := elementOffset(i)
	if !p.isLeaf() {
		key = at + int(native.Uint32(p[at:]))
		end = key + int(native.Uint32(p[at+4:]))
		return key, end, end
	}
	key = at + int(native.Uint32(p[at+4:]))
	value = key + int(native.Uint32(p[at+8:]))
	return key, value, value + int(native.Uint32(p[at+12:]))
}

func (p page) key(i int) []byte {
	key, value, _ := p.span(i)
	return p[key:value]
}

func (p page) value(i int) []byte {
	_, value, end := p.span(i)
	return p[value:end]
}

// child returns the page that an element of a branch leads to.
func (p page) child(i int) uint64 { return native.Uint64(p[elementOffset(i)+8:]) }

// firstAfter returns the index of the first key that is greater than the given one.
func (p page) firstAfter(key []byte) int {
	return sort.Search(p.count(), func(i int) bool { return bytes.Compare(p.key(i), key) > 0 })
}

// hasSoundHeader reports whether the header agrees with the elements. The page must have fewer
// than slack bytes to spare.
func (p page) hasSoundHeader(slack int) bool {
	if p.kind() != leafPage && p.kind() != branchPage {
		return false
	}
	if p.count() == 0 {
		// Only an empty bucket has an empty page, and that lies within its parent's.
		return p.isLeaf() && len(p) == pageHeaderSize
	}
	start, _, _ := p.span(0)
	if start != elementOffset(p.count()) || start > len(p) {
		return false
	}
	_, _, end := p.span(p.count() - 1)
	return end <= len(p) && len(p)-end < slack
}

// isSoundInline is hasSoundHeader for the one leaf of a small bucket, which has no id or padding.
func (p page) isSoundInline() bool {
	return len(p) >= pageHeaderSize && p.id() == 0 && p.isLeaf() && p.hasSoundHeader(1)
}

// checkElements makes sure that the elements leave no gaps and that their keys are in order.
func (p page) checkElements() error {
	next := elementOffset(p.count())
	var previous []byte
	for i := range p.count() {
		key, value, end := p.span(i)
		if key != next || end > len(p) || bytes.Compare(previous, p[key:value]) >= 0 {
			return damagef("the keys of page %d are out of order or out of place", p.id())
		}
		next = end
		previous = p[key:value]
	}
	return nil
}

// checkLastKey looks for a wrong bit in the length of a leaf's last key. For any other key,
// the place of the next element shows that.
func (p page) checkLastKey() error {
	if p.count() == 0 {
		return nil
	}
	key, value, end := p.span(p.count() - 1)
	if _, ok := verified(p[key:value], p[value:end]); ok {
		return nil
	}
	for bit := range 16 {
		otherValue := key + ((value - key) ^ 1<<bit)
		otherEnd := otherValue + end - value
		if otherEnd > len(p) {
			continue
		}
		if _, ok := verified(p[key:otherValue], p[otherValue:otherEnd]); ok {
			return damagef("the last key of page %d has a wrong length", p.id())
		}
	}
	return nil
}
