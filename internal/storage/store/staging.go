package store

import (
	"bytes"
	"hash/crc32"
	"slices"

	"go.etcd.io/bbolt"
)

// A staging puts changes into a transaction. It first checks the pages that bbolt will copy,
// since a copy of a damaged page could look sound.
type staging struct {
	tx      *bbolt.Tx
	before  *snapshot
	buckets map[string]*stagedBucket
	checked map[*byte]bool // checked is a set of pages, keyed by their start.
	deleted []string       // deleted lists the damaged keys that have been deleted.
	growth  int            // growth is in bytes of data.
}

type stagedBucket struct {
	*bbolt.Bucket
	root        page // root is the root before this commit. It is nil for a new bucket.
	onlyAppends bool
}

func (f *file) stage(tx *bbolt.Tx, changes []Change, policy limitPolicy) error {
	if uint64(tx.ID()) != f.synced.commit()+1 {
		return damage("its newest meta page has changed")
	}
	before, err := f.snapshot()
	if err != nil {
		return err
	}
	s := staging{tx: tx, before: before, buckets: map[string]*stagedBucket{}, checked: map[*byte]bool{}}
	for i, c := range changes {
		if i+1 < len(changes) && changes[i+1].Key == c.Key && changes[i+1].Bucket == c.Bucket {
			continue // The next change replaces this one.
		}
		if err := s.add(c); err != nil {
			return err
		}
	}
	for _, b := range s.buckets {
		// bbolt splits a page in half. Keys that come in order would never fill the first half.
		if b.onlyAppends && f.maxSize > 0 {
			b.FillPercent = 1
		}
	}
	return f.setLimit(policy, s.growth)
}

func (s *staging) add(c Change) error {
	b, err := s.bucket(c.Bucket)
	if err != nil {
		return err
	}
	key := []byte(c.Key)
	old, err := s.before.find(b.root, key)
	if err != nil {
		return err
	}
	hasDamagedKey := old.key != nil && !bytes.Equal(old.key, key)
	if hasDamagedKey {
		if err := s.deleteDamaged(b, old); err != nil {
			return err
		}
	}
	if err := s.checkPath(b.root, key, c.Value == nil || hasDamagedKey); err != nil {
		return err
	}
	if old.key != nil {
		s.growth -= elementSize + len(key) + len(old.stored)
	}
	b.onlyAppends = b.onlyAppends && old.atEnd
	if c.Value == nil {
		return b.Delete(key)
	}
	s.growth += elementSize + len(key) + len(c.Value) + crc32.Size
	return b.Put(key, withChecksum(key, c.Value))
}

// deleteDamaged deletes a record whose key is damaged.
func (s *staging) deleteDamaged(b *stagedBucket, r record) error {
	// The damaged key may lead bbolt to another leaf, or to another record.
	if !bytes.Equal(b.Get(r.key), r.stored) {
		return damagef("the record under %q is out of place", r.key)
	}
	s.deleted = append(s.deleted, string(r.key))
	return b.Delete(bytes.Clone(r.key))
}

// bucket makes a bucket if need be, and the note that it exists.
func (s *staging) bucket(name string) (*stagedBucket, error) {
	if b := s.buckets[name]; b != nil {
		return b, nil
	}
	root, err := s.before.bucket(name)
	if err != nil {
		return nil, err
	}
	bucket, err := s.tx.CreateBucketIfNotExists([]byte(name))
	if err != nil {
		return nil, err
	}
	b := &stagedBucket{Bucket: bucket, root: root, onlyAppends: true}
	s.buckets[name] = b
	noted, err := s.before.isNoted(name)
	if err != nil || noted || name == metaBucket {
		return b, err
	}
	return b, s.add(Change{Bucket: metaBucket, Key: string(noteKey(name)), Value: []byte{}})
}

// checkPath checks the pages on the way to a key. After a deletion bbolt may merge a page
// with the one beside it, so then it checks those too.
func (s *staging) checkPath(root page, key []byte, deletes bool) error {
	if root == nil {
		return nil
	}
	leaf, path, err := s.before.descend(root, key, make([]step, 0, 8))
	if err != nil {
		return err
	}
	for _, step := range path {
		if err := s.checkOnce(step.branch); err != nil {
			return err
		}
		if !deletes {
			continue
		}
		for _, i := range [...]int{step.index - 1, step.index + 1} {
			if i < 0 || i == step.branch.count() {
				continue
			}
			sibling, err := s.before.child(step.branch, i)
			if err != nil {
				return err
			}
			if err := s.checkOnce(sibling); err != nil {
				return err
			}
		}
	}
	return s.checkOnce(leaf)
}

func (s *staging) checkOnce(p page) error {
	if s.checked[&p[0]] {
		return nil
	}
	s.checked[&p[0]] = true
	if err := p.checkElements(); err != nil || !p.isLeaf() {
		return err
	}
	// A damaged key is noticed only while it stands where the sound one would.
	for i := range p.count() {
		original, _ := originalKey(p.key(i), p.value(i))
		if !bytes.Equal(original, p.key(i)) && !slices.Contains(s.deleted, string(p.key(i))) {
			return damagef("the key of %q has a wrong bit, and its page cannot change until it is deleted", original)
		}
	}
	return p.checkLastKey()
}
