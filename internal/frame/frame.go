// Package frame finds where a KQML message ends in a stream of bytes.
//
// It follows parentheses, strings and pipes and checks nothing else, so a
// malformed message has an end too and can be skipped whole.
package frame

import "bytes"

type mode uint8

const (
	plain mode = iota
	quoted
	escaped
	counting // the digits of #n"
	counted  // the characters of #n"
)

// maxCount keeps an absurd #n" from overflowing. No message gets that long.
const maxCount = 1 << 40

// A Scanner follows one message after another across any number of chunks.
// The zero value is ready to use.
type Scanner struct {
	depth   int
	deepest int
	count   int64
	mode    mode
	closer  byte // the quote or pipe that ends the current quoted text
	digits  bool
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
			if s.depth--; s.depth <= 0 {
				s.depth = 0
				return i + 1, true
			}
		case '"', '|':
			s.mode, s.closer = quoted, c
		case '#':
			s.mode, s.count, s.digits = counting, 0, false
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
	case counting:
		switch {
		case '0' <= c && c <= '9':
			s.count, s.digits = min(s.count*10+int64(c-'0'), maxCount), true
		case c == '"' && s.digits:
			s.mode = counted
		default:
			s.mode = plain
			return false
		}
	case counted:
		if c&0xC0 == 0x80 { // continues a character that is already counted
			break
		}
		if s.count == 0 {
			s.mode = plain
			return false
		}
		s.count--
	}
	return true
}
