package kqml

import (
	"unicode/utf8"

	"github.com/bondkqml/bond/internal/syntax/octets"
)

// This file has short ways through the text that programs usually write. Each one may give up, and
// then the general way decides.

// plainStringEnd returns the index of the quote that closes the one at open, if the string has no escapes.
func plainStringEnd(s string, open int) (end int, ok bool) {
	i := open + 1
	for ; i+8 <= len(s) && i < open+octets.Short; i += 8 {
		w := octets.At(s, i)
		if flags := w.Equal('"') | w.Equal('\\'); flags != 0 {
			end = i + flags.First()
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
	if len(s) > octets.Short {
		return false
	}
	if len(s) < 8 {
		for i := range len(s) {
			if needsCare[s[i]] {
				return false
			}
		}
		return true
	}
	var flags octets.Flags
	for i := 0; i < len(s); i += 8 {
		w := octets.At(s, min(i, len(s)-8))
		flags |= w.NotASCII() | w.Equal('"') | w.Equal('\\')
	}
	return flags == 0
}

// exactDigits is how many decimal digits a float64 is sure to hold exactly.
const exactDigits = 15

// shortInteger reads a word of a few digits and nothing else.
func shortInteger(word string) (n int64, ok bool) {
	if len(word) > exactDigits {
		return 0, false
	}
	for _, c := range []byte(word) {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = 10*n + int64(c-'0')
	}
	return n, true
}

// shortDecimal reads a word such as 12.95. Its digits and its scale are both exact, so dividing
// them rounds as strconv does.
func shortDecimal(word string) (f float64, ok bool) {
	if len(word) > exactDigits || word == "." {
		return 0, false
	}
	digits := int64(0)
	scale := int64(0) // This is 0 until the point has been seen.
	for _, c := range []byte(word) {
		switch {
		case '0' <= c && c <= '9':
			digits = 10*digits + int64(c-'0')
			scale *= 10
		case c == '.' && scale == 0:
			scale = 1
		default:
			return 0, false
		}
	}
	return float64(digits) / float64(max(scale, 1)), true
}
