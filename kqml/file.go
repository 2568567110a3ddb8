package kqml

import (
	"errors"
	"io"
	"strings"

	"github.com/bondkqml/bond/internal/syntax/textfile"
)

// NewFileReader returns a Reader for KQML that a person typed or saved. It
// accepts UTF-8, UTF-16 that has its byte-order mark, CRLF, and ; comments between
// messages. It refuses the slips that the wire would silently take for words: curly quotes
// (but not an apostrophe), no-break spaces, and a lone ; inside a message.
func NewFileReader(r io.Reader) *Reader {
	return &Reader{in: textfile.NewReader(r), typed: true}
}

var errCurly = errors.New(`curly quotes do not make a string; use straight ones (")`)

// typedWord checks the word at p.pos for slips.
func (p *parser) typedWord(word string) bool {
	if strings.Trim(word, ";") == "" {
		return p.failf(p.pos, "a ; inside a message is a word, not a comment; move the comment between messages")
	}
	bare, _, _ := strings.Cut(word, "|")
	if i := strings.IndexAny(bare, "“”„"); i >= 0 {
		return p.fail(p.pos+i, errCurly)
	}
	// Later in a word, a single quote is an apostrophe, as in don’t.
	if strings.IndexAny(bare, "‘’") == 0 {
		return p.fail(p.pos, errCurly)
	}
	if i := strings.IndexAny(bare, "\u00A0\u202F\u200B\u3000"); i >= 0 {
		return p.failf(p.pos+i, "a no-break or wide space does not separate words; use a plain space")
	}
	return true
}
