package tripslog

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/syntax/frame"
	"github.com/bondkqml/bond/kqml"
)

// A Tag says what an entry records.
type Tag string

// These are the tags that an entry can have.
const (
	Received  Tag = "R"
	Sent      Tag = "S"
	Malformed Tag = "ERROR"
	Exited    Tag = "EXIT"
)

// An Entry is one record of a log.
type Entry struct {
	Tag Tag
	// Opened is when the log was opened. It is zero if the header leaves that in doubt.
	Opened  time.Time
	Elapsed time.Duration // This is the time since the log was opened.
	Client  string        // This is empty if the entry is too damaged to tell.
	Message kqml.Message  // This is set if a message was received or sent.
	Fault   string        // Otherwise, this says what was wrong with it.
}

var (
	logTag   = regexp.MustCompile(`^<LOG TIME="([^"]*)" DATE="([^"]*)".*>$`)
	entryTag = regexp.MustCompile(`^<(R|S|ERROR|EXIT) T="(\d{1,6}):(\d{1,6}):(\d{1,6}(?:\.\d+)?)" [SR]="(.*)" ?/?>$`)
)

const endOfLog = "</LOG>"

// Read yields the entries of a log, or of a part cut out of one. A damaged entry
// is yielded as [Malformed], and bytes that are not UTF-8 become replacement
// characters. If the text is cut short, or ends in something other than a log,
// Read ends with an error that names the line.
func Read(text string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		// Map replaces each byte that is not UTF-8.
		valid := strings.Map(func(c rune) rune { return c }, text)
		r := reader{rest: valid, line: 1, lookahead: lookaheadPasses * len(valid)}
		for r.rest != "" {
			first := r.line
			line := r.takeLine()
			if header := logTag.FindStringSubmatch(line); header != nil {
				r.opened = openingTime(header[1], header[2])
			} else if line != "" && line != endOfLog {
				entry, err := r.entry(line, first)
				if !yield(entry, err) || err != nil {
					return
				}
			}
		}
	}
}

// openingTime returns the time in a header, or zero. TRIPS writes it as its locale does,
// and does not say which that is. So only the exact form of the United States is believed,
// which Bond writes too: other locales pad the numbers, or have no AM and PM in capitals.
func openingTime(clock, date string) time.Time {
	const layout = clockLayout + " " + dateLayout
	// Newer versions of Java write a narrow space.
	text := strings.ReplaceAll(clock, "\u202f", " ") + " " + date
	at, err := time.ParseInLocation(layout, text, time.Local)
	if err != nil || at.Format(layout) != text {
		return time.Time{}
	}
	return at
}

// lookaheadPasses bounds the searches for the ends of messages that have none, in passes
// over the whole text. A log full of such entries would otherwise take quadratic time.
const lookaheadPasses = 64

type reader struct {
	rest      string
	line      int // This is the number of the line on which rest begins.
	opened    time.Time
	lookahead int // This many more bytes may be searched beyond the next tag.
}

func (r *reader) take(n int) string {
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	r.line += strings.Count(taken, "\n")
	return taken
}

func (r *reader) takeLine() string {
	line, _, _ := strings.Cut(r.rest, "\n")
	return strings.TrimSpace(r.take(min(len(line)+1, len(r.rest))))
}

// untilNextTag returns the text before the next line that opens an entry, or opens or
// ends a log, and whether there is such a line.
func (r *reader) untilNextTag() (section string, found bool) {
	n := 0
	for line := range strings.Lines(r.rest) {
		tag := strings.TrimSpace(line)
		if strings.HasPrefix(tag, "<") && (tag == endOfLog || entryTag.MatchString(tag) || logTag.MatchString(tag)) {
			return r.rest[:n], true
		}
		n += len(line)
	}
	return r.rest, false
}

// entry reads the entry whose opening line has been taken. first is that line's number.
func (r *reader) entry(opening string, first int) (Entry, error) {
	section, more := r.untilNextTag()
	tag := entryTag.FindStringSubmatch(opening)
	if tag == nil {
		err := fmt.Errorf("line %d: expected an entry of a facilitator log, such as <R T=...>, but found %.40q", first, opening)
		if !more {
			return Entry{}, err
		}
		r.take(len(section))
		return Entry{Tag: Malformed, Fault: err.Error()}, nil
	}
	// This cannot fail, since entryTag has checked the numbers.
	elapsed, _ := time.ParseDuration(tag[2] + "h" + tag[3] + "m" + tag[4] + "s")
	e := Entry{Tag: Tag(tag[1]), Opened: r.opened, Elapsed: elapsed, Client: tag[5]}
	closing := "</" + tag[1] + ">"

	var err error
	switch e.Tag {
	case Exited:
	case Malformed:
		e.Fault, err = r.fault(section, closing)
	default:
		e.Message, err = r.message(section, closing)
	}
	switch {
	case err == nil:
		return e, nil
	case !errors.Is(err, io.ErrUnexpectedEOF):
		e.Fault = fmt.Sprintf("the entry at line %d is not KQML: %v", first, err)
	case more:
		e.Fault = fmt.Sprintf("the entry at line %d is incomplete: %v", first, err)
	default:
		return Entry{}, fmt.Errorf("line %d: the entry that begins here is cut short", first)
	}
	e.Tag = Malformed
	return e, nil
}

// fault takes the body of an entry that records a syntax error.
func (r *reader) fault(section, closing string) (string, error) {
	body, size, closed := cutAtLine(section, closing)
	r.take(size)
	if !closed {
		return "", unclosed(closing)
	}
	return strings.TrimSpace(body), nil
}

// message takes the body of an entry that holds a message. Nothing in a log is escaped,
// so what looks like a tag may be a line of a string. It is taken for that only if the
// result is a sound message.
func (r *reader) message(section, closing string) (kqml.Message, error) {
	body, size, closed := cutAtLine(section, closing)
	m, err := kqml.ParseMessage(body)
	if err != nil && closed { // Without its closing tag, the body is more likely cut within pipes.
		if again, failure := kqml.ParseMessage(escapeInPipes(body)); failure == nil {
			m = again
			err = nil
		}
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		if whole, ok := r.messageAcrossTags(closing); ok {
			return whole, nil
		}
	}
	r.take(size)
	if !closed {
		return kqml.Message{}, unclosed(closing)
	}
	return m, err
}

// messageAcrossTags takes a sound message and its closing tag, if those come next.
func (r *reader) messageAcrossTags(closing string) (kqml.Message, bool) {
	var scanner frame.Scanner
	var buf [512]byte
	end := 0
	for ended := false; !ended; {
		if end == len(r.rest) || r.lookahead <= 0 {
			return kqml.Message{}, false
		}
		var n int
		n, ended = scanner.Scan(buf[:copy(buf[:], r.rest[end:])])
		end += n
		r.lookahead -= n
	}
	after, closed := strings.CutPrefix(strings.TrimSpace(r.rest[end:]), closing)
	if !closed || after != "" && after[0] > ' ' {
		return kqml.Message{}, false
	}
	m, err := kqml.ParseMessage(r.rest[:end])
	if err != nil {
		return kqml.Message{}, false
	}
	r.take(end + strings.Index(r.rest[end:], closing) + len(closing))
	return m, true
}

// cutAtLine returns the text before the first line that is just tag, and the size of both
// together. If there is no such line, it returns all of the text.
func cutAtLine(text, tag string) (before string, size int, found bool) {
	for line := range strings.Lines(text) {
		if strings.TrimSpace(line) == tag {
			return text[:size], size + len(line), true
		}
		size += len(line)
	}
	return text, size, false
}

var stringOrPipes = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"|\|[^|]*\|`)

// escapeInPipes translates from TRIPS, where a backslash between pipes is an ordinary
// character.
func escapeInPipes(text string) string {
	return stringOrPipes.ReplaceAllStringFunc(text, func(part string) string {
		if part[0] == '"' {
			return part
		}
		return strings.ReplaceAll(part, `\`, `\\`)
	})
}

// unclosed is the error for an entry that lacks this closing tag.
type unclosed string

func (u unclosed) Error() string        { return "it has no " + string(u) }
func (u unclosed) Is(target error) bool { return target == io.ErrUnexpectedEOF }
