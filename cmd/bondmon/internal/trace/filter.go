package trace

import (
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// A Filter chooses the messages of a trace. The zero Filter takes them all.
type Filter struct {
	source  kqml.Value
	pattern kqml.Pattern // pattern is set if source is a list.
}

// ParseFilter reads a subscription pattern, or a word or string that messages must
// hold. Blank text and * stand for every message.
func ParseFilter(text string) (Filter, error) {
	if strings.TrimSpace(text) == "" {
		return Filter{}, nil
	}
	source, err := kqml.Parse(text)
	if err != nil || source.Is("*") {
		return Filter{}, err
	}
	if source.Kind() != kqml.KindList {
		return Filter{source: source}, nil
	}
	pattern, err := kqml.CompilePattern(source)
	return Filter{source, pattern}, err
}

// TakesAll reports whether f lets every message pass.
func (f Filter) TakesAll() bool { return f.source.IsZero() }

// Pattern returns the part of f that executables can apply for themselves, if it has one.
func (f Filter) Pattern() kqml.Value { return f.pattern.Value() }

// Takes reports whether e passes. A note always does. A word is looked for in the
// message and in the names of its ends, ignoring case.
func (f Filter) Takes(e Entry) bool {
	switch {
	case f.TakesAll() || e.Message.IsZero():
		return true
	case f.source.Kind() == kqml.KindList:
		return f.pattern.Match(e.Message.Value())
	}
	text := e.From + " " + e.To + " " + e.Message.String()
	return strings.Contains(strings.ToLower(text), strings.ToLower(f.source.Text()))
}

// Note returns the note for the place in a sequence where f begins to apply.
func (f Filter) Note() Entry {
	if f.TakesAll() {
		return Entry{Note: "tracing every message", Mark: Unfiltered}
	}
	return Entry{Note: "tracing only what matches " + f.source.String(), Mark: Filtered}
}
