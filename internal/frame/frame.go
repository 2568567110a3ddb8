// Package frame finds where a KQML message ends in a stream of bytes.
//
// It follows parentheses, strings and pipes and checks nothing else, so a
// malformed message has an end too and can be skipped whole.
package frame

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
	for i, c := range p {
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

// within advances through quoted or counted text and reports whether c was
// part of it.
func (s *Scanner) within(c byte) bool {
	switch s.mode {
	case quoted:
		switch c {
		case '\\':
			s.mode = escaped
		case s.closer:
			s.mode = plain
		}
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
