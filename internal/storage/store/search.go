package store

import (
	"bytes"
	"slices"
)

// A step is a branch, and the index of the child that a search took there.
type step struct {
	branch page
	index  int
}

// descend returns the leaf where a key belongs, and appends the way there to path.
func (s *snapshot) descend(p page, key []byte, path []step) (page, []step, error) {
	for !p.isLeaf() {
		if len(path) == maxDepth {
			return nil, nil, errLoop
		}
		i := max(p.firstAfter(key)-1, 0)
		path = append(path, step{p, i})
		var err error
		if p, err = s.child(p, i); err != nil {
			return nil, nil, err
		}
	}
	return p, path, s.checkLeaf(p)
}

// checkLeaf remembers the last sound one. The changes of a commit are sorted, so it often comes again.
func (s *snapshot) checkLeaf(p page) error {
	if s.soundLeaf == &p[0] {
		return nil
	}
	if err := p.checkElements(); err != nil {
		return err
	}
	s.soundLeaf = &p[0]
	return nil
}

// A record is a key and its value with the checksum, as they are in the file.
type record struct {
	key    []byte // key is nil if there is no record. If it is damaged, it is not the key that was asked for.
	stored []byte
	atEnd  bool // atEnd says that there is no record, and that it would be the last in its leaf.
}

// find returns the record of a key in the tree under root. Before it says that there is none,
// it looks for damage that could be hiding it.
func (s *snapshot) find(root page, key []byte) (record, error) {
	if root == nil {
		return record{atEnd: true}, nil
	}
	leaf, path, err := s.descend(root, key, make([]step, 0, 8))
	if err != nil {
		return record{}, err
	}
	next := leaf.firstAfter(key)
	if next > 0 && bytes.Equal(leaf.key(next-1), key) {
		return recordAt(leaf, next-1), nil
	}
	if next >= leaf.count()-1 {
		if err := leaf.checkLastKey(); err != nil {
			return record{}, err
		}
	}
	// The leaf is in order, so the record can only be a neighbour, under a damaged key.
	var neighbours [2]record
	if next > 0 {
		neighbours[0] = recordAt(leaf, next-1)
	}
	if next < leaf.count() {
		neighbours[1] = recordAt(leaf, next)
	} else if neighbours[1], err = s.recordAfter(path); err != nil {
		return record{}, err
	}
	for _, neighbour := range neighbours {
		if len(neighbour.key) != len(key) {
			continue
		}
		if _, ok := verified(key, neighbour.stored); ok {
			return neighbour, nil
		}
		if _, known := originalKey(neighbour.key, neighbour.stored); !known && halfAlike(neighbour.key, key) {
			return record{}, damagef("the record under %q does not match its checksum, and may be that of %q", neighbour.key, key)
		}
	}
	return record{atEnd: next == leaf.count()}, nil
}

func recordAt(leaf page, i int) record { return record{key: leaf.key(i), stored: leaf.value(i)} }

// halfAlike reports whether two keys of one length have at least half of their bytes in common.
// A checksum cannot say whether a key is damaged as well as its value. If any such record were
// suspected of being any other, one damaged value would harm the keys around it.
func halfAlike(a, b []byte) bool {
	same := 0
	for i := range a {
		if a[i] == b[i] {
			same++
		}
	}
	return same*2 >= len(a)
}

// recordAfter returns the first record after the leaf that a path leads to, if there is one.
// That also checks the branch's key that kept the search from going further to the right.
func (s *snapshot) recordAfter(path []step) (record, error) {
	for _, step := range slices.Backward(path) {
		if step.index+1 == step.branch.count() {
			continue
		}
		child, err := s.child(step.branch, step.index+1)
		if err != nil {
			return record{}, err
		}
		leaf, _, err := s.descend(child, nil, nil)
		if err != nil {
			return record{}, err
		}
		return recordAt(leaf, 0), nil
	}
	return record{}, nil
}

// eachLeaf visits the leaves under p in order, until visit returns false. It starts with the
// one where the key from belongs.
func (s *snapshot) eachLeaf(p page, from []byte, depth int, visit func(page) (bool, error)) (more bool, err error) {
	if depth == maxDepth {
		return false, errLoop
	}
	if err := p.checkElements(); err != nil {
		return false, err
	}
	if p.isLeaf() {
		return visit(p)
	}
	for i := max(p.firstAfter(from)-1, 0); i < p.count(); i++ {
		child, err := s.child(p, i)
		if err != nil {
			return false, err
		}
		if more, err := s.eachLeaf(child, from, depth+1, visit); !more {
			return false, err
		}
	}
	return true, nil
}
