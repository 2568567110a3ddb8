package kqml

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// This file works on canonical text, which is known to be well formed.

// endsWord marks the bytes that cannot stand in a word outside pipes.
var endsWord = func() (table [256]bool) {
	for _, c := range []byte(" \t\n\r\f\v()\"'`#|") {
		table[c] = true
	}
	return table
}()

// wordEnd returns the index of the first such byte from i on, or len(s).
func wordEnd(s string, i int) int {
	for i < len(s) && !endsWord[s[i]] {
		i++
	}
	return i
}

func isSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }

// cut splits the first value off a sequence of values.
func cut(s string) (first, rest string) {
	end := valueEnd(s, 0)
	if end == len(s) {
		return s, ""
	}
	return s[:end], s[end+1:]
}

// valueEnd returns the index just after the value that starts at i.
func valueEnd(s string, i int) int {
	for i = wordEnd(s, i); i < len(s); i = wordEnd(s, i+1) {
		switch s[i] {
		case ' ', ')':
			return i
		case '(':
			return listEnd(s, i) + 1
		case '"':
			return closing(s, i) + 1
		case '|':
			i = closing(s, i)
		}
	}
	return len(s)
}

var nests = [256]bool{'(': true, ')': true, '"': true, '|': true}

// listEnd returns the index of the parenthesis that closes the one at open.
func listEnd(s string, open int) int {
	for i, depth := open+1, 1; i < len(s); i++ {
		switch c := s[i]; {
		case !nests[c]:
		case c == '(':
			depth++
		case c != ')':
			i = closing(s, i)
		case depth == 1:
			return i
		default:
			depth--
		}
	}
	return len(s) - 1
}

// closing returns the index of the quote or pipe that closes the one at open,
// or -1.
func closing(s string, open int) int {
	for i := open + 1; ; i++ {
		n := strings.IndexByte(s[i:], s[open])
		if n < 0 {
			return -1
		}
		i += n
		slashes := 0
		for s[i-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return i
		}
	}
}

// isWord reports whether s reads back as one word.
func isWord(s string) bool {
	for i := 0; i < len(s); i++ {
		if s[i] == '|' {
			i = closing(s, i)
			if i < 0 {
				return false
			}
		} else if endsWord[s[i]] {
			return false
		}
	}
	return s != "" && s[0] != ',' && utf8.ValidString(s)
}

// asWord spells any text as a word, between pipes if need be.
func asWord(s string) string {
	if isWord(s) {
		return s
	}
	return string(appendQuoted(nil, strings.ToValidUTF8(s, string(utf8.RuneError)), '|'))
}

// appendQuoted appends s between two marks, with a backslash before each mark and backslash in it.
func appendQuoted(dst []byte, s string, mark byte) []byte {
	dst = append(slices.Grow(dst, len(s)+len(s)/64+len(`""`)), mark)
	nextMark := indexFrom(s, 0, mark)
	nextSlash := indexFrom(s, 0, '\\')
	copied := 0
	for at := min(nextMark, nextSlash); at < len(s); at = min(nextMark, nextSlash) {
		dst = append(dst, s[copied:at]...)
		dst = append(dst, '\\')
		copied = at
		if at == nextMark {
			nextMark = indexFrom(s, at+1, mark)
		} else {
			nextSlash = indexFrom(s, at+1, '\\')
		}
	}
	dst = append(dst, s[copied:]...)
	return append(dst, mark)
}

// indexFrom returns the index of the first c from i on, or len(s).
func indexFrom(s string, i int, c byte) int {
	n := strings.IndexByte(s[i:], c)
	if n < 0 {
		return len(s)
	}
	return i + n
}

func unescape(s string) string {
	if strings.IndexByte(s, '\\') < 0 {
		return s
	}
	var b strings.Builder
	b.Grow(len(s))
	writeUnescaped(&b, s)
	return b.String()
}

func writeUnescaped(b *strings.Builder, s string) {
	from := 0
	for at := indexFrom(s, 0, '\\'); at < len(s); at = indexFrom(s, at+2, '\\') {
		b.WriteString(s[from:at])
		from = at + 1
	}
	b.WriteString(s[from:])
}

// excerpt shortens text for an error message.
func excerpt(s string) string {
	const most = 40
	if len(s) > most {
		s = s[:most] + "..."
	}
	return strings.ToValidUTF8(s, "")
}
