// Package textfile reads text as people save it.
package textfile

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

// notUTF8 stands in for broken UTF-16, so that the parser downstream reports
// the place instead of reading a replacement character.
const notUTF8 = 0xFF

// NewReader returns the text of r as UTF-8 with LF line ends and no byte-order
// mark. It recognises UTF-16 by its mark, or by a first character that is
// ASCII. Bytes that are not UTF-8 pass through. It never waits for more input
// than the next character needs, so it suits terminals and pipes.
func NewReader(r io.Reader) io.Reader { return &reader{in: bufio.NewReader(r)} }

type reader struct {
	in      *bufio.Reader
	order   binary.ByteOrder // nil for UTF-8
	sniffed bool
	afterCR bool
	decoded []byte
	err     error
}

func (r *reader) Read(p []byte) (int, error) {
	if !r.sniffed {
		r.sniff()
	}
	for len(r.decoded) == 0 && r.err == nil {
		for r.decode(); r.err == nil && r.in.Buffered() > 0 && len(r.decoded) < len(p); {
			r.decode()
		}
	}
	if len(r.decoded) == 0 {
		return 0, r.err
	}
	n := copy(p, r.decoded)
	r.decoded = r.decoded[:copy(r.decoded, r.decoded[n:])]
	return n, nil
}

func (r *reader) sniff() {
	r.sniffed = true
	head, _ := r.in.Peek(2) // an error comes again with the next read
	if len(head) < 2 {
		return
	}
	mark := 0
	switch a, b := head[0], head[1]; {
	case a == 0xFF && b == 0xFE:
		r.order, mark = binary.LittleEndian, 2
	case a == 0xFE && b == 0xFF:
		r.order, mark = binary.BigEndian, 2
	case a != 0 && b == 0:
		r.order = binary.LittleEndian
	case a == 0 && b != 0:
		r.order = binary.BigEndian
	case a == 0xEF:
		if head, _ = r.in.Peek(3); string(head) == "\uFEFF" {
			mark = 3
		}
	}
	_, _ = r.in.Discard(mark) // cannot fail: the bytes are buffered
}

// decode moves one byte of UTF-8, or one character of UTF-16, to r.decoded.
func (r *reader) decode() {
	if r.order == nil {
		var c byte
		if c, r.err = r.in.ReadByte(); r.err == nil {
			r.emit(c)
		}
		return
	}
	c, ok := r.unit()
	if ok && utf16.IsSurrogate(c) {
		low, _ := r.unit()
		if c = utf16.DecodeRune(c, low); c == utf8.RuneError {
			r.emit(notUTF8)
			return
		}
	}
	if ok {
		var buf [utf8.UTFMax]byte
		for _, b := range utf8.AppendRune(buf[:0], c) {
			r.emit(b)
		}
	}
}

func (r *reader) unit() (rune, bool) {
	var unit [2]byte
	if _, r.err = io.ReadFull(r.in, unit[:]); errors.Is(r.err, io.ErrUnexpectedEOF) {
		r.emit(notUTF8)
		r.err = io.EOF
	}
	return rune(r.order.Uint16(unit[:])), r.err == nil
}

func (r *reader) emit(c byte) {
	switch {
	case c == '\r':
		r.decoded = append(r.decoded, '\n')
	case c != '\n' || !r.afterCR:
		r.decoded = append(r.decoded, c)
	}
	r.afterCR = c == '\r'
}
