package cmdline

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// PrintJSON writes v as indented JSON.
func PrintJSON(w io.Writer, v any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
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
	members, items := map[string]any{}, []any{}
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
