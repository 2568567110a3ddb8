package tripslog

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/frame"
	"github.com/bondkqml/bond/kqml"
)

// A Tag says what an entry records.
type Tag string

// The tags of entries.
const (
	Received  Tag = "R"
	Sent      Tag = "S"
	Malformed Tag = "ERROR"
	Exited    Tag = "EXIT"
)

// An Entry is one record of a log.
type Entry struct {
	Tag     Tag
	At      time.Time
	Client  string
	Message kqml.Message // if one was received or sent
	Fault   string       // otherwise, what was wrong with it
}

var (
	logTag   = regexp.MustCompile(`^<LOG TIME="([^"]*)" DATE="([^"]*)".*>$`)
	entryTag = regexp.MustCompile(`^<(R|S|ERROR|EXIT) T="(\d+):(\d+):(\d+(?:\.\d+)?)" [SR]="(.*)" ?/?>$`)
)

// Read yields the entries of a log, or of a part cut out of one. It ends with an
// error that names the line if it meets anything else.
func Read(text string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		r, opened := reader{rest: text}, time.Unix(0, 0)
		for r.rest != "" {
			line := strings.TrimSpace(r.next())
			if header := logTag.FindStringSubmatch(line); header != nil {
				clock := strings.ReplaceAll(header[1], "\u202f", " ") // as newer Java writes it
				if at, err := time.ParseInLocation("3:04 PM 1/2/06", clock+" "+header[2], time.Local); err == nil {
					opened = at
				}
			} else if line != "" && line != "</LOG>" {
				if entry, err := r.entry(line, opened); !yield(entry, err) || err != nil {
					return
				}
			}
		}
	}
}

type reader struct {
	rest string
	line int // the last one taken
}

func (r *reader) next() (line string) {
	line, r.rest, _ = strings.Cut(r.rest, "\n")
	r.line++
	return line
}

func (r *reader) entry(opening string, opened time.Time) (Entry, error) {
	tag := entryTag.FindStringSubmatch(opening)
	if tag == nil {
		return Entry{}, fmt.Errorf("line %d: expected an entry of a facilitator log, such as <R T=...>, but found %.40q", r.line, opening)
	}
	since, err := time.ParseDuration(tag[2] + "h" + tag[3] + "m" + tag[4] + "s")
	if err != nil {
		return Entry{}, fmt.Errorf("line %d: %w", r.line, err)
	}
	e := Entry{Tag: Tag(tag[1]), At: opened.Add(since), Client: strings.ToValidUTF8(tag[5], "\uFFFD")}
	if e.Tag == Exited {
		return e, nil
	}
	// Nothing is escaped, so a closing tag may be a line of a string. After one such, the
	// scanner says when the message is worth parsing again.
	var scanner frame.Scanner
	first, body, closing, worthParsing := r.line, r.rest, "</"+tag[1]+">", true
	for r.rest != "" {
		text, line := body[:len(body)-len(r.rest)], r.next()
		if _, ended := scanner.Scan([]byte(line + "\n")); ended {
			worthParsing = true
		}
		if !worthParsing || strings.TrimSpace(line) != closing {
			continue
		}
		if e.Tag == Malformed {
			e.Fault = strings.ToValidUTF8(strings.TrimSpace(text), "\uFFFD")
			return e, nil
		}
		if e.Message, err = kqml.ParseMessage(text); errors.Is(err, io.ErrUnexpectedEOF) {
			worthParsing = false
			continue
		}
		if err != nil {
			e.Tag, e.Fault = Malformed, fmt.Sprintf("the entry at line %d is not KQML: %v", first, err)
		}
		return e, nil
	}
	return Entry{}, fmt.Errorf("line %d: the entry that begins here is cut short", first)
}
