// Package frame finds where a KQML message ends in a stream of bytes.
//
// It follows parentheses, strings, pipes and Lisp characters such as #\( and
// checks nothing else, so a malformed message has an end too and can be skipped
// whole.
package frame

import (
	"bytes"
	"math/bits"
	"unicode/utf8"
)

type mode uint8

const (
	plain mode = iota
	quoted
	escaped
	counting  // It is in the digits of #n".
	counted   // It is in the characters of #n".
	character // It is after the #\ of a Lisp character.
)

// maxCount keeps an absurd #n" from overflowing. No message gets that long.
const maxCount = 1 << 40

// A Scanner follows one message after another across any number of chunks.
// The zero value is ready to use.
type Scanner struct {
	depth    int
	deepest  int
	count    int64
	mode     mode
	closer   byte // closer is the quote or pipe that ends the current quoted text.
	digits   bool
	trailing uint8 // trailing is how many bytes of a counted character are still to come.
}

// Deepest returns the deepest nesting seen since the Scanner was zero.
func (s *Scanner) Deepest() int { return s.deepest }

// Scan consumes p up to the parenthesis that closes the current message. It
// returns how many bytes it took, and whether the message ended there.
func (s *Scanner) Scan(p []byte) (n int, ended bool) {
	for i := 0; i < len(p); i++ {
		if s.mode == quoted {
			i += s.skipQuoted(p[i:]) - 1
			continue
		}
		c := p[i]
		if s.mode != plain && s.within(c) {
			continue
		}
		switch c {
		case '(':
			s.depth++
			s.deepest = max(s.deepest, s.depth)
		case ')':
			s.depth--
			if s.depth <= 0 {
				s.depth = 0
				return i + 1, true
			}
		case '"', '|':
			s.mode = quoted
			s.closer = c
		case '#':
			s.mode = counting
			s.count = 0
			s.digits = false
		}
	}
	return len(p), false
}

// skipQuoted consumes p through the next closer, which may prove to be escaped, and
// returns how many bytes that is.
func (s *Scanner) skipQuoted(p []byte) int {
	text, _, found := bytes.Cut(p, []byte{s.closer})
	odd := (len(text)-len(bytes.TrimRight(text, `\`)))%2 == 1
	switch {
	case found && !odd:
		s.mode = plain
	case !found && odd:
		s.mode = escaped
	}
	return min(len(text)+1, len(p))
}

// within advances through an escape or counted text and reports whether c was
// part of it.
func (s *Scanner) within(c byte) bool {
	switch s.mode {
	case escaped:
		s.mode = quoted
	case character:
		s.mode = plain
	case counting:
		switch {
		case '0' <= c && c <= '9':
			s.count = min(s.count*10+int64(c-'0'), maxCount)
			s.digits = true
		case c == '"' && s.digits:
			s.mode = counted
			s.trailing = 0
		case c == '\\':
			s.mode = character
		default:
			s.mode = plain
			return false
		}
	case counted:
		// This byte continues a character that has been counted already.
		if s.trailing > 0 && !utf8.RuneStart(c) {
			s.trailing--
			break
		}
		if s.count == 0 {
			s.mode = plain
			return false
		}
		s.count--
		// The high bits of a character's first byte give its length.
		s.trailing = uint8(max(bits.LeadingZeros8(^c)-1, 0))
	}
	return true
}
