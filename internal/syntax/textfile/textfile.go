// Package textfile reads text as people save it.
package textfile

import (
	"bytes"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrUnmarked refuses text that has no byte-order mark, and a zero among its first two bytes.
var ErrUnmarked = errors.New("the first character has a zero byte, as in UTF-16 without a byte-order mark; save it as UTF-8, or as UTF-16 with the mark")

// NewReader returns the text of r as UTF-8, with LF line ends and no byte-order mark. The text is
// UTF-16 only if its mark says so. Otherwise, bytes that are not UTF-8 pass through, so that the
// parser can say where they are.
//
// Once it has the three bytes that could be a mark, the reader never waits for more input than
// the next character needs. So it suits terminals and pipes.
func NewReader(r io.Reader) io.Reader {
	decoded := transform.NewReader(r, unicode.BOMOverride(&unmarkedText{}))
	return transform.NewReader(decoded, &lineEnds{})
}

// unmarkedText passes on text that has no mark, or fails with [ErrUnmarked]. A parser would refuse
// such text too, but could not name the cause. Later zeros are left alone, as a string may hold them.
type unmarkedText struct{ checked bool }

func (u *unmarkedText) Reset() { u.checked = false }

func (u *unmarkedText) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	start := src[:min(len(src), 2)]
	if !u.checked && bytes.IndexByte(start, 0) >= 0 {
		return 0, 0, ErrUnmarked
	}
	u.checked = true
	return transform.Nop.Transform(dst, src, atEOF)
}

// lineEnds turns CR and CRLF into LF. It ends a line at the CR, without waiting for what follows.
type lineEnds struct{ afterCR bool }

func (l *lineEnds) Reset() { l.afterCR = false }

func (l *lineEnds) Transform(dst, src []byte, _ bool) (written, read int, err error) {
	for i, c := range src {
		if written == len(dst) {
			return written, i, transform.ErrShortDst
		}
		endsCRLF := c == '\n' && l.afterCR
		l.afterCR = c == '\r'
		if endsCRLF {
			continue
		}
		if c == '\r' {
			c = '\n'
		}
		dst[written] = c
		written++
	}
	return written, len(src), nil
}
