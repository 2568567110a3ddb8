package tomlfile

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// mismatchAt describes the value under key that has the wrong type for target. The decoder's own
// error speaks of Go types, and has no fields that tell what it wanted. If several values under
// the key are wrong in different ways, it is not known which one the decoder met, so ok is false.
func mismatchAt(key toml.Key, text []byte, target any) (description string, ok bool) {
	var document map[string]any
	if toml.Unmarshal(text, &document) != nil {
		return "", false
	}
	found := slices.Compact(mismatches(document, reflect.TypeOf(target), key))
	if len(found) != 1 {
		return "", false
	}
	return found[0], true
}

// mismatches compares a value with the type that is to hold it. It follows key while that lasts,
// and then looks at everything below.
func mismatches(value any, t reflect.Type, key toml.Key) (found []string) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() == reflect.Interface {
		return nil
	}
	if !fits(value, t) {
		return []string{fmt.Sprintf("expected %s, found a TOML %s", expected(t), typeName(value))}
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			found = append(found, mismatches(item, t.Elem(), key)...)
		}
	case map[string]any:
		for name, item := range value {
			if len(key) > 0 && name != key[0] {
				continue
			}
			if itemType, ok := typeOfKey(t, name); ok {
				found = append(found, mismatches(item, itemType, key[min(len(key), 1):])...)
			}
		}
	}
	return found
}

// typeOfKey returns the type that holds one key of a table.
func typeOfKey(table reflect.Type, key string) (reflect.Type, bool) {
	switch table.Kind() {
	case reflect.Map:
		return table.Elem(), true
	case reflect.Slice:
		return typeOfKey(table.Elem(), key)
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(table) {
			name, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
			if name == "" {
				name = field.Name
			}
			if field.IsExported() && strings.EqualFold(name, key) {
				return field.Type, true
			}
		}
	}
	return nil, false
}

func fits(value any, t reflect.Type) bool {
	switch value.(type) {
	case []any:
		return t.Kind() == reflect.Slice
	case map[string]any:
		// The decoder takes a single table for a list of one.
		return isTable(t) || t.Kind() == reflect.Slice && isTable(t.Elem())
	}
	if readsText(t) {
		return true
	}
	zero := reflect.Zero(t)
	switch value.(type) {
	case string:
		return t.Kind() == reflect.String
	case bool:
		return t.Kind() == reflect.Bool
	case int64:
		return zero.CanInt() || zero.CanUint() || zero.CanFloat()
	case float64:
		return zero.CanFloat()
	}
	return false
}

// readsText reports whether a type parses its own value, and so gives its own errors.
func readsText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func isTable(t reflect.Type) bool {
	return t.Kind() == reflect.Map || t.Kind() == reflect.Struct && !readsText(t)
}

// expected names a Go type in the words of someone who writes TOML.
func expected(t reflect.Type) string {
	switch {
	case isTable(t):
		return "a table"
	case t.Kind() == reflect.Slice && isTable(t.Elem()):
		return "tables, each under [[two brackets]]"
	case t.Kind() == reflect.Slice:
		return `a list, such as ["text"]`
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.String || readsText(t):
		return "text in quotes"
	case reflect.Zero(t).CanFloat():
		return "a number"
	}
	return "a whole number"
}

func typeName(value any) string {
	switch value.(type) {
	case string:
		return "string"
	case bool:
		return "boolean"
	case int64:
		return "integer"
	case float64:
		return "float"
	case []any:
		return "array"
	case map[string]any:
		return "table"
	}
	return "date or time"
}
