package store

import (
	"encoding/binary"
	"hash/fnv"
)

// native is the byte order of bbolt's own numbers.
var native = binary.NativeEndian

// A meta is the used part of one of bbolt's first two pages, which says where a commit's pages
// are. Commits write to the two in turn.
type meta [80]byte

// The offsets of a meta's fields.
const (
	metaRoot     = 32
	metaFreelist = 48
	metaPages    = 56
	metaCommit   = 64
	metaChecksum = 72
)

func (m *meta) root() uint64     { return native.Uint64(m[metaRoot:]) }
func (m *meta) freelist() uint64 { return native.Uint64(m[metaFreelist:]) }
func (m *meta) pages() uint64    { return native.Uint64(m[metaPages:]) }
func (m *meta) commit() uint64   { return native.Uint64(m[metaCommit:]) }

func (m *meta) isSound() bool {
	sum := fnv.New64a()
	sum.Write(m[pageHeaderSize:metaChecksum])
	return sum.Sum64() == native.Uint64(m[metaChecksum:])
}

// writtenBy returns the commit that wrote a damaged meta, given that of the sound one.
// The damage may be in that very number, and then the checksum tells what it was.
func (m *meta) writtenBy(sound uint64) uint64 {
	for _, commit := range []uint64{sound + 1, sound, sound - 1} {
		mended := *m
		native.PutUint64(mended[metaCommit:], commit)
		if mended.isSound() {
			return commit
		}
	}
	return m.commit()
}

// newestMeta returns the meta of the last commit, from the first two pages of a file. If that
// one is damaged, bbolt takes the other without a word, and so would serve an older state.
func newestMeta(pages []byte) (meta, error) {
	metas := [2]meta{meta(pages), meta(pages[len(pages)/2:])}
	newest := 0
	if !metas[0].isSound() || metas[1].isSound() && metas[1].commit() > metas[0].commit() {
		newest = 1
	}
	if !metas[newest].isSound() {
		return meta{}, damage("neither of its meta pages matches its checksum")
	}
	other := 1 - newest
	if metas[other].isSound() {
		return metas[newest], nil
	}
	last := metas[newest].commit()
	if commit := metas[other].writtenBy(last); commit != last && commit != last-1 {
		return meta{}, damagef("meta page %d (of %d bytes) does not match its checksum, and may hold the last commit", other, len(pages)/2)
	}
	return metas[newest], nil
}
