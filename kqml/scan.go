package kqml

import (
	"math/bits"
	"unicode/utf8"
	"unsafe"

	vectorutf8 "github.com/segmentio/asm/utf8"
)

// This file has short ways through the text that programs usually write. Each one may give up, and
// then the general way decides. Some test eight bytes at once, as the bytes of one integer.

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// eightBytes returns s[i:i+8], with the first byte lowest. The compiler makes it one load.
func eightBytes(s string, i int) uint64 {
	s = s[i : i+8]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

// flagEqual sets the high bit of the first byte of x that is c. It sets none before that one, and
// may set some after it.
func flagEqual(x uint64, c byte) uint64 {
	x ^= lowBits * uint64(c)
	return (x - lowBits) &^ x & highBits
}

// firstFlagged returns the index of the first byte whose high bit is set.
func firstFlagged(flags uint64) int { return bits.TrailingZeros64(flags) / 8 }

// shortString is the length beyond which the library's vector searches are worth their calls.
const shortString = 32

// plainStringEnd returns the index of the quote that closes the one at open, if the string has no escapes.
func plainStringEnd(s string, open int) (end int, ok bool) {
	i := open + 1
	for ; i+8 <= len(s) && i < open+shortString; i += 8 {
		x := eightBytes(s, i)
		if flags := flagEqual(x, '"') | flagEqual(x, '\\'); flags != 0 {
			end = i + firstFlagged(flags)
			return end, s[end] == '"'
		}
	}
	end = indexFrom(s, i, '"')
	return end, end < len(s) && indexFrom(s[:end], i, '\\') == end
}

// canonicalStringEnd is plainStringEnd, but allows the two escapes of canonical text.
func canonicalStringEnd(s string, open int) (end int, ok bool) {
	end = indexFrom(s, open+1, '"')
	for i := open + 1; end < len(s); i += 2 {
		i = indexFrom(s[:end], i, '\\')
		switch {
		case i == end:
			return end, true
		case i+1 == end:
			end = indexFrom(s, end+1, '"')
		case s[i+1] != '\\':
			return 0, false
		}
	}
	return 0, false
}

// canonicalListEnd returns the index just after the list that starts at i, if that is canonical,
// has at most maxDepth levels, and holds only lists, strings and words without pipes.
func canonicalListEnd(s string, i, maxDepth int) (end int, ok bool) {
	for depth := 0; i < len(s); i++ {
		switch c := s[i]; {
		case !endsWord[c] && c != ',':
			i = wordEnd(s, i+1)
		case c == '"':
			end, ok = plainStringEnd(s, i)
			if !ok {
				end, ok = canonicalStringEnd(s, i)
			}
			if !ok {
				return 0, false
			}
			i = end + 1
		case c == '(' && depth < maxDepth:
			depth++
			isEmpty := i+1 < len(s) && s[i+1] == ')'
			if !isEmpty {
				continue
			}
			i++
		default:
			return 0, false
		}
		for ; i < len(s) && s[i] == ')'; i++ {
			depth--
			if depth == 0 {
				return i + 1, true
			}
		}
		if i == len(s) || s[i] != ' ' {
			break
		}
	}
	return 0, false
}

// needsCare marks the bytes that keep a string from being written just as it is.
var needsCare = func() (table [256]bool) {
	for c := range table {
		table[c] = c == '"' || c == '\\' || c >= utf8.RuneSelf
	}
	return table
}()

// isShortAndPlain reports whether s is short, is ASCII, and needs no escapes.
func isShortAndPlain(s string) bool {
	if len(s) > shortString {
		return false
	}
	i := 0
	for ; i+8 <= len(s); i += 8 {
		x := eightBytes(s, i)
		if x&highBits|flagEqual(x, '"')|flagEqual(x, '\\') != 0 {
			return false
		}
	}
	for ; i < len(s); i++ {
		if needsCare[s[i]] {
			return false
		}
	}
	return true
}

// isUTF8 uses vector instructions on long text, where each accent would slow the standard check down.
func isUTF8(s string) bool {
	if len(s) <= 2*shortString {
		return utf8.ValidString(s)
	}
	return vectorutf8.Valid(unsafe.Slice(unsafe.StringData(s), len(s)))
}
