// Package fields reads the kqml tags of a struct, for the codec and for
// properties alike.
package fields

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// A Field is one exported field of a struct, or of a struct that it embeds.
type Field struct {
	Name    string // without the colon
	Index   []int
	Type    reflect.Type
	Tagged  bool
	options []string
}

// Has reports whether the field's tag carries the option.
func (f Field) Has(option string) bool { return slices.Contains(f.options, option) }

// Of lists the fields of struct type t in order. As in Go, a shallower field
// hides a deeper one of the same name; two at one depth are an error.
func Of(t reflect.Type) ([]Field, error) {
	all := collect(t, nil, []reflect.Type{t})
	var visible []Field
next:
	for i, f := range all {
		var rival *Field
		for j, g := range all {
			switch {
			case i == j || !strings.EqualFold(f.Name, g.Name):
			case len(g.Index) < len(f.Index):
				continue next
			case len(g.Index) == len(f.Index):
				rival = &all[j]
			}
		}
		if rival != nil {
			return nil, fmt.Errorf("%v has two fields named %s", t, f.Name)
		}
		if !IsName(f.Name) {
			return nil, fmt.Errorf("%v: %q cannot name a field: %s", t, f.Name, NameRule)
		}
		visible = append(visible, f)
	}
	return visible, nil
}

func collect(t reflect.Type, path []int, enclosing []reflect.Type) []Field {
	var found []Field
	for f := range t.Fields() {
		tag, tagged := f.Tag.Lookup("kqml")
		if tag == "-" {
			continue
		}
		parts := strings.Split(tag, ",")
		index := slices.Concat(path, f.Index)
		inner := f.Type
		if inner.Kind() == reflect.Pointer && f.IsExported() {
			inner = inner.Elem()
		}
		switch {
		case f.Anonymous && parts[0] == "" && inner.Kind() == reflect.Struct:
			if !slices.Contains(enclosing, inner) {
				found = append(found, collect(inner, index, append(enclosing, inner))...)
			}
		case f.IsExported():
			if parts[0] == "" {
				parts[0] = Hyphenate(f.Name)
			}
			found = append(found, Field{parts[0], index, f.Type, tagged, parts[1:]})
		}
	}
	return found
}

// Hyphenate turns MaxValue into max-value, HTTPPort into http-port and URLs
// into urls.
func Hyphenate(name string) string {
	var b strings.Builder
	runes := []rune(name)
	for i, r := range runes {
		if i > 0 && unicode.IsUpper(r) && runes[i-1] != '_' {
			rest := runes[i+1:]
			startsWord := len(rest) > 0 && unicode.IsLower(rest[0]) && string(rest) != "s"
			if !unicode.IsUpper(runes[i-1]) || startsWord {
				b.WriteByte('-')
			}
		}
		b.WriteRune(unicode.ToLower(r))
	}
	return b.String()
}

// NameRule says what IsName accepts, for error messages.
const NameRule = "use an ASCII letter, then letters, digits or any of - _ . / * + ! ? $ % & < > = ^ ~"

// IsName reports whether s is a word that every KQML implementation reads
// alike, and that none takes for a number, a keyword or a package prefix.
func IsName(s string) bool {
	for i := range len(s) {
		switch c := s[i]; {
		case 'a' <= c|0x20 && c|0x20 <= 'z':
		case i > 0 && ('0' <= c && c <= '9' || strings.IndexByte("-_./*+!?$%&<>=^~", c) >= 0):
		default:
			return false
		}
	}
	return s != ""
}

// Reach returns the field of struct v at index. It fills nil embedded pointers
// on the way if create is set, and otherwise returns the zero Value for them.
func Reach(v reflect.Value, index []int, create bool) reflect.Value {
	for _, i := range index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() {
				if !create {
					return reflect.Value{}
				}
				v.Set(reflect.New(v.Type().Elem()))
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	return v
}
