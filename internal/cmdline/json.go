package cmdline

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/bondkqml/bond/kqml"
)

// PrintJSON writes v as indented JSON.
func PrintJSON(w io.Writer, v any) error {
	text, err := json.MarshalIndent(v, "", "  ")
	if err == nil {
		_, err = fmt.Fprintln(w, EscapeJSON(string(text)))
	}
	return err
}

// EscapeJSON escapes the control characters that JSON lets stand in strings.
func EscapeJSON(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r >= 0x7f && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// JSONValue returns v in the shape that JSON gives it: (:key value ...) as an
// object, other lists as arrays, and numbers with all their digits.
func JSONValue(v kqml.Value) any {
	_, numeric := v.Float()
	switch {
	case v.Kind() == kqml.KindList:
		return jsonList(v)
	case v.IsZero() || v.Is("nil"):
		return nil
	case v.Is("true") || v.Is("false"):
		return v.Is("true")
	case numeric && json.Valid([]byte(v.String())):
		return json.Number(v.String())
	}
	return v.Text()
}

func jsonList(v kqml.Value) any {
	members := map[string]any{}
	items := []any{}
	key := ""
	for item := range v.Items() {
		value := JSONValue(item)
		if len(items)%2 == 0 {
			key = item.String()
		} else if name, ok := strings.CutPrefix(key, ":"); ok {
			members[name] = value
		}
		items = append(items, value)
	}
	if len(items) > 0 && 2*len(members) == len(items) {
		return members
	}
	return items
}
