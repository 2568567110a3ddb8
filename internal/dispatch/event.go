package dispatch

import (
	"strings"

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
		return object.ErrLimit.Errorf("an event of %d bytes is too large: the limit is %d", len(text), MaxEventSize)
	}
	n, sound := 0, true
	for item := range v.Items() {
		keyword := item.String()[0] == ':'
		sound = sound && (n > 0 || item.Kind() == kqml.KindWord && !keyword) && (n%2 == 0 || keyword)
		n++
	}
	if !sound || n%2 == 0 {
		return object.ErrBadArgument.Errorf("an event is (type :key value ...), not %.80s", text)
	}
	if len(text) > MaxEventDepth && strings.Count(text, "(")+strings.Count(text, "'")+strings.Count(text, "`")+strings.Count(text, ",") > MaxEventDepth {
		r := kqml.NewReader(strings.NewReader(text))
		r.MaxDepth = MaxEventDepth
		if _, err := r.Read(); err != nil {
			return object.ErrLimit.Errorf("the event is nested too deeply: the limit is %d levels", MaxEventDepth)
		}
	}
	return nil
}
