package store

import "math/bits"

// eachBucket visits the name and the header of each bucket. There are only a few.
func (s *snapshot) eachBucket(visit func(name, header []byte)) error {
	top, err := s.node(s.meta.root())
	if err != nil {
		return err
	}
	_, err = s.eachLeaf(top, nil, 0, func(leaf page) (bool, error) {
		for i := range leaf.count() {
			visit(leaf.key(i), leaf.value(i))
		}
		return true, nil
	})
	return err
}

// bucketRoot returns the root page of a bucket. That of a small one follows its header.
func (s *snapshot) bucketRoot(header []byte) (page, error) {
	id := native.Uint64(header)
	inline := page(header[bucketHeaderSize:len(header):len(header)])
	switch {
	case id != 0 && len(inline) == 0:
		return s.node(id)
	case id == 0 && inline.isSoundInline():
		return inline, nil
	}
	return nil, damage("a bucket has a wrong header")
}

// bucket returns the root page of a bucket, or nil if it has never been made.
func (s *snapshot) bucket(name string) (page, error) {
	var header, lookalike []byte
	err := s.eachBucket(func(other, otherHeader []byte) {
		if string(other) == name {
			header = otherHeader
		} else if looksLike(other, name) {
			lookalike = other
		}
	})
	switch {
	case err != nil:
		return nil, err
	case header != nil:
		return s.bucketRoot(header)
	case name == metaBucket:
		return nil, damage("it has no format version, and may not be Bond's")
	}
	// A bucket's name has no checksum, so the file has a note of each bucket that was written to.
	noted, err := s.isNoted(name)
	if err != nil {
		return nil, err
	}
	if noted {
		return nil, damagef("its bucket %s is missing", name)
	}
	if lookalike == nil {
		return nil, nil
	}
	// An older release makes no notes.
	if noted, err := s.isNoted(string(lookalike)); noted || err != nil {
		return nil, err
	}
	return nil, damagef("it has a bucket %q, and none %q", lookalike, name)
}

// noteKey returns the key, in the meta bucket, that says that a bucket exists.
func noteKey(bucket string) []byte { return []byte("bucket/" + bucket) }

func (s *snapshot) isNoted(bucket string) (bool, error) {
	root, err := s.bucket(metaBucket)
	if err != nil {
		return false, err
	}
	note, err := s.find(root, noteKey(bucket))
	return note.key != nil, err
}

// looksLike reports whether two names differ in just one bit.
func looksLike(a []byte, b string) bool {
	if len(a) != len(b) {
		return false
	}
	different := 0
	for i := range a {
		different += bits.OnesCount8(a[i] ^ b[i])
	}
	return different == 1
}
