package dispatch

import (
	"strings"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// These leave room for what dispatchers wrap an event in.
const (
	MaxEventSize  = 1 << 20
	MaxEventDepth = 64
)

// CheckEvent returns what keeps v from being published, or nil.
func CheckEvent(v kqml.Value) error {
	text := v.String()
	if len(text) > MaxEventSize {
		return fault.Errorf(object.ErrLimit, "an event of %d bytes is too large: the limit is %d", len(text), MaxEventSize)
	}
	if !hasEventShape(v) {
		return fault.Errorf(object.ErrBadArgument, "an event is (type :key value ...), not %.80s", text)
	}
	if mayBeTooDeep(text) {
		r := kqml.NewReader(strings.NewReader(text))
		r.MaxDepth = MaxEventDepth
		if _, err := r.Read(); err != nil {
			return fault.Errorf(object.ErrLimit, "the event is nested too deeply: the limit is %d levels", MaxEventDepth)
		}
	}
	return nil
}

// hasEventShape reports whether v is a word followed by pairs of a keyword and a value.
func hasEventShape(v kqml.Value) bool {
	n := 0
	for item := range v.Items() {
		isKeyword := item.String()[0] == ':'
		if n == 0 && (isKeyword || item.Kind() != kqml.KindWord) {
			return false
		}
		if n%2 == 1 && !isKeyword {
			return false
		}
		n++
	}
	return n%2 == 1
}

// mayBeTooDeep counts the characters that can open a level, so that few events have to be read again.
func mayBeTooDeep(text string) bool {
	if len(text) <= MaxEventDepth {
		return false
	}
	openers := strings.Count(text, "(") + strings.Count(text, "'") + strings.Count(text, "`") + strings.Count(text, ",")
	return openers > MaxEventDepth
}
