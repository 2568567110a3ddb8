package store

import (
	"bytes"
	"math"
	"sort"
)

// A snapshot reads the pages of one commit. bbolt has no checksum on its pages and follows them
// blindly, so a wrong bit can make it miss a key, or find an old copy in a free page. A snapshot
// checks each page on its way to a key, and reads no others.
type snapshot struct {
	data     []byte // data is bbolt's mapping of the file.
	pageSize int
	meta     meta
	freelist page
	free     []byte // free holds the ids of the free pages, in order.

	soundLeaf *byte // soundLeaf is the start of the leaf that was checked last.
}

// maxDepth is deeper than any tree, so that a loop of pages comes to an end.
const maxDepth = 64

var errLoop = damage("its pages form a loop")

func newSnapshot(data []byte, pageSize int, m meta) (*snapshot, error) {
	s := &snapshot{data: data, pageSize: pageSize, meta: m}
	var err error
	if s.freelist, err = s.page(m.freelist()); err != nil {
		return nil, err
	}
	ids := s.freelist[pageHeaderSize:]
	count := uint64(s.freelist.count())
	// The count did not fit in the header.
	if count == math.MaxUint16 {
		count = native.Uint64(ids)
		ids = ids[8:]
	}
	if s.freelist.kind() != freelistPage || count > uint64(len(ids)/8) {
		return nil, damage("its list of free pages has a wrong header")
	}
	s.free = ids[:count*8]
	return s, nil
}

func (s *snapshot) freeCount() int        { return len(s.free) / 8 }
func (s *snapshot) freePage(i int) uint64 { return native.Uint64(s.free[i*8:]) }

// used returns the bytes in the pages that are not free.
func (s *snapshot) used() int { return len(s.data) - s.freeCount()*s.pageSize }

// hasFree reports whether any page from first to last is free.
func (s *snapshot) hasFree(first, last uint64) bool {
	i := sort.Search(s.freeCount(), func(i int) bool { return s.freePage(i) >= first })
	return i < s.freeCount() && s.freePage(i) <= last
}

// page returns a page that is in use, with those that it overflows into.
func (s *snapshot) page(id uint64) (page, error) {
	if id >= s.meta.pages() {
		return nil, damagef("it refers to page %d, beyond its end", id)
	}
	p := page(s.data[int(id)*s.pageSize:])
	last := id + p.overflow()
	if p.id() != id || last >= s.meta.pages() {
		return nil, damagef("page %d has a wrong header", id)
	}
	if s.hasFree(id, last) {
		return nil, damagef("page %d is both free and in use", id)
	}
	size := int(last-id+1) * s.pageSize
	return p[:size:size], nil
}

// node returns a page of a tree.
func (s *snapshot) node(id uint64) (page, error) {
	p, err := s.page(id)
	if err == nil && !p.hasSoundHeader(s.pageSize) {
		return nil, damagef("page %d has a wrong header", id)
	}
	return p, err
}

// child returns a child of a branch. The branch has a copy of its first key, so each vouches
// for the other.
func (s *snapshot) child(branch page, i int) (page, error) {
	p, err := s.node(branch.child(i))
	if err != nil {
		return nil, err
	}
	overlapsNext := i+1 < branch.count() && bytes.Compare(p.key(p.count()-1), branch.key(i+1)) >= 0
	if overlapsNext || !bytes.Equal(p.key(0), branch.key(i)) {
		return nil, damagef("page %d does not have the keys that page %d says it has", p.id(), branch.id())
	}
	return p, nil
}
