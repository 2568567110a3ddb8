package kqml

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"math/bits"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/bondkqml/bond/internal/syntax/frame"
)

// The buffer starts small, so that quiet streams cost little, and grows to
// busyBuffer while reads keep filling it. Only a long message takes it further.
const (
	idleBuffer = 4 << 10
	busyBuffer = 64 << 10
)

// A Reader cuts messages out of a stream. What it returns does not depend on
// how the bytes were split on their way. Set the fields before the first Read.
type Reader struct {
	// MaxSize and MaxDepth limit one message, in bytes and in levels of lists
	// and quotations. Zero means DefaultMaxSize and DefaultMaxDepth.
	MaxSize, MaxDepth int

	// Reserve, if set, lets many readers share a memory budget. It is asked
	// before the buffer grows by n bytes, and told, with a negative n, when it
	// shrinks. A message that needs refused room is skipped with that error.
	Reserve func(n int) error

	in    io.Reader
	typed bool

	buf        []byte
	start, end int   // buf[start:end] is unread.
	err        error // err arrived with the last bytes, and has yet to be reported.

	counted int // place is the position of buf[counted].
	place   position

	last     Message
	lastSize int // lastSize is that of the last sound message.
	starts   starts
	indexed  bool // indexed says that starts describes last.

	state   readState
	scanner frame.Scanner
	scanned int // scanned is how much of the current message the scanner has seen.

	envelope *frame.Envelope // envelope follows a faulty message in the scanner's place.
}

type readState uint8

const (
	betweenMessages readState = iota
	inMessage
	skippingMessage
	skippingLine
)

// NewReader returns a Reader for KQML as programs send it.
func NewReader(r io.Reader) *Reader { return &Reader{in: r} }

// Read returns the next message.
//
// After a [*SyntaxError] the Reader is still good: a malformed message is
// skipped whole, and text outside a message to the end of its line. A limit is
// reported as soon as it is passed. Any other error is the stream's own. One
// that wraps [io.EOF] cuts short the current message, and a later Read tries
// the stream again.
func (r *Reader) Read() (Message, error) {
	for {
		m, err := r.next()
		if err != nil || !m.IsZero() {
			return m, err
		}
		if r.err != nil {
			return Message{}, r.streamError()
		}
		if err := r.fill(); err != nil {
			return Message{}, err
		}
	}
}

// Unfinished reports whether the bytes read so far end within a message, or
// within text that is being skipped.
func (r *Reader) Unfinished() bool { return r.state != betweenMessages }

// next works through the buffered bytes. It returns zeros when it needs more.
func (r *Reader) next() (Message, error) {
	for r.start < r.end {
		unread := r.buf[r.start:r.end]
		switch r.state {
		case inMessage:
			return r.continueMessage(unread)
		case skippingMessage:
			r.skip(r.envelope.Scan(unread))
		case skippingLine:
			line, _, ended := bytes.Cut(unread, []byte{'\n'})
			r.skip(len(line), ended)
		case betweenMessages:
			switch c := unread[0]; {
			case c == '(':
				if r.mayBeWhole(unread) {
					if m, ok := r.wholeMessage(unread); ok {
						return m, nil
					}
				}
				r.state = inMessage
				r.scanner = frame.Scanner{}
				r.scanned = 0
			case isSpace(c):
				r.start++
			case c == ';' && r.typed:
				r.state = skippingLine
			case bytes.HasPrefix(unread, []byte("\uFEFF")):
				r.start += len("\uFEFF")
			case !utf8.FullRune(unread) && r.err == nil:
				return Message{}, nil
			default:
				r.state = skippingLine
				return Message{}, r.position().fault(strayText(unread))
			}
		}
	}
	return Message{}, nil
}

func (r *Reader) skip(n int, ended bool) {
	r.start += n
	if ended {
		r.state = betweenMessages
	}
}

func strayText(text []byte) error {
	switch c, size := utf8.DecodeRune(text); {
	case c == utf8.RuneError && size == 1:
		return errNotUTF8
	case c == ')':
		return errors.New("this parenthesis closes nothing")
	default:
		return fmt.Errorf("text outside a message, starting at %q; a message starts with a parenthesis", c)
	}
}

func (r *Reader) maxSize() int  { return cmp.Or(r.MaxSize, DefaultMaxSize) }
func (r *Reader) maxDepth() int { return cmp.Or(r.MaxDepth, DefaultMaxDepth) }

func (r *Reader) parser(text string) parser {
	return parser{src: text, maxDepth: r.maxDepth(), typed: r.typed}
}

// view looks at b as a string, which must not outlive the next fill.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// mayBeWhole guesses whether unread holds all of a message, so that the start of a long one is not
// parsed in vain. A wrong guess costs only time.
func (r *Reader) mayBeWhole(unread []byte) bool {
	return len(unread) >= r.lastSize || bytes.HasSuffix(unread, []byte(")\n"))
}

// wholeMessage takes a sound message that is wholly buffered, in one pass.
func (r *Reader) wholeMessage(unread []byte) (Message, bool) {
	p := r.parser(view(unread[:min(len(unread), r.maxSize())]))
	r.last = Message{}
	r.starts.n = 0
	p.starts = &r.starts
	if !p.message() || !p.encoding() {
		return Message{}, false
	}
	text := p.canonical()
	if p.copied == 0 {
		text = strings.Clone(text)
	}
	r.last = Message{Value{text}}
	r.indexed = p.copied == 0 && r.starts.n <= len(r.starts.at) && p.pos < math.MaxInt32
	r.start += p.pos
	r.lastSize = p.pos
	return r.last, true
}

// Params is [Message.Params] for the message that Read has just returned. It
// usually need not scan the message again.
func (r *Reader) Params() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		if !r.indexed || r.last.IsZero() {
			r.last.Params()(yield)
			return
		}
		text := r.last.list.text
		at := r.starts.at[:r.starts.n]
		for ; len(at) > 0; at = at[2:] {
			end := len(text)
			if len(at) > 2 {
				end = int(at[2])
			}
			if !yield(text[at[0]:at[1]-1], Value{text[at[1] : end-1]}) {
				return
			}
		}
	}
}

// continueMessage looks for the end of a message that is incomplete or faulty.
func (r *Reader) continueMessage(unread []byte) (Message, error) {
	allowed := unread[:min(len(unread), r.maxSize())]
	n, ended := r.scanner.Scan(allowed[r.scanned:])
	r.scanned += n
	text := unread[:r.scanned]
	var err error
	switch {
	case ended:
		if m, ok := r.wholeMessage(text); ok {
			r.state = betweenMessages
			return m, nil
		}
		err = r.diagnose(text)
	case r.scanner.Deepest() > r.maxDepth():
		err = r.diagnose(text)
	case len(unread) > len(allowed):
		err = r.refuse(fmt.Errorf("%w: the size limit is %d bytes", ErrTooLarge, r.maxSize()))
	default:
		return Message{}, nil
	}
	r.state = skippingMessage
	r.skip(r.scanned, ended)
	return Message{}, err
}

// diagnose names the first fault in the message at r.start.
func (r *Reader) diagnose(text []byte) *SyntaxError {
	p := r.parser(string(text))
	if p.message() && p.encoding() {
		p.fail(0, errOpenList)
	}
	return r.salvage(p.syntaxError(r.position()), text)
}

// refuse reports a message that may be sound but has no room.
func (r *Reader) refuse(cause error) *SyntaxError {
	head := string(r.buf[r.start : r.start+min(r.scanned, idleBuffer)])
	// The last word is left out, as it may have been cut short.
	p := r.parser(head[:strings.LastIndexByte(head, ' ')+1])
	p.message()
	e := r.position().fault(cause)
	e.Text = head
	e.Partial = p.partial()
	return r.salvage(e, r.buf[r.start:r.start+r.scanned])
}

func (r *Reader) streamError() error {
	err := r.err
	if errors.Is(err, io.EOF) {
		cutShort := r.state == inMessage
		r.state = betweenMessages
		if cutShort {
			err = r.diagnose(r.buf[r.start:r.end])
			r.start = r.end
			return err
		}
	}
	r.err = nil
	return err
}

func (r *Reader) position() position {
	r.place = r.place.after(view(r.buf[r.counted:r.start]))
	r.counted = r.start
	return r.place
}

// fill makes room and reads once.
func (r *Reader) fill() error {
	r.position()
	r.last = Message{} // An idle stream must keep no message alive.
	unread := r.end - r.start
	size := len(r.buf)
	switch {
	case size == 0:
		r.buf = make([]byte, idleBuffer)
	case unread == size:
		if err := r.grow(); err != nil {
			fault := r.refuse(err)
			r.state = skippingMessage
			r.start = r.end
			return fault
		}
	case r.end == size && size < busyBuffer:
		_ = r.resize(2 * size) // This is only for speed, so a refusal is no loss.
	case unread < idleBuffer && size > busyBuffer, r.end < idleBuffer/16 && size > idleBuffer:
		_ = r.resize(idleBuffer) // Shrinking is never refused.
	}
	if r.start > 0 {
		r.moveTo(r.buf)
	}
	for range 100 {
		var n int
		if n, r.err = r.in.Read(r.buf[r.end:]); n > 0 || r.err != nil {
			r.end += n
			return nil
		}
	}
	return io.ErrNoProgress
}

// grow doubles the buffer. After a long message it goes straight to the size which that one needed,
// if there is room, as each step costs a copy.
func (r *Reader) grow() error {
	largest := r.maxSize() + idleBuffer
	size := min(2*len(r.buf), largest)
	needed := 1 << bits.Len(uint(r.lastSize))
	if size < needed && needed <= largest && poolOf(needed) != nil && r.resize(needed) == nil {
		return nil
	}
	return r.resize(size)
}

func (r *Reader) resize(size int) error {
	if r.Reserve != nil {
		if err := r.Reserve(size - len(r.buf)); err != nil && size > len(r.buf) {
			return err
		}
	}
	old := r.buf
	r.moveTo(takeBuffer(size))
	recycleBuffer(old)
	return nil
}

func (r *Reader) moveTo(buf []byte) {
	r.end = copy(buf, r.buf[r.start:r.end])
	r.buf = buf
	r.start = 0
	r.counted = 0
}
