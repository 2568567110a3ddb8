// Package octets tests text eight bytes at a time, as the bytes of one integer.
package octets

import (
	"math/bits"
	"unicode/utf8"
	"unsafe"

	vectorutf8 "github.com/segmentio/asm/utf8"
)

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// Short is the length beyond which a library's vector instructions are worth the call.
const Short = 32

// A Word holds eight bytes, with the first one lowest.
type Word uint64

// Flags pick out bytes of a Word. Only the first is sure to be right.
type Flags uint64

// At returns s[i:i+8]. The compiler makes that one load.
func At(s string, i int) Word {
	s = s[i : i+8]
	return Word(s[0]) | Word(s[1])<<8 | Word(s[2])<<16 | Word(s[3])<<24 |
		Word(s[4])<<32 | Word(s[5])<<40 | Word(s[6])<<48 | Word(s[7])<<56
}

// Equal flags the bytes that are c.
func (w Word) Equal(c byte) Flags { return (w ^ lowBits*Word(c)).Below(1) }

// Below flags the bytes that are less than c, which must be ASCII.
func (w Word) Below(c byte) Flags { return Flags((w - lowBits*Word(c)) &^ w & highBits) }

// NotASCII flags the bytes that are not.
func (w Word) NotASCII() Flags { return Flags(w & highBits) }

// First returns the index of the first byte that is flagged.
func (f Flags) First() int { return bits.TrailingZeros64(uint64(f)) / 8 }

// IsUTF8 is a faster [utf8.ValidString].
func IsUTF8(s string) bool {
	if len(s) > long {
		return vectorutf8.Valid(unsafe.Slice(unsafe.StringData(s), len(s)))
	}
	if len(s) < 4 {
		return utf8.ValidString(s)
	}
	return allBits(s).NotASCII() == 0 || utf8.ValidString(s)
}

// long is the length beyond which the standard check is too much slowed by each accent.
const long = 256

// allBits joins the bits of all the bytes of s, of which there are at least four. Its loads may overlap.
func allBits(s string) Word {
	if len(s) < 8 {
		return fourAt(s, 0) | fourAt(s, len(s)-4)
	}
	all := At(s, len(s)-8)
	for ; len(s) >= 32; s = s[32:] {
		all |= At(s, 0) | At(s, 8) | At(s, 16) | At(s, 24)
	}
	for ; len(s) > 8; s = s[8:] {
		all |= At(s, 0)
	}
	return all
}

func fourAt(s string, i int) Word {
	s = s[i : i+4]
	return Word(s[0]) | Word(s[1])<<8 | Word(s[2])<<16 | Word(s[3])<<24
}
