package kqml

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/bondkqml/bond/internal/syntax/octets"
)

// The limits of [Parse], and of a [Reader] that sets none.
const (
	DefaultMaxSize  = 16 << 20
	DefaultMaxDepth = 512
)

// Parse reads text that holds exactly one value. The error is a [*SyntaxError].
func Parse(text string) (Value, error) {
	p := parser{src: text, maxDepth: DefaultMaxDepth}
	p.leadingSpace()
	return p.only(p.value(0, false))
}

// ParseMessage reads text that holds exactly one message. The error is a
// [*SyntaxError].
func ParseMessage(text string) (Message, error) {
	p := parser{src: text, maxDepth: DefaultMaxDepth}
	p.leadingSpace()
	v, err := p.only(p.message())
	return Message{v}, err
}

// MustParse is [Parse] for literals in a program. It panics on an error.
func MustParse(text string) Value { return must(Parse(text)) }

// MustParseMessage is [ParseMessage] for literals in a program. It panics on an
// error.
func MustParseMessage(text string) Message { return must(ParseMessage(text)) }

func must[T any](v T, err error) T {
	if err != nil {
		panic("kqml: " + err.Error())
	}
	return v
}

// A parser checks text and makes it canonical. Nearly all traffic is canonical
// already, so nothing is copied until the first change.
//
// Its methods return false after recording a fault.
type parser struct {
	src      string
	pos      int
	maxDepth int
	typed    bool // typed says that a person wrote the text, so slips that the wire would accept are looked for.

	out    []byte // out is the canonical form of src[:copied].
	copied int

	starts *starts // starts may be nil.

	sound   int // src[:sound] is the verb and the parameters that are whole.
	faultAt int
	err     error
}

// starts records where the keywords and values of a message begin. If n exceeds
// the array, the message had more.
type starts struct {
	at [24]int32
	n  int
}

func (p *parser) noteStart() {
	if s := p.starts; s != nil {
		if s.n < len(s.at) {
			s.at[s.n] = int32(p.pos)
		}
		s.n++
	}
}

var (
	errOpenList   = unclosed("this parenthesis is never closed")
	errOpenString = unclosed("this string is never closed")
	errOpenPipe   = unclosed("this | is never closed")
	errNotUTF8    = errors.New("the text is not UTF-8; save or send it as UTF-8")
)

func (p *parser) fail(at int, err error) bool {
	p.faultAt = at
	p.err = err
	return false
}

func (p *parser) failf(at int, format string, args ...any) bool {
	return p.fail(at, fmt.Errorf(format, args...))
}

// only finishes the parsing of text that should hold nothing more.
func (p *parser) only(ok bool) (Value, error) {
	if ok && p.encoding() {
		end := p.pos
		p.skipSpace()
		if p.pos == len(p.src) {
			p.pos = end
			return Value{p.canonical()}, nil
		}
		p.failf(p.pos, "unexpected text after the end: %s", excerpt(p.src[p.pos:]))
	}
	return Value{}, p.syntaxError(position{})
}

// canonical returns what has been parsed. It aliases src if copied is 0.
func (p *parser) canonical() string {
	if p.copied == 0 {
		return p.src[:p.pos]
	}
	return string(append(p.out, p.src[p.copied:p.pos]...))
}

func (p *parser) syntaxError(start position) *SyntaxError {
	_, size := utf8.DecodeRuneInString(p.src[p.faultAt:])
	p.pos = p.faultAt + size
	p.encoding() // Bad bytes before the fault are the likelier cause.
	e := start.after(p.src[:p.faultAt]).fault(p.err)
	e.Text = p.src
	e.Partial = p.partial()
	return e
}

func (p *parser) partial() Message {
	head := parser{src: p.src[:p.sound] + ")", maxDepth: p.maxDepth}
	head.leadingSpace()
	if !head.message() || !head.encoding() {
		return Message{}
	}
	return Message{Value{head.canonical()}}
}

// encoding checks that what has been parsed is UTF-8.
func (p *parser) encoding() bool {
	text := p.src[:p.pos]
	if octets.IsUTF8(text) {
		return true
	}
	at := 0
	for {
		r, size := utf8.DecodeRuneInString(text[at:])
		if r == utf8.RuneError && size == 1 {
			return p.fail(at, errNotUTF8)
		}
		at += size
	}
}

// replace puts with in place of src[from:to].
func (p *parser) replace(from, to int, with string) {
	p.out = append(append(p.out, p.src[p.copied:from]...), with...)
	p.copied = to
}

func (p *parser) skipSpace() {
	for p.pos < len(p.src) && isSpace(p.src[p.pos]) {
		p.pos++
	}
}

// leadingSpace drops white space where the canonical form has none.
func (p *parser) leadingSpace() {
	from := p.pos
	p.skipSpace()
	if p.pos > from {
		p.replace(from, p.pos, "")
	}
}

// more moves past the gap after an element and reports whether another follows.
func (p *parser) more() bool {
	from := p.pos
	if from+1 < len(p.src) && p.src[from] == ' ' && p.src[from+1] > ')' {
		p.pos++
		return true
	}
	p.skipSpace()
	more := !p.atEnd()
	gap := ""
	if more {
		gap = " "
	}
	if p.src[from:p.pos] != gap {
		p.replace(from, p.pos, gap)
	}
	return more
}

func (p *parser) atEnd() bool { return p.pos == len(p.src) || p.src[p.pos] == ')' }

func (p *parser) closeList(open int) bool {
	if p.pos == len(p.src) {
		return p.fail(open, errOpenList)
	}
	p.pos++
	return true
}

func (p *parser) message() bool {
	open := p.pos
	if open == len(p.src) || p.src[open] != '(' {
		return p.failf(open, "a message starts with a parenthesis")
	}
	p.pos++
	p.leadingSpace()
	verb := p.pos
	if p.atEnd() {
		return p.closeList(open) && p.failf(verb, "the message is empty: it needs a verb")
	}
	if !p.value(1, false) {
		return false
	}
	if endsWord[p.src[verb]] && p.src[verb] != '|' {
		return p.failf(verb, "the verb must be a word, not %s", excerpt(p.src[verb:p.pos]))
	}
	for p.sound = p.pos; p.more(); p.sound = p.pos {
		if !p.parameters(open) {
			return false
		}
	}
	return p.closeList(open)
}

// plainWord moves past a simple word and the single space after it, if that is
// what comes next and more follows. Most of a message is such words.
func (p *parser) plainWord() bool {
	end := wordEnd(p.src, p.pos)
	if end+1 >= len(p.src) || p.src[end] != ' ' || p.typed || end == p.pos || p.src[p.pos] == ',' {
		return false
	}
	if next := p.src[end+1]; next <= ' ' || next == ')' {
		return false
	}
	p.pos = end + 1
	return true
}

// parameters parses at least one.
func (p *parser) parameters(open int) bool {
	for p.noteStart(); p.src[p.pos] == ':' && p.plainWord(); p.noteStart() {
		p.noteStart()
		if !p.plainWord() {
			return p.value(1, false)
		}
		p.sound = p.pos
	}
	start := p.pos
	if !p.value(1, false) {
		return false
	}
	key := p.src[start:p.pos]
	if key[0] != ':' {
		return p.failf(start, "expected a :keyword, found %s", excerpt(key))
	}
	if !p.more() {
		return p.closeList(open) && p.failf(start, "%s has no value", excerpt(key))
	}
	p.noteStart()
	return p.value(1, false)
}

// value parses one value that has depth lists and quotations around it.
func (p *parser) value(depth int, backquoted bool) bool {
	if p.atEnd() {
		return p.failf(p.pos, "expected a value")
	}
	if depth <= 1 && p.skipCanonicalList(depth) {
		return true
	}
	switch c := p.src[p.pos]; c {
	case '"':
		return p.quotedString()
	case '#':
		return p.countedString()
	case '(', '\'', '`', ',':
		if depth >= p.maxDepth {
			return p.fail(p.pos, tooDeep(p.maxDepth))
		}
		if c == ',' && !backquoted {
			return p.failf(p.pos, "a comma may start a value only inside a backquote")
		}
		p.pos++
		p.leadingSpace()
		if c == '(' {
			return p.list(depth+1, backquoted)
		}
		return p.value(depth+1, backquoted || c == '`')
	}
	return p.word()
}

// skipCanonicalList moves past a list that needs no change, if that is what comes next. Only outer
// lists are tried, as each try that fails may have scanned all of the text.
func (p *parser) skipCanonicalList(depth int) bool {
	if p.src[p.pos] != '(' || p.typed {
		return false
	}
	end, ok := canonicalListEnd(p.src, p.pos, p.maxDepth-depth)
	if ok {
		p.pos = end
	}
	return ok
}

func tooDeep(limit int) error { return fmt.Errorf("%w: the nesting limit is %d", ErrTooDeep, limit) }

func (p *parser) list(depth int, backquoted bool) bool {
	open := strings.LastIndexByte(p.src[:p.pos], '(')
	for more := !p.atEnd(); more; more = p.more() {
		for p.plainWord() {
		}
		if !p.value(depth, backquoted) {
			return false
		}
	}
	return p.closeList(open)
}

func (p *parser) word() bool {
	src := p.src
	i := p.pos
	for {
		i = wordEnd(src, i)
		if i == len(src) || src[i] != '|' {
			break
		}
		end := closing(src, i)
		if end < 0 {
			return p.fail(i, errOpenPipe)
		}
		i = end + 1
	}
	if p.typed && !p.typedWord(src[p.pos:i]) {
		return false
	}
	if i < len(src) && (src[i] == '\'' || src[i] == '`' || src[i] == '#') {
		return p.failf(i, "%c cannot be part of a word; put the text in double quotes", src[i])
	}
	p.pos = i
	return true
}

func (p *parser) quotedString() bool {
	if end, ok := canonicalStringEnd(p.src, p.pos); ok {
		p.pos = end + 1
		return true
	}
	end := closing(p.src, p.pos)
	if end < 0 {
		return p.failOpenString()
	}
	for i := p.pos; ; i += 2 {
		n := strings.IndexByte(p.src[i:end], '\\')
		if n < 0 {
			break
		}
		i += n
		if p.src[i+1] != '"' && p.src[i+1] != '\\' {
			p.replace(i, i+1, "")
		}
	}
	p.pos = end + 1
	return true
}

func (p *parser) failOpenString() bool {
	if p.typed {
		if i := strings.IndexAny(p.src[p.pos:], "“”"); i >= 0 {
			return p.fail(p.pos+i, errCurly)
		}
	}
	return p.fail(p.pos, errOpenString)
}

// countedString parses #3"abc.
func (p *parser) countedString() bool {
	rest := strings.TrimLeft(p.src[p.pos+1:], "0123456789")
	start := len(p.src) - len(rest) + 1
	if start == p.pos+2 || rest == "" || rest[0] != '"' {
		return p.failf(p.pos, `# may only start a counted string such as #3"abc; put the text in double quotes`)
	}
	count, _ := strconv.Atoi(p.src[p.pos+1 : start-1]) // A count that is out of range becomes the largest int.
	end := start
	for ; count > 0; count-- {
		if end == len(p.src) {
			return p.failf(p.pos, "this string is shorter than its count")
		}
		_, size := utf8.DecodeRuneInString(p.src[end:])
		end += size
	}
	p.replace(p.pos, end, string(appendQuoted(nil, p.src[start:end], '"')))
	p.pos = end
	return true
}

// unclosed is a fault that more text could mend.
type unclosed string

func (u unclosed) Error() string        { return string(u) }
func (u unclosed) Is(target error) bool { return target == io.ErrUnexpectedEOF }
