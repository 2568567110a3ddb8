// Package fields reads the kqml tags of a struct, for the codec and for
// properties alike.
package fields

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// A Field is one exported field of a struct, or of a struct that it embeds.
type Field struct {
	Name  string // Name has no colon.
	Index []int
	Type  reflect.Type

	// Property says that the tag makes the field a property of an object.
	Property bool

	// Pointers holds the index of each embedded pointer on the way to the field,
	// outermost first.
	Pointers [][]int

	// Offset is the field's place in the outermost struct, if it has no Pointers.
	Offset uintptr

	options []string
}

// Has reports whether the field's tag carries the option.
func (f Field) Has(option string) bool { return slices.Contains(f.options, option) }

// Of lists the fields of struct type t in order. As in Go, a shallower field
// hides a deeper one of the same name; two at one depth are an error.
func Of(t reflect.Type) ([]Field, error) {
	all := collect(t).found
	var visible []Field
	for i, f := range all {
		if isHidden(f, all) {
			continue
		}
		if slices.ContainsFunc(all[i+1:], f.conflictsWith) {
			return nil, fmt.Errorf("%v has two fields named %s", t, f.Name)
		}
		if !IsName(f.Name) {
			return nil, fmt.Errorf("%v: %q cannot name a field: %s", t, f.Name, NameRule)
		}
		visible = append(visible, f)
	}
	return visible, nil
}

// Hidden lists what embedding keeps out of [Of]: a field that another hides, a
// struct that embeds itself, and an embedded struct that has a text in place of
// fields, as time.Time has.
func Hidden(t reflect.Type) []Field {
	c := collect(t)
	hidden := c.skipped
	for _, f := range c.found {
		if isHidden(f, c.found) {
			hidden = append(hidden, f)
		}
	}
	return hidden
}

func isHidden(f Field, all []Field) bool {
	return slices.ContainsFunc(all, func(g Field) bool {
		return len(g.Index) < len(f.Index) && strings.EqualFold(f.Name, g.Name)
	})
}

func (f Field) conflictsWith(g Field) bool {
	return len(g.Index) == len(f.Index) && strings.EqualFold(f.Name, g.Name)
}

// A collection holds the fields of a struct, at every depth of embedding.
type collection struct{ found, skipped []Field }

func collect(t reflect.Type) collection {
	var c collection
	c.add(t, Field{}, []reflect.Type{t})
	return c
}

// add adds the fields of t, which is embedded at parent.
func (c *collection) add(t reflect.Type, parent Field, enclosing []reflect.Type) {
	for declared := range t.Fields() {
		tag, tagged := declared.Tag.Lookup("kqml")
		if tag == "-" {
			continue
		}
		parts := strings.Split(tag, ",")
		f := Field{
			Name:     cmp.Or(parts[0], Hyphenate(declared.Name)),
			Index:    slices.Concat(parent.Index, declared.Index),
			Type:     declared.Type,
			Pointers: parent.Pointers,
			Offset:   parent.Offset + declared.Offset,
			options:  parts[1:],
		}
		// A tag that only says how to write the field must not open it to callers.
		onlyFormat := parts[0] == "" && len(f.options) > 0 && !f.Has("readonly") && !f.Has("secret")
		f.Property = tagged && !onlyFormat

		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch {
		case declared.Anonymous && parts[0] == "" && inner.Kind() == reflect.Struct:
			c.embed(inner, f, enclosing)
		case declared.IsExported():
			c.found = append(c.found, f)
		}
	}
}

// embed adds the fields of t, the struct that f is or points to.
func (c *collection) embed(t reflect.Type, f Field, enclosing []reflect.Type) {
	if slices.Contains(enclosing, t) {
		c.skipped = append(c.skipped, f)
		return
	}
	inside := f
	if f.Type.Kind() == reflect.Pointer {
		inside.Pointers = append(slices.Clip(f.Pointers), f.Index)
	}
	before := len(c.found)
	c.add(t, inside, append(enclosing, t))
	if len(c.found) == before && reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		c.skipped = append(c.skipped, f)
	}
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
				Settable(v).Set(reflect.New(v.Type().Elem()))
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	return v
}

// Settable returns a field of a variable in a form that can be set. Package
// reflect lets the exported fields behind an embedded pointer to an unexported
// type be set, but not the pointer, without which they cannot be reached.
func Settable(field reflect.Value) reflect.Value {
	if field.CanSet() {
		return field
	}
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}
