package kqml

import (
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
	for i := wordEnd(s, 0); i < len(s); i = wordEnd(s, i+1) {
		switch s[i] {
		case ' ':
			return s[:i], s[i+1:]
		case '(':
			i = listEnd(s, i)
		case '"', '|':
			i = closing(s, i)
		}
	}
	return s, ""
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
	return len(s)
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

func appendQuoted(dst []byte, s string, mark byte) []byte {
	dst = append(dst, mark)
	if strings.IndexByte(s, mark) < 0 && strings.IndexByte(s, '\\') < 0 {
		return append(append(dst, s...), mark)
	}
	for i := range len(s) {
		if s[i] == mark || s[i] == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, s[i])
	}
	return append(dst, mark)
}

func unescape(s string) string {
	i := strings.IndexByte(s, '\\')
	if i < 0 {
		return s
	}
	var b strings.Builder
	b.Grow(len(s))
	for ; i >= 0; i = strings.IndexByte(s, '\\') {
		b.WriteString(s[:i])
		b.WriteByte(s[i+1])
		s = s[i+2:]
	}
	b.WriteString(s)
	return b.String()
}

// excerpt shortens text for an error message.
func excerpt(s string) string {
	const most = 40
	if len(s) > most {
		s = s[:most] + "..."
	}
	return strings.ToValidUTF8(s, "")
}
